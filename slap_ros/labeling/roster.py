"""From the `teachers` setting to a committee that votes under the model's names for its classes."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from slap_ros import SlapError, head_shoulder
from slap_ros.class_names import named_among, spellings
from slap_ros.config import Settings, did_you_mean
from slap_ros.labeling.ballots import Voter
from slap_ros.labeling.box_voter import BoxVoter
from slap_ros.labeling.committee import Committee
from slap_ros.labeling.hog_voter import HogVoter
from slap_ros.labeling.motion_voter import MotionVoter
from slap_ros.labeling.patch_voter import PatchVoter
from slap_ros.labeling.shelf import Shelf
from slap_ros.labeling.track_voter import TrackVoter
from slap_ros.models.devices import pick_device
from slap_ros.models.predictor import Predictor
from slap_ros.models.registry import resolve_classes
from slap_ros.models.store import Version
from slap_ros.models.versions import load_engine

log = logging.getLogger(__name__)
MODEL = "model"  # stands for the spec in the setting of that name
WITNESSES = ("hog", "motion", "tracks", "patches")  # in the order in which they vote


@dataclass(frozen=True)
class _Detector:
    name: str
    classes: Mapping[int, str]  # under its own names
    seat: Callable[[dict[int, str], frozenset[str]], Voter]  # from ours, and those to vote on


def load_committee(settings: Settings, folder: Path, zero: Version | None = None) -> Committee:
    shelf, specs = Shelf(settings, folder, zero), list(dict.fromkeys(settings.teachers))
    own = shelf.version(settings.model).manifest.classes.values()
    asked = resolve_classes(settings.classes, own)
    wanted = head_shoulder.underlying(asked, own)
    witnesses = [spec for spec in specs if _kind(spec) in WITNESSES]
    detectors = [_detector(spec, shelf, settings) for spec in specs if spec not in witnesses]
    shelf.clear_unused()

    names, voters, untaught = _names(settings, detectors, own), [], wanted
    for one in detectors:
        known = {n: names[k.casefold()] for n, k in one.classes.items() if k.casefold() in names}
        if not (taught := wanted & {*known.values()}):
            raise SlapError(
                f"The teacher {one.name} knows none of the classes to be learnt. If it has other "
                "names for them, give those in 'class_map', as in [pedestrian=person]."
            )
        voters.append(one.seat(known, taught))
        untaught -= taught
    # What no detector looks for would be taught as background, and forgotten.
    if untaught:
        if detectors:
            log.info("No teacher knows %s, so the model labels them.", ", ".join(sorted(untaught)))
        model = _detector(MODEL, shelf, settings)
        voters.append(model.seat(dict(model.classes), untaught))
    voters += seat_witnesses(witnesses, wanted, frozenset(one.name for one in voters), settings)

    if (quorum := settings.labeling.quorum) > len(voters):
        raise SlapError(f"'labeling.quorum' is {quorum}, and there are {len(voters)} voters.")
    source = head_shoulder.source_in(own) if head_shoulder.NAME in asked else None
    return Committee(voters, quorum, source, settings.labeling.views)


def seat_witnesses(
    specs: Iterable[str], wanted: frozenset[str], detectors: frozenset[str], settings: Settings
) -> list[Voter]:
    """The voters that are no pretrained network."""
    in_order = sorted(specs, key=lambda spec: WITNESSES.index(_kind(spec)))
    return [_witness(spec, wanted, detectors, settings) for spec in in_order]


def _kind(spec: str) -> str:
    return spec.partition(":")[0]


def _detector(name: str, shelf: Shelf, settings: Settings) -> _Detector:
    spec = settings.model if name == MODEL else name
    if ":" not in spec:
        words = MODEL, *WITNESSES
        raise SlapError(
            f"The teacher '{spec}' is no model spec, nor one of {', '.join(words)}."
            + did_you_mean(spec.casefold(), words)
        )
    if spec.startswith("torchvision:") and (shaped := _with_shapes(name, spec, settings)):
        return shaped
    version = shelf.version(spec)
    return _Detector(name, version.manifest.classes, partial(_box_voter, name, version, settings))


def _box_voter(
    name: str, version: Version, settings: Settings, classes: dict[int, str], wanted: frozenset[str]
) -> Voter:
    engine = load_engine(version, settings.model_copy(update={"int8": False}))
    predictor = Predictor.of(version.manifest, engine, wanted)
    teaching = settings.labeling.teaching(version.manifest.spec)
    sized = replace(predictor, classes=classes, input_size=teaching.size)
    named = named_among(wanted, (*settings.classes, *settings.protected_classes))
    # A threshold that the user has set is left as it is.
    return BoxVoter(
        name, sized, teaching, frozenset() if settings.labeling.positive_score else named
    )


def _with_shapes(name: str, spec: str, settings: Settings) -> _Detector | None:
    from slap_ros.labeling.shape_voter import ShapeVoter, has_shapes
    from slap_ros.models.vision import load_model

    model, own = load_model(spec.partition(":")[2])

    def seat(classes: dict[int, str], wanted: frozenset[str]) -> Voter:
        kept = {number: one for number, one in classes.items() if one in wanted}
        return ShapeVoter(
            name, model.to(pick_device(settings)), kept, settings.labeling.teaching(spec)
        )

    return _Detector(name, dict(enumerate(own)), seat) if has_shapes(model) else None


def _witness(spec: str, wanted: frozenset[str], exact: frozenset[str], settings: Settings) -> Voter:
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
        return HogVoter(known[0], settings.labeling.teaching(spec).size)
    if kind == "patches":
        return PatchVoter(spec, known[0], settings.seed)
    return MotionVoter(spec, known[0])


def _names(settings: Settings, teachers: list[_Detector], ours: Collection[str]) -> dict[str, str]:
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
