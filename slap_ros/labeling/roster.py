"""Who teaches: each frozen model, kept ready to run, under the names of the model's classes."""

import hashlib
import logging
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from slap_ros import SlapError
from slap_ros.config import Settings, did_you_mean
from slap_ros.models.devices import uses_openvino
from slap_ros.models.predictor import Predictor
from slap_ros.models.registry import fingerprint, resolve_classes
from slap_ros.models.store import ModelStore, Version, VersionError
from slap_ros.models.versions import load_engine

log = logging.getLogger(__name__)


def load_teachers(settings: Settings, folder: Path, zero: Version | None = None) -> list[Predictor]:
    """`zero` is version 0 in another store, which saves making the same model again."""
    shelf = _Shelf(settings, folder, zero)
    model = shelf.version(settings.model)
    wanted = resolve_classes(settings.classes, model.manifest.classes.values())
    versions = [shelf.version(spec) for spec in settings.teachers or (settings.model,)]
    names = _names(settings, versions, model.manifest.classes.values())
    teachers = [_teacher(version, names, wanted, settings) for version in versions]
    shelf.clear_unused()

    if idle := [teacher.spec for teacher in teachers if not teacher.wanted]:
        raise SlapError(
            f"The teacher {idle[0]} knows none of the classes to be learnt. If it has other "
            "names for them, give those in 'class_map', as in [pedestrian=person]."
        )
    # What no teacher looks for would be taught as background, and forgotten.
    if untaught := wanted.difference(*(teacher.wanted for teacher in teachers)):
        log.info("No teacher knows %s, so the model labels them.", ", ".join(sorted(untaught)))
        teachers.append(
            _teacher(model, {name.casefold(): name for name in wanted}, untaught, settings)
        )
    return teachers


def _names(settings: Settings, teachers: list[Version], ours: Collection[str]) -> dict[str, str]:
    """The model's name for each teacher's class that it has, by the teacher's in lower case."""
    theirs = {name.casefold() for one in teachers for name in one.manifest.classes.values()}
    names = {name.casefold(): name for name in ours}
    for entry in settings.class_map:
        source, target = (part.strip() for part in entry.split("="))
        if source.casefold() not in theirs:
            hint = did_you_mean(source.casefold(), theirs)
            raise SlapError(f"'class_map' names '{source}', which no teacher has.{hint}")
        (names[source.casefold()],) = resolve_classes([target], ours)
    return names


def _teacher(
    version: Version, names: dict[str, str], wanted: frozenset[str], settings: Settings
) -> Predictor:
    own = version.manifest.classes
    classes = {n: names[name.casefold()] for n, name in own.items() if name.casefold() in names}
    engine = load_engine(version, settings.model_copy(update={"int8": False}))
    teacher = Predictor.of(version.manifest, engine, wanted & frozenset(classes.values()))
    return replace(teacher, classes=classes, input_size=settings.labeling.teacher_size)


class _Shelf:
    """Converting a model takes longer than all the rest of a start, so the result is kept."""

    def __init__(self, settings: Settings, folder: Path, zero: Version | None) -> None:
        self._settings, self._folder, self._zero = settings, folder, zero
        self._used: dict[Path, Version] = {}

    def version(self, spec: str) -> Version:
        size = self._settings.labeling.teacher_size
        facts = repr((spec, size, fingerprint(spec), uses_openvino(self._settings)))
        place = self._folder / hashlib.sha256(facts.encode()).hexdigest()[:12]
        if place not in self._used:
            place.mkdir(parents=True, exist_ok=True)
            self._used[place] = self._open(ModelStore(place), spec, size)
        return self._used[place]

    def clear_unused(self) -> None:
        for place in {*self._folder.iterdir()} - self._used.keys():
            shutil.rmtree(place)

    def _open(self, store: ModelStore, spec: str, size: int) -> Version:
        store.sweep()
        with suppress(VersionError):
            return store.open(0)
        if self._zero and self._zero.manifest.spec == spec and not self._zero.manifest.stretch_to:
            return store.adopt(self._zero)
        from slap_ros.models.making import write_pretrained

        with store.draft() as draft:
            return store.commit(write_pretrained(draft, spec, size, self._settings))
