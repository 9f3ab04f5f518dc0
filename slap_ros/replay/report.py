"""`report.html`: one file, which loads nothing from outside."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from slap_ros.drawing import draw
from slap_ros.images import fit, to_jpeg
from slap_ros.messages import Batch
from slap_ros.replay.loop import Replay
from slap_ros.replay.metrics import Shown
from slap_ros.replay.pictures import before_and_after, learning_curves
from slap_ros.spread import spread
from slap_ros.workdir import Workdir, write_atomically

PAIRS = 3
FATES = {
    "samples": "Samples offered by the detector",
    "train": "Labelled for training",
    "held_out": "Labelled and held out",
    "revised": "Labels mended from tracks",
    "in_gap": "In a gap between training and held-out time",
    "seen_before": "Seen before",
    "blind": "Teachers sure of nothing",
    "blank": "Blank",
    "undecodable": "Frames that did not decode",
}


def _uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _photo(image: np.ndarray) -> str:
    return _uri(to_jpeg(image, 82), "jpeg")


def write_report(
    replay: Replay, workdir: Workdir, metrics: dict[str, Any], shown: Shown, batches: list[Batch]
) -> Path:
    zero, serving = replay.trainer.zero.predictor, replay.server.current.predictor
    version, threshold = metrics["serving_version"], replay.settings.threshold
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = environment.get_template("report.html").render(
        **metrics,
        name=workdir.root.name,
        fates=FATES,
        curves=_uri(learning_curves(metrics["losses"], metrics["decisions"]), "png"),
        pairs=[
            _photo(before_and_after(fit(image, 640), zero, serving, version, threshold))
            for image, _ in spread(shown, PAIRS)
        ],
        sheet=[
            _photo(draw(image, boxes, captions=False))
            for batch in batches
            for image, boxes in list(zip(batch.images, batch.boxes, strict=True))[:2]
        ],
    )
    path = workdir.root / "report.html"
    write_atomically(path, page.encode())
    return path
