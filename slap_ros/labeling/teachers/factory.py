"""From the `teachers` setting to a committee that votes under the model's names for its classes."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from slap_ros import SlapError
from slap_ros.core.classes import named_among, network_classes, resolve_classes, spellings
from slap_ros.core.settings.schema import Settings
from slap_ros.core.text import did_you_mean
from slap_ros.labeling.teachers.box_voter import BoxVoter
from slap_ros.labeling.teachers.cache import TeacherCache
from slap_ros.labeling.teachers.committee import Committee
from slap_ros.labeling.teachers.hog_voter import HogVoter
from slap_ros.labeling.teachers.motion_voter import MotionVoter
from slap_ros.labeling.teachers.patch_voter import PatchVoter
from slap_ros.labeling.teachers.track_voter import TrackVoter
from slap_ros.labeling.teachers.voting import Voter
from slap_ros.models.adapters.family import TeacherConfig
from slap_ros.models.loading import load_engine
from slap_ros.models.predictor import Predictor
from slap_ros.models.runtime.devices import pick_device
from slap_ros.models.settings import teacher_config
from slap_ros.storage.versions import Version

log = logging.getLogger(__name__)
MODEL = "model"  # stands for the spec in the setting of that name
WEAK_LABELERS = ("hog", "motion", "tracks", "patches")  # in the order in which they vote


@dataclass(frozen=True)
class _Teacher:
    name: str
    classes: Mapping[int, str]  # under its own names
    build: Callable[[dict[int, str], frozenset[str]], Voter]  # from ours, and those to vote on


def load_committee(settings: Settings, folder: Path, zero: Version | None = None) -> Committee:
    cache, specs = TeacherCache(settings, folder, zero), list(dict.fromkeys(settings.teachers))
    own = cache.version(settings.model).manifest.classes.values()
    asked = resolve_classes(settings.classes, own)
    wanted = frozenset(network_classes(asked, own))
    weak_labelers = [spec for spec in specs if _kind(spec) in WEAK_LABELERS]
    detectors = [_teacher(spec, cache, settings) for spec in specs if spec not in weak_labelers]
    cache.clear_unused()

    names, voters, untaught = _names(settings, detectors, own), [], wanted
    for one in detectors:
        known = {n: names[k.casefold()] for n, k in one.classes.items() if k.casefold() in names}
        if not (taught := wanted & {*known.values()}):
            raise SlapError(
                f"The teacher {one.name} knows none of the classes to be learnt. If it has other "
                "names for them, give those in 'class_map', as in [pedestrian=person]."
            )
        voters.append(one.build(known, taught))
        untaught -= taught
    # What no detector looks for would be taught as background, and forgotten.
    if untaught:
        if detectors:
            log.info("No teacher knows %s, so the model labels them.", ", ".join(sorted(untaught)))
        model = _teacher(MODEL, cache, settings)
        voters.append(model.build(dict(model.classes), untaught))
    voters += build_weak_labelers(
        weak_labelers, wanted, frozenset(one.name for one in voters), settings
    )

    if (quorum := settings.labeling.quorum) > len(voters):
        raise SlapError(f"'labeling.quorum' is {quorum}, and there are {len(voters)} voters.")
    return Committee(voters, quorum, bool(asked - wanted), settings.labeling.views)


def build_weak_labelers(
    specs: Iterable[str], wanted: frozenset[str], detectors: frozenset[str], settings: Settings
) -> list[Voter]:
    """The voters that are no pretrained network."""
    in_order = sorted(specs, key=lambda spec: WEAK_LABELERS.index(_kind(spec)))
    return [_weak_labeler(spec, wanted, detectors, settings) for spec in in_order]


def _kind(spec: str) -> str:
    return spec.partition(":")[0]


def _teacher(name: str, cache: TeacherCache, settings: Settings) -> _Teacher:
    spec = settings.model if name == MODEL else name
    if ":" not in spec:
        words = MODEL, *WEAK_LABELERS
        raise SlapError(
            f"The teacher '{spec}' is no model spec, nor one of {', '.join(words)}."
            + did_you_mean(spec.casefold(), words)
        )
    if spec.startswith("torchvision:") and (rcnn := _rcnn_teacher(name, spec, settings)):
        return rcnn
    version = cache.version(spec)
    return _Teacher(name, version.manifest.classes, partial(_box_voter, name, version, settings))


def _box_voter(
    name: str, version: Version, settings: Settings, classes: dict[int, str], wanted: frozenset[str]
) -> Voter:
    engine = load_engine(version, settings.model_copy(update={"int8": False}))
    predictor = Predictor.of(version.manifest, engine, wanted)
    config = teacher_config(settings, version.manifest.spec)
    sized = replace(predictor, classes=classes, input_size=config.size)
    named = named_among(wanted, (*settings.classes, *settings.protected_classes))
    # A threshold that the user has set is left as it is.
    return BoxVoter(name, sized, config, frozenset() if settings.labeling.positive_score else named)


def _rcnn_teacher(name: str, spec: str, settings: Settings) -> _Teacher | None:
    from slap_ros.labeling.teachers.rcnn_voter import RcnnVoter, has_masks_or_keypoints
    from slap_ros.models.adapters.torchvision.detector import load_model

    model, own = load_model(spec.partition(":")[2])

    def build(classes: dict[int, str], wanted: frozenset[str]) -> Voter:
        kept = {number: one for number, one in classes.items() if one in wanted}
        return RcnnVoter(
            name, model.to(pick_device(settings)), kept, teacher_config(settings, spec)
        )

    return _Teacher(name, dict(enumerate(own)), build) if has_masks_or_keypoints(model) else None


def _weak_labeler(
    spec: str, wanted: frozenset[str], exact: frozenset[str], settings: Settings
) -> Voter:
    kind, _, named = spec.partition(":")
    if kind == "tracks":
        return TrackVoter(exact)
    subject = (named or "person").strip()
    if not (known := [*named_among(wanted, [subject])]):
        raise SlapError(
            f"The teacher {spec} votes on '{subject}', which is not among the classes to be "
            f"learnt. Name its class, as in {kind}:{min(wanted)}."
        )
    if kind == "hog":
        return HogVoter(known[0], settings.labeling.teacher_size or TeacherConfig().size)
    if kind == "patches":
        return PatchVoter(spec, known[0], settings.seed)
    return MotionVoter(spec, known[0])


def _names(settings: Settings, teachers: list[_Teacher], ours: Collection[str]) -> dict[str, str]:
    """The model's name for each teacher's class that it has, by the teacher's in lower case."""
    theirs = spellings(name for one in teachers for name in one.classes.values())
    names = spellings(ours)
    for entry in settings.class_map:
        source, target = (part.strip() for part in entry.split("="))
        if source.casefold() not in theirs:
            hint = did_you_mean(source.casefold(), theirs)
            raise SlapError(f"'class_map' names '{source}', which no teacher has.{hint}")
        (names[theirs[source.casefold()].casefold()],) = resolve_classes([target], ours)
    return names
