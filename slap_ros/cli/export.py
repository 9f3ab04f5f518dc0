"""`slap export`: the pseudo-labelled frames as a COCO data set."""

import argparse
import io
from pathlib import Path
from typing import Any

from PIL import Image

from slap_ros import SlapError
from slap_ros.core.boxes import ANSWERED, PROPAGATED
from slap_ros.detection.stored_versions import model_classes
from slap_ros.evaluation.coco import annotation, category_ids
from slap_ros.storage.files import write_json
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.workdir import Workdir

DESCRIPTION = (
    "Frames labelled by a model, exported by slap_ros. A box whose origin is 'person' was given by "
    "a person, and one whose origin is 'person_track' follows from such an answer."
)


def run(args: argparse.Namespace) -> None:
    print(export_frames(Workdir(args.workdir).require(), args.output))


def export_frames(workdir: Workdir, output: Path) -> str:
    frames = stored_frames(workdir)
    if not frames:
        raise SlapError(f"{workdir.root} holds no labelled frames.")
    if output.exists() and any(output.iterdir()):
        raise SlapError(f"{output} is not empty. Choose a new folder.")
    output.mkdir(parents=True, exist_ok=True)
    (output / "images").mkdir(mode=0o700)  # as private as they were in the work folder
    names = (box.name for one in frames.values() for box in one.boxes)
    ids = category_ids(model_classes(workdir), names)

    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    in_order = sorted(frames.items(), key=lambda item: (item[1].id.stream, item[1].id.sequence))
    for number, (path, labels) in enumerate(in_order, 1):
        try:
            jpeg = path.read_bytes()
        except FileNotFoundError:  # a running learner has just evicted it
            continue
        name = f"{number:06d}.jpg"
        (output / "images" / name).write_bytes(jpeg)
        width, height = Image.open(io.BytesIO(jpeg)).size
        images.append(
            {"id": number, "file_name": name, "width": width, "height": height}
            | {"frame": labels.id.sequence, "run": labels.id.run, "split": labels.split}
        )
        for box in labels.boxes:
            entry = annotation(box, len(annotations) + 1, number, ids[box.name])
            annotations.append(
                entry | {"track": box.track, "votes": box.votes, "origin": box.origin}
            )
    write_json(
        output / "labels.json",
        {
            "info": {"description": DESCRIPTION},
            "images": images,
            "annotations": annotations,
            "categories": [{"id": number, "name": name} for name, number in ids.items()],
        },
    )
    given = sum(one["origin"] in (ANSWERED, PROPAGATED) for one in annotations)
    boxes = f"{len(annotations) - given} model-labelled boxes"
    boxes += f", and {given} from a person's answers," * bool(given)
    return f"Wrote {len(images)} frames with {boxes} to {output}."
