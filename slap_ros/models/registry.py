"""From a `FAMILY:NAME` spec to a detector."""

import hashlib
from typing import TYPE_CHECKING

from slap_ros import SlapError
from slap_ros.models.adapters import custom, hf, lean, torchvision, yolo
from slap_ros.models.adapters.family import Family, LoadRequest
from slap_ros.models.hub import local_path
from slap_ros.storage.versions import FileRecord

if TYPE_CHECKING:
    from torch import Tensor

    from slap_ros.models.protocol import Detector

_WEIGHTS = (".safetensors", ".pt", ".pth")


FAMILIES = {
    "hf": hf.FAMILY,
    "torchvision": torchvision.FAMILY,
    "ultralytics": yolo.FAMILY,
    "lean": lean.FAMILY,
    "python": custom.FAMILY,
}


def full_spec(spec: str) -> str:
    """A `.pt` file with no family is Ultralytics'."""
    is_bare = spec.endswith(".pt") and spec.partition(":")[0] not in FAMILIES
    return f"ultralytics:{spec}" if is_bare else spec


def family_of(spec: str) -> Family:
    if family := FAMILIES.get(full_spec(spec).partition(":")[0]):
        return family
    if spec.lower().endswith((".onnx", ".engine", ".xml", ".tflite")):
        raise SlapError(f"{spec} cannot be trained. Give the weights that it was exported from.")
    raise SlapError(
        f"'{spec}' is not a model spec. Write FILE.pt for a YOLO, or hf:NAME, torchvision:NAME, "
        "lean:NAME or python:MODULE.CLASS[:NAME]."
    )


def native_size(spec: str) -> int | None:
    """The input size that the model itself asks for, if it asks for one."""
    return family_of(spec).native_size(spec.partition(":")[2])


def load_detector(
    spec: str,
    size: int,
    classes: dict[int, str] | None = None,
    weights: "dict[str, Tensor] | None" = None,
) -> "Detector":
    """For inputs whose longer side is `size`. A network with no classes gets `classes`."""
    request = LoadRequest(spec.partition(":")[2], size, classes, pretrained=weights is None)
    detector = family_of(spec).load(request)
    if weights is not None:
        detector.network.load_state_dict(weights)
    return detector


def fingerprint(spec: str) -> str:
    """A checksum of the local weights that a spec names, or "" if it names none."""
    name = spec.split(":", 2 if spec.startswith("python:") else 1)[-1]
    path = local_path(name)
    files = sorted(path.iterdir()) if name and path.is_dir() else [path]
    sums = [FileRecord.of(f).sha256 for f in files if f.suffix in _WEIGHTS and f.is_file()]
    return hashlib.sha256("".join(sums).encode()).hexdigest() if sums else ""
