"""`report.html`: one file, which loads nothing from outside."""

import base64
from typing import Any

import jinja2
import numpy as np

from slap_ros.core.boxes import Box
from slap_ros.core.images import fit, shrink, to_jpeg
from slap_ros.core.messages import Batch
from slap_ros.core.settings.schema import Settings
from slap_ros.core.subsample import subsample
from slap_ros.models.predictor import Predictor
from slap_ros.reporting.drawing import draw, draw_votes
from slap_ros.reporting.metrics import Shown
from slap_ros.reporting.pictures import before_and_after, learning_curves
from slap_ros.storage.files import write_atomically
from slap_ros.storage.workdir import Workdir

PAIRS = 3
VOTES = 16  # labels listed for a frame
FRAME_COUNTS = {
    "samples": "Samples offered by the detector",
    "train": "Labelled for training",
    "held_out": "Labelled for validation",
    "empty": "Of all those, with no object",
    "in_gap": "In a gap between training and validation blocks",
    "seen_before": "Seen before",
    "blind": "Teachers sure of nothing",
    "blank": "Blank",
    "undecodable": "Frames that did not decode",
}


def _uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _photo(image: np.ndarray) -> str:
    return _uri(to_jpeg(image, 82), "jpeg")


def _votes(image: np.ndarray, labels: list[Box]) -> dict[str, Any]:
    listed = sorted(labels, key=lambda box: -box.score)[:VOTES]
    voters = dict.fromkeys(name for box in listed for name in box.backers + box.doubters)
    photo = _photo(draw_votes(*shrink(image, listed, 640)))
    return {"photo": photo, "voters": list(voters), "labels": listed}


def write_report(
    workdir: Workdir,
    settings: Settings,
    metrics: dict[str, Any],
    models: tuple[Predictor, Predictor],
    shown: Shown,
    batches: list[Batch],
) -> int:
    """`models` are version 0 and the one that the report is on. Returns the bytes written."""
    if settings.privacy.in_memory or not settings.privacy.report_pictures:
        shown, batches = [], []
    (zero, serving), version, threshold = models, metrics["serving_version"], settings.threshold
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = environment.get_template("report.html").render(
        **metrics,
        name=workdir.root.name,
        fates=FRAME_COUNTS,
        curves=_uri(learning_curves(metrics["losses"], metrics["decisions"]), "png"),
        pairs=[
            _photo(before_and_after(fit(image, 640), zero, serving, version, threshold))
            for image, _ in subsample(shown, PAIRS)
        ],
        votes=[_votes(image, labels.boxes) for image, labels in subsample(shown, PAIRS)],
        sheet=[
            _photo(draw(image, boxes, captions=False))
            for batch in batches
            for image, boxes in list(zip(batch.images, batch.boxes, strict=True))[:2]
        ],
    )
    write_atomically(workdir.report, page.encode(), mode=0o600)  # the folder may be older than us
    return len(page)
