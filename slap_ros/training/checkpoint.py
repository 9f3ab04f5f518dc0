"""The weights that the student starts from, and its checkpoint."""

import hashlib
import logging
from pathlib import Path

import torch
from torch import nn

from slap_ros import SlapError
from slap_ros.core.classes import resolve_classes
from slap_ros.core.settings.schema import Settings
from slap_ros.models.export import load_weights, read_weights, weights_of
from slap_ros.models.protocol import Detector
from slap_ros.models.registry import load_detector
from slap_ros.storage.files import write_atomically
from slap_ros.storage.versions import Version, VersionError

log = logging.getLogger(__name__)


class Checkpoint:
    """A student starts from the best version, if that is one of its own kind. A student of another
    kind may need long to earn a version, so until then it keeps a checkpoint."""

    def __init__(self, settings: Settings, folder: Path, wanted: frozenset[str]) -> None:
        self._settings, self._spec, self._wanted = settings, settings.student_spec, sorted(wanted)
        name = hashlib.sha256(repr((self._spec, self._wanted)).encode()).hexdigest()[:12]
        self._path = folder / f"student-{name}.safetensors"

    def start(self, best: Version) -> Detector:
        if best.manifest.spec == self._spec:
            return load_weights(best)
        try:
            weights = read_weights(self._path) if self._path.exists() else None
        except VersionError as error:
            log.warning("%s The student starts afresh.", error)
            weights = None
        with torch.random.fork_rng([]):
            torch.manual_seed(self._settings.seed)
            classes = dict(enumerate(self._wanted))
            detector = load_detector(self._spec, self._settings.input_size, classes, weights)
        try:
            resolve_classes(self._wanted, detector.classes.values())
        except SlapError as error:
            raise SlapError(
                f"The student {self._spec} lacks a class of the model's. {error} "
                "Name the classes that you need in 'classes'."
            ) from error
        return detector

    @property
    def size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def keep(self, network: nn.Module) -> None:
        if self._spec != self._settings.model:
            write_atomically(self._path, weights_of(network))
            others = self._path.parent.glob(f"student-{'?' * 12}.safetensors")
            for other in {*others} - {self._path}:
                other.unlink()
