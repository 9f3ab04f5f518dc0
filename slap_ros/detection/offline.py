"""`slap detect`: a stored version on a recording. The work folder is only read."""

import json
import tempfile
from pathlib import Path

from tqdm import tqdm

from slap_ros.coco import category_ids
from slap_ros.detection.records import ServingState, stored_settings
from slap_ros.models.predictor import Predictor
from slap_ros.models.store import ModelStore, VersionError
from slap_ros.models.versions import load_predictor, version_zero
from slap_ros.sources.source import Source
from slap_ros.workdir import Workdir, open_atomically


def stored_predictor(workdir: Workdir, number: int | None = None) -> tuple[int, Predictor]:
    """A version, by default the serving one, on the engine and with the settings that served it."""
    settings = stored_settings(workdir)
    number = ServingState.read(workdir).version if number is None else number
    for store in (ModelStore(workdir.detector), ModelStore(workdir.trainer)):
        if number in store.numbers():
            return number, load_predictor(store.open(number), settings)
    if number:
        raise VersionError(f"Version {number} is unknown in {workdir.root}.")
    with tempfile.TemporaryDirectory() as scratch:
        return 0, load_predictor(version_zero(ModelStore(Path(scratch)), settings), settings)


def detect_to_file(source: Source, workdir: Path, number: int | None, output: Path) -> str:
    output.parent.mkdir(parents=True, exist_ok=True)
    count = 0
    with open_atomically(output) as file:
        number, predictor = stored_predictor(Workdir(workdir), number)
        ids = category_ids(predictor.classes)
        file.write(b"[")
        for frame in tqdm(source, unit="frame", disable=None):
            image = frame.image()
            for box in predictor.detect(image) if image is not None else []:
                result = {
                    "image_id": frame.position,
                    "category_id": ids[box.name],
                    "bbox": [round(value, 2) for value in box.xywh],
                    "score": round(box.score, 6),
                }
                file.write(b"," * bool(count) + b"\n" + json.dumps(result).encode())
                count += 1
        file.write(b"\n]\n")
    return f"Wrote {count} detections by version {number} to {output}."
