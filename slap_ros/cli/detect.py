"""`slap detect`: a version's detections as COCO results."""

import argparse
import json
import logging
from pathlib import Path
from typing import Any

from tqdm import tqdm

from slap_ros.cli.options import JSON_LIST, given_settings, prepare_output
from slap_ros.core.settings.parsing import parse_frames
from slap_ros.detection.mounting import Mounting
from slap_ros.detection.stored_settings import stored_values
from slap_ros.detection.stored_versions import model_classes, stored_predictor
from slap_ros.evaluation.coco import category_ids
from slap_ros.models.loading import check_same_model
from slap_ros.models.settings import build_settings
from slap_ros.sources.opening import open_source
from slap_ros.sources.source import Source
from slap_ros.storage.detector_state import zero_manifest
from slap_ros.storage.files import open_atomically
from slap_ros.storage.workdir import Workdir

log = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    source = open_source(args.source, args.topic, parse_frames(args.frames))
    workdir, values = Workdir(args.workdir), given_settings(args)
    print(detect_to_file(source, workdir, args.version, args.output, values))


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
