"""From a `FAMILY:NAME` spec to a detector."""

import hashlib
import pkgutil
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from slap_ros import SlapError, head_shoulder
from slap_ros.class_names import spellings
from slap_ros.config import did_you_mean
from slap_ros.hub import local_path
from slap_ros.models.store import FileRecord

if TYPE_CHECKING:
    from torch import Tensor

    from slap_ros.models.protocol import Detector

_WEIGHTS = (".safetensors", ".pt", ".pth")


def load_detector(
    spec: str,
    size: int,
    classes: dict[int, str] | None = None,
    weights: "dict[str, Tensor] | None" = None,
) -> "Detector":
    """For inputs whose longer side is `size`. A lean student is built for `classes`."""
    detector = _build(spec, size, classes, pretrained=weights is None)
    if weights is not None:
        detector.network.load_state_dict(weights)
    return detector


def _build(spec: str, size: int, classes: dict[int, str] | None, pretrained: bool) -> "Detector":
    family, _, name = spec.partition(":")
    if family == "hf":
        from slap_ros.models.hf import HubDetector

        return HubDetector(name, size)
    if family == "torchvision":
        from slap_ros.models.vision import VisionDetector, load_model

        return VisionDetector(*load_model(name))
    if family == "ultralytics":
        from slap_ros.models.yolo import YoloDetector

        return YoloDetector(name)
    if family == "lean":
        from slap_ros.models.lean import LeanDetector

        if not classes:
            raise SlapError(f"{spec} knows no class until it is trained: it can only be a student.")
        return LeanDetector(name, classes, pretrained)
    if family == "python":
        target, _, argument = name.partition(":")
        try:
            adapter = pkgutil.resolve_name(target)
        except (ImportError, AttributeError, ValueError) as error:
            raise SlapError(f"Cannot import the adapter in '{spec}': {error}") from error
        detector: Detector = adapter(argument)
        return detector
    if spec.lower().endswith((".onnx", ".engine", ".xml", ".tflite")):
        raise SlapError(f"{spec} cannot be trained. Give the weights that it was exported from.")
    raise SlapError(
        f"'{spec}' is not a model spec. Write FILE.pt for a YOLO, or hf:NAME, torchvision:NAME, "
        "lean:NAME or python:MODULE.CLASS[:NAME]."
    )


def fingerprint(spec: str) -> str:
    """A checksum of the local weights that a spec names, or "" if it names none."""
    name = spec.split(":", 2 if spec.startswith("python:") else 1)[-1]
    path = local_path(name)
    files = sorted(path.iterdir()) if name and path.is_dir() else [path]
    sums = [FileRecord.of(f).sha256 for f in files if f.suffix in _WEIGHTS and f.is_file()]
    return hashlib.sha256("".join(sums).encode()).hexdigest() if sums else ""


def resolve_classes(wanted: Sequence[str], known: Iterable[str]) -> frozenset[str]:
    """The model's own spelling of each wanted class. None wanted means all of its own."""
    spelling = spellings(known)
    if wanted and head_shoulder.source_in(spelling):
        spelling[head_shoulder.NAME] = head_shoulder.NAME
    for name in wanted:
        if name.casefold() not in spelling:
            hint = did_you_mean(name.casefold(), spelling)
            raise SlapError(f"The model has no class '{name}'.{hint}")
    return frozenset(spelling[name.casefold()] for name in wanted or spelling)
