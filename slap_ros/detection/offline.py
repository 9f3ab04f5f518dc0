"""Stored versions at work outside the nodes. The work folder is only read."""

import json
import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from slap_ros import SlapError
from slap_ros.coco import category_ids
from slap_ros.config import Settings, build_settings
from slap_ros.detection.mounting import Mounting
from slap_ros.detection.records import ServingState, zero_manifest
from slap_ros.detection.stored_settings import stored_settings, stored_values
from slap_ros.frames import stored_frames
from slap_ros.images import fitted
from slap_ros.models.predictor import Predictor
from slap_ros.models.store import ModelStore, Version, VersionError
from slap_ros.models.versions import check_same_model, load_predictor, version_zero
from slap_ros.outputs import JSON_LIST, ONNX, prepare_output
from slap_ros.sources.decode import read_image
from slap_ros.sources.source import Source
from slap_ros.workdir import Workdir, open_atomically, write_atomically

log = logging.getLogger(__name__)


@contextmanager
def stored_version(
    workdir: Workdir, number: int | None = None, settings: Settings | None = None
) -> Iterator[Version]:
    """A version, by default the serving one. For a new work folder, version 0 is made aside."""
    number = ServingState.read(workdir).version if number is None else number
    for store in (ModelStore(workdir.detector), ModelStore(workdir.trainer)):
        if number in store.numbers():
            yield store.open(number)
            return
    if number:
        raise VersionError(f"Version {number} is unknown in {workdir.root}.")
    with tempfile.TemporaryDirectory() as scratch:
        yield version_zero(ModelStore(Path(scratch)), settings or stored_settings(workdir))


def stored_predictor(
    workdir: Workdir, number: int | None = None, settings: Settings | None = None
) -> tuple[int, Predictor]:
    """By default on the engine and with the settings that served it."""
    settings = settings or stored_settings(workdir)
    with stored_version(workdir, number, settings) as version:
        return version.manifest.version, load_predictor(version, settings)


def model_classes(workdir: Workdir) -> dict[int, str]:
    """Version 0's, whose ids hold for every version. Empty in a new work folder."""
    return zero.classes if (zero := zero_manifest(workdir)) else {}


def export_onnx(workdir: Workdir, number: int | None, shape: str, output: Path) -> str:
    from slap_ros.models.onnx_export import to_onnx

    if not re.fullmatch(r"([1-9]\d{0,4}[xX][1-9]\d{0,4})?", shape):
        raise SlapError(f"--camera takes a size such as 640x480, not '{shape}'.")
    width, height = map(int, shape.lower().split("x")) if shape else _camera_size(workdir)
    prepare_output(output, ONNX)
    with stored_version(workdir, number) as version:
        manifest = version.manifest
        size = fitted(width, height, manifest.input_size)
        write_atomically(output, to_onnx(version, size))
    width, height = manifest.input_shape(size)
    return (
        f"Wrote version {manifest.version} to {output}, for inputs of {width}x{height}. "
        "ONNX Runtime gives the same results as torch."
    )


def _camera_size(workdir: Workdir) -> tuple[int, int]:
    latest = next(reversed(stored_frames(workdir)), None)
    height, width = read_image(latest).shape[:2] if latest else (480, 640)
    return width, height


def detect_to_file(
    source: Source, workdir: Workdir, number: int | None, output: Path, values: dict[str, Any]
) -> str:
    """`values` are settings for this once."""
    settings = build_settings(stored_values(workdir) | values)
    mounting = Mounting.of_recording(settings)
    if (zero := zero_manifest(workdir)) and {"model", "input_size"} & values.keys():
        check_same_model(zero, settings)
    prepare_output(output, JSON_LIST)
    if not workdir.exists and "model" not in values:
        log.warning(
            "%s is not a work folder: nothing has run in it. Check its name. "
            "These detections are by the default model, which has learnt nothing.",
            workdir.root,
        )
    count = 0
    with open_atomically(output) as file:
        number, predictor = stored_predictor(workdir, number, settings)
        ids = category_ids(model_classes(workdir) or predictor.classes, predictor.wanted)
        file.write(b"[")
        for frame in tqdm(source, unit="frame", disable=None):
            image = frame.image()
            for box in mounting.detect(predictor.detect, image) if image is not None else []:
                result = {
                    "image_id": frame.position,
                    "category_id": ids[box.name],
                    "category_name": box.name,
                    "bbox": [round(value, 2) for value in box.xywh],
                    "score": round(box.score, 6),
                }
                file.write(b"," * bool(count) + b"\n" + json.dumps(result).encode())
                count += 1
        file.write(b"\n]\n")
    return f"Wrote {count} detections by version {number}, {predictor.spec}, to {output}."
