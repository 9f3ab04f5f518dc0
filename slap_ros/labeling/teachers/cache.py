"""Teachers, ready to run. Converting a model takes longer than all the rest of a start."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from slap_ros.core.settings.schema import Settings
from slap_ros.models.loading import store_pretrained
from slap_ros.models.registry import fingerprint
from slap_ros.models.runtime.devices import uses_openvino
from slap_ros.models.settings import teacher_config
from slap_ros.storage.versions import ModelStore, Version, VersionError


class TeacherCache:
    def __init__(self, settings: Settings, folder: Path, zero: Version | None) -> None:
        """`zero` is version 0 in another store, which saves making the same model again."""
        self._settings, self._folder, self._zero = settings, folder, zero
        self._used: dict[str, tuple[Path, Version]] = {}

    def version(self, spec: str) -> Version:
        if spec not in self._used:
            size = teacher_config(self._settings, spec).size
            facts = repr((spec, size, fingerprint(spec), uses_openvino(self._settings)))
            entry = self._folder / hashlib.sha256(facts.encode()).hexdigest()[:12]
            entry.mkdir(parents=True, exist_ok=True)
            self._used[spec] = entry, self._open(ModelStore(entry), spec, size)
        return self._used[spec][1]

    def clear_unused(self) -> None:
        ours = {*filter(Path.is_dir, self._folder.glob("[0-9a-f]" * 12))}
        for entry in ours - {entry for entry, _ in self._used.values()}:
            shutil.rmtree(entry)

    def _open(self, store: ModelStore, spec: str, size: int) -> Version:
        store.sweep()
        with suppress(VersionError):
            return store.open(0)
        zero = self._zero
        fits = zero and zero.manifest.spec == spec and not zero.manifest.stretch_to
        return store_pretrained(store, spec, size, self._settings, zero if fits else None)
