"""Lean students on cached labels: sizes, mining and filtering. The last state counts; no gate."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from slap_ros.augmentation.stage import AugmenterStage
from slap_ros.core.association import class_iou
from slap_ros.core.boxes import Box, positives
from slap_ros.core.images import to_jpeg
from slap_ros.core.messages import Feedback, LabelledFrame, Labels, SampleId
from slap_ros.core.settings.schema import Settings
from slap_ros.evaluation import coco
from slap_ros.models.predictor import Predictor
from slap_ros.models.protocol import traits
from slap_ros.models.registry import load_detector
from slap_ros.models.runtime.int8 import to_int8
from slap_ros.models.runtime.openvino_engine import openvino_engine
from slap_ros.models.runtime.openvino_export import Converter
from slap_ros.models.settings import build_settings
from slap_ros.storage.workdir import Workdir
from slap_ros.training.scoring_pass import score_frame
from slap_ros.training.student import Student
from support.runner import Bench
from support.scoring import DATA_SETS, Curve, open_clip, scored_frames, truth
from support.timing import race
from support.voting import known_labels

SIZES = ("fcn4", "fcn4-wide", "fcn12")
STEPS = 600
VOTE = "model alone"
FALSE_POSITIVES = (0.1, 0.2, 0.5, 1.0)  # false positives per frame
WRONG = 0.15
VARIANTS = {"default": {}, "no mining": {"training.hard_negatives": 0}}
Frames = dict[int, list[Box]]


@dataclass(frozen=True)
class Trained:
    student: Student
    predictor: Predictor
    augmenter: AugmenterStage


def _settings(bench: Bench, size: str, values: dict[str, Any]) -> Settings:
    return build_settings(
        bench.values | {"student": f"lean:{size}", "classes": ["person"]} | values
    )


def _detector(settings: Settings) -> Any:
    torch.manual_seed(settings.seed)
    return load_detector(settings.student, settings.input_size, {0: "person"})


def _predictor(detector: Any, engine: Any, settings: Settings) -> Predictor:
    return Predictor(engine, wanted={"person"}, input_size=settings.input_size, **traits(detector))


def train(bench: Bench, clip: str, size: str, frames: Frames, values: dict[str, Any]) -> Trained:
    plenty = {"training.views_per_frame": 1000, "privacy.storage": "memory"}
    settings = _settings(bench, size, values | plenty)
    student = Student(detector := _detector(settings), settings)
    predictor = _predictor(detector, student.run_ema, settings)
    with tempfile.TemporaryDirectory() as folder:
        augmenter = AugmenterStage(settings, Workdir(Path(folder)))
        for frame in open_clip(bench.data, clip, DATA_SETS[clip].learn):
            if frame.position in frames:
                identity = SampleId("", "", clip, frame.position)
                labels = Labels(identity, "train", "", frames[frame.position])
                augmenter.add(LabelledFrame(labels, to_jpeg(frame.decode())))
        steps = 0
        while steps < STEPS or augmenter.mining.waiting:
            augmenter.take_feedback(Feedback([], []))
            while request := augmenter.next_scoring_request():
                augmenter.take_scores(score_frame(predictor, request))
            if steps < STEPS:
                batch = augmenter.next_batch()
                augmenter.take_feedback(Feedback(batch.keys, student.step(batch)))
                steps += 1
    return Trained(student, predictor, augmenter)


def figures(found: Frames, true: Frames) -> dict[str, Any]:
    curve = Curve.of(found, true)
    rates = [
        curve.recovered_at(false_positives * len(found)) for false_positives in FALSE_POSITIVES
    ]
    return coco.summarise(coco.evaluate(true, found)) | {"rates": rates}


def student(bench: Bench, clip: str, size: str, source: str, variant: str) -> dict[str, Any]:
    frames, true = known_labels(bench, clip, "learn", VOTE), truth(bench.data, clip)
    if source == "human":
        frames = {at: true[at] for at in frames}
    predictor = train(bench, clip, size, frames, VARIANTS[variant]).predictor
    scored = scored_frames(bench, clip, "clean")
    return figures({at: predictor.detect(image) for at, image in scored}, true)


def _spoilt(box: Box, others: list[Box], size: tuple[int, int], rng: np.random.Generator) -> Box:
    """Put anywhere, pushed aside, or cut down to an end: whichever way, it fits nobody."""
    x, y, width, height = box.xywh
    while True:
        side = rng.choice([-1, 1])
        wrong = [
            box.moved(1, 1, *rng.uniform(0, np.subtract(size, (width, height)).clip(1)) - (x, y)),
            box.moved(1, 1, side * 0.7 * width, 0),
            box.moved(1, 0.35, 0, 0.65 * (y + height * (side > 0))),
        ][rng.integers(3)]
        inside = wrong.xyxy[0] >= 0 and wrong.xyxy[2] <= size[0] + 1
        if inside and class_iou([wrong], others).max(initial=0) < 0.4:
            return replace(wrong, origin="wrong")


def filtering(bench: Bench, clip: str, size: str) -> dict[str, list[int]]:
    """How many of the wrong, and of the right, positives were filtered, and of how many."""
    frames, true = known_labels(bench, clip, "learn", VOTE), truth(bench.data, clip)
    (shape,) = (frame.decode().shape[1::-1] for frame in open_clip(bench.data, clip, slice(1)))
    rng = np.random.default_rng(0)
    for at, boxes in frames.items():
        for index, box in enumerate(boxes):
            if not box.ignore and rng.random() < WRONG:
                boxes[index] = _spoilt(box, [box, *true[at]], shape, rng)
            elif class_iou([box], positives(true[at])).max(initial=0) >= 0.5:
                boxes[index] = replace(box, origin="right")
    augmenter = train(bench, clip, size, frames, {"training.filter": True}).augmenter
    counts = {"wrong": [0, 0], "right": [0, 0]}
    for key, labels in augmenter.memory.store.labels.items():
        for box in augmenter.mining.filtered(key, positives(labels.boxes), shape):
            if box.origin in counts:
                counts[box.origin][0] += box.ignore
                counts[box.origin][1] += 1
    return counts


def costs(bench: Bench) -> dict[str, dict[str, float]]:
    """Parameters, and milliseconds from a frame to boxes in INT8. The weights are untrained."""
    images = [frame.decode() for frame in open_clip(bench.data, "campus", slice(8))]
    ways, parameters = {}, {}
    for size in SIZES:
        settings = _settings(bench, size, {})
        detector = _detector(settings)
        plain = _predictor(detector, None, settings)
        model = to_int8(Converter()(detector.network), [*map(plain.prepare, images)])
        ways[size] = replace(plain, engine=openvino_engine(model)).detect
        parameters[size] = sum(weight.numel() for weight in detector.network.parameters())
    return {n: one | {"parameters": parameters[n]} for n, one in race(ways, images, 3).items()}
