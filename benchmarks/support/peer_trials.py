"""A YOLO's version 0 against the same weights without slap_ros, in accuracy and in time."""

from functools import partial
from typing import Any

import numpy as np

from slap_ros.core.decoding import decode_message
from slap_ros.core.settings.schema import Settings
from slap_ros.detection.stage import WEAK_SCORE
from slap_ros.detection.tracker import Tracker
from slap_ros.models.export import load_frozen
from slap_ros.models.predictor import Predictor
from slap_ros.models.settings import build_settings
from support import exports
from support.accuracy_trials import weights
from support.baselines import ultralytics_call
from support.live import bgr_message
from support.peers import Way, pixels
from support.runner import Bench
from support.scoring import DATA_SETS, open_clip, score
from support.timing import race

NANOS, CLIPS = ("yolo11n", "yolo26n"), ("campus", "mall")
OURS, PREDICT = "version 0", "YOLO.predict in torch"
SAME_SIZE = "export, floats, 640 px"
EXPORTS = {  # the bits and the input size of each
    SAME_SIZE: (32, 640),
    "export, floats, 448 px": (32, 448),
    **{f"export, INT8, {size} px": (8, size) for size in (640, 448, 320)},
}


def tracked_boxes(predictor: Predictor, threshold: float) -> Way:
    """What the detector does with an image message."""
    tracker = Tracker()
    return lambda one: tracker.update(predictor.detect(decode_message(one), WEAK_SCORE), threshold)


def _settings(bench: Bench, model: str) -> Settings:
    return build_settings({"model": str(weights(bench) / f"{model}.pt")} | bench.values)


def _ours(settings: Settings) -> Predictor:
    return load_frozen(settings.model, settings.input_size, settings)


def _frames(bench: Bench, clip: str, part: slice) -> list[np.ndarray]:
    return [frame.decode() for frame in open_clip(bench.data, clip, part)]


def _bare(bench: Bench, model: str, way: str, frame: np.ndarray) -> exports.BareExport:
    bits, size = EXPORTS[way]
    return exports.BareExport(**bench.result("export", model, bits), size=size, frame=frame)


def export(bench: Bench, model: str, bits: int) -> dict[str, Any]:
    """INT8 is calibrated on the learning frames of both clips, as a user would on their own."""
    frames = [one for clip in CLIPS for one in _frames(bench, clip, slice(0, 500, 25))]
    folder = bench.fresh(f"{model} in {bits} bits")
    return exports.export(weights(bench) / f"{model}.pt", folder, bits, frames)


def accuracy(bench: Bench, clip: str, model: str, way: str) -> list[float]:
    """Clean AP and hard AP."""
    (frame,) = _frames(bench, clip, slice(1))
    detector = _ours(_settings(bench, model)) if way == OURS else _bare(bench, model, way, frame)
    return [score(detector.detect, bench, clip, one, draws=0)[0] for one in ("clean", "hard")]


def times(bench: Bench, clip: str) -> dict[str, Any]:
    """From a bgr8 image message of the clip's size to boxes."""

    def from_message(detect: Any, threshold: float, message: Any) -> object:
        return detect(pixels(message), threshold, is_bgr=True)

    first = DATA_SETS[clip].score.start
    frames, ways = _frames(bench, clip, slice(first, first + 24)), {}
    for model in NANOS:
        settings = _settings(bench, model)
        calls = {way: _bare(bench, model, way, frames[0]).detect for way in EXPORTS}
        calls[PREDICT] = ultralytics_call(weights(bench) / f"{model}.pt", settings.input_size)
        ways[f"{model}, {OURS}"] = tracked_boxes(_ours(settings), settings.threshold)
        for way, detect in calls.items():
            ways[f"{model}, {way}"] = partial(from_message, detect, settings.threshold)
    return race(ways, [*map(bgr_message, frames)], seconds=3)
