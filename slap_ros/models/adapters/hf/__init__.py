"""The `hf:` family: the detectors of transformers, by hub name or from a local folder."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slap_ros import SlapError
from slap_ros.core.settings.schema import DEFAULT_MODEL
from slap_ros.models.adapters.family import Family, LoadRequest
from slap_ros.models.hub import model_folder

if TYPE_CHECKING:
    from slap_ros.models.protocol import Detector

HUB_CONFIGS = ["config.json", "preprocessor_config.json"]


def _load(request: LoadRequest) -> "Detector":
    from slap_ros.models.adapters.hf.detector import HubDetector

    return HubDetector(request.name, request.input_size)


def _native_size(name: str) -> int | None:
    """The longer side at which the detector's processor gives it a 4:3 frame.

    None for DETR, which is too slow for a robot at its 1066 px.
    """
    if f"hf:{name}" == DEFAULT_MODEL:
        return None
    folder = model_folder(name, HUB_CONFIGS)
    config, processor = (_read(folder / file) for file in HUB_CONFIGS)
    size = processor.get("size")
    if isinstance(size, dict) and "height" in size:
        return int(max(size["height"], size["width"]))
    if config.get("model_type") == "yolos" and size:
        return int(size["shortest_edge"] if isinstance(size, dict) else size) * 4 // 3
    return None


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise SlapError(f"Cannot read {path}: {error}") from error


FAMILY = Family(_load, native_size=_native_size)
