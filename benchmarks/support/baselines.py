"""The frozen model in its own library, used as well as it can be. Gains are quoted against it."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from slap_ros.core.boxes import Box
from slap_ros.core.images import fit, fitted, snapped
from slap_ros.core.settings.schema import Settings
from slap_ros.models.adapters.hf.detector import MAX_OVERLAP, STRIDE
from slap_ros.models.adapters.yolo import detector as yolo
from slap_ros.models.predictor import MAX_DETECTIONS
from support.peers import PlainTransformers
from support.scoring import Detect, score


def own_library(settings: Settings) -> list[Detect]:
    """The ways to call it. The best on each measure is the baseline."""
    family, _, name = settings.model.partition(":")
    if family != "ultralytics":
        return [_detr(settings)]
    as_it_comes = ultralytics_call(name, settings.input_size)

    # Its own resize skips pixels. That keeps a dark frame's noise, and can cost it many points.
    def shrunk_first(image: np.ndarray, least: float) -> list[Box]:
        small = fit(image, settings.input_size)
        scale_y, scale_x, _ = np.divide(image.shape, small.shape)
        return [box.moved(scale_x, scale_y) for box in as_it_comes(small, least)]

    return [as_it_comes, shrunk_first]


def best_score(ways: list[Detect], *where: Any) -> list[float]:
    return max((score(detect, *where) for detect in ways), key=lambda scores: scores[0])


def ultralytics_call(path: str | Path, size: int, device: str = "cpu", bits: int = 32) -> Detect:
    model, threads = yolo.import_ultralytics().YOLO(path), torch.get_num_threads()

    def detect(image: np.ndarray, least: float, is_bgr: bool = False) -> list[Box]:
        bgr = image if is_bgr else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        options = {"imgsz": size, "conf": least, "max_det": MAX_DETECTIONS, "verbose": False}
        options["iou"] = yolo.MAX_OVERLAP  # the 0.5 that it predicts with costs up to 1 AP
        rows = model.predict(bgr, device=device, quantize=bits, **options)[0].boxes.data.tolist()
        return [Box(model.names[int(number)], tuple(xyxy), score) for *xyxy, score, number in rows]

    # Its first call gives torch every core, and two trials side by side then spin for each other.
    detect(np.zeros((size, size, 3), np.uint8), 1)
    torch.set_num_threads(threads)
    return detect


def _detr(settings: Settings) -> Detect:
    """With sides of 32k + 1 and suppression, neither of which its documentation asks for."""
    plain = PlainTransformers(settings)

    def detect(image: np.ndarray, least: float) -> list[Box]:
        shape = snapped(fitted(image.shape[1], image.shape[0], settings.input_size), STRIDE, 1)
        boxes = plain.detect(image, least, shape=shape)
        numbers = np.unique([box.name for box in boxes], return_inverse=True)[1]
        sized, scores = [box.xywh for box in boxes], [box.score for box in boxes]
        return [boxes[i] for i in cv2.dnn.NMSBoxesBatched(sized, scores, numbers, 0, MAX_OVERLAP)]

    return detect
