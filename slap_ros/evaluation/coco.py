"""COCO's conventions: category ids, annotations, and its average precision."""

import contextlib
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from slap_ros.core.boxes import Box
from slap_ros.core.classes import respell, spellings

BoxesByImage = Mapping[int, Sequence[Box]]

_BY_ID = (
    ",person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,"
    ",stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,"
    "giraffe,,backpack,umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,"
    "kite,baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,"
    "fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,"
    "cake,chair,couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,"
    "keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,"
    "teddy bear,hair drier,toothbrush"
)


def category_ids(classes: Mapping[int, str], added: Iterable[str] = ()) -> dict[str, int]:
    """COCO's id for a COCO class name, else the model's own; only its own, if those would clash.

    The `added` names, which are not the model's, get the ids after all of those.
    """
    coco = _BY_ID.split(",")
    known = spellings(filter(None, coco))
    own = {name: number for number, name in classes.items()}
    ids = {
        name: coco.index(known[name.casefold()]) if name.casefold() in known else number
        for name, number in own.items()
    }
    ids = ids if len(set(ids.values())) == len(ids) else own
    first = max([*ids.values(), *classes], default=0) + 1
    return ids | {name: n for n, name in enumerate(sorted({*added} - ids.keys()), first)}


def annotation(box: Box, number: int, image_id: int, category_id: int) -> dict[str, Any]:
    return {
        "id": number,
        "image_id": image_id,
        "category_id": category_id,
        "bbox": list(box.xywh),
        "area": box.area,
        "iscrowd": int(box.ignore),
        "score": box.score,
    }


def evaluate(labels: BoxesByImage, detections: BoxesByImage) -> COCOeval:
    """Match the detections of each image that has an entry in `detections`. Classes go by name."""
    names = sorted({box.name for image in detections for box in labels[image]})

    def data_set(boxes: BoxesByImage) -> COCO:
        flat = [(image, box) for image in detections for box in respell(boxes[image], names)]
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in detections],
            "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
            "annotations": [
                annotation(box, number, image, names.index(box.name))
                for number, (image, box) in enumerate(flat, 1)
            ],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(data_set(labels), data_set(detections), "bbox")
        evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
        evaluation.evaluate()
    return evaluation


def summarise(evaluation: COCOeval) -> dict[str, Any]:
    """AP (IoU 0.50:0.95), AP50 and each class's AP, in points of 100."""
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation.accumulate()
    precision = np.asarray(evaluation.eval["precision"])[..., 0, 0]

    def mean(values: np.ndarray) -> float | None:
        return round(100 * float(values[values > -1].mean()), 2) if (values > -1).any() else None

    names = {number: one["name"] for number, one in evaluation.cocoGt.cats.items()}
    classes = {name: mean(precision[..., number]) for number, name in names.items()}
    return {"ap": mean(precision), "ap50": mean(precision[0]), "classes": classes}
