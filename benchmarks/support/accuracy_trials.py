"""The experiments of the accuracy benchmark. Each returns its figures as plain data."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from slap_ros.core.messages import Feedback
from slap_ros.core.settings.schema import Settings
from slap_ros.detection.stored_versions import stored_predictor, stored_version
from slap_ros.evaluation.evaluator import Evaluator
from slap_ros.models.export import engine_for, load_weights
from slap_ros.models.settings import build_settings
from slap_ros.replay.loop import Replay
from slap_ros.replay.run import ReplayRequest, run_replay
from slap_ros.sources.source import Frame, Source
from slap_ros.storage.files import read_json
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.versions import INT8
from slap_ros.storage.workdir import Workdir
from slap_ros.training.gate import Gate
from slap_ros.training.student import Student
from support.baselines import best_score, own_library
from support.corruptions import harden
from support.runner import Bench
from support.scoring import DATA_SETS, Detect, open_clip, score, source_path

NIGHT = "night-pairs/visible"
YOLO = "yolo11n.pt"


@dataclass(frozen=True)
class Case:
    """A model that learns from a data set, and what it is scored on besides that one."""

    data_set: str
    size: int
    also: tuple[str, ...] = ("hard", "coco")
    model: str = YOLO  # a file among the weights. Empty: the default model.
    values: dict[str, Any] = field(default_factory=dict)

    def values_in(self, bench: Bench) -> dict[str, Any]:
        model = {"model": str(weights(bench) / self.model)} if self.model else {}
        return model | {"input_size": self.size} | self.values | bench.values

    def settings(self, bench: Bench) -> Settings:
        return build_settings(self.values_in(bench))


CASES = {
    "mall at 448": Case("mall", 448, ("hard", "coco", NIGHT, "fog")),
    "mall at 448, no effects": Case("mall", 448, ("hard",), values={"augmentation.enabled": False}),
    "mall at 320": Case("mall", 320),
    "campus at 224": Case("campus", 224),
    "drone": Case("drone", 640, (), values={"classes": ["person", "bicycle", "car"]}),
    "fog": Case("fog", 640, ("coco",)),
    "YOLO26n on mall": Case("mall", 448, model="yolo26n.pt"),
    "DETR on mall": Case("mall", 448, model=""),
}
SAFETY = CASES["mall at 320"]  # the model and size for the damaged candidates and the long stream
NOISE = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)  # times each tensor's standard deviation
SHUFFLED_STEPS = (5, 10, 20, 30, 40, 60)
SUPPRESSED = ("person", "car", "truck", "bicycle", "dog", "chair", "stop sign")
SOFTENED = (0.6, 0.8, 1.0)  # pixels of blur, which harms clean frames more than degraded ones


def weights(bench: Bench) -> Path:
    return (bench.data.parent / "models").absolute()


def _scores(ways: list[Detect], bench: Bench, case: Case) -> dict[str, list[float]]:
    places = {"clean": (case.data_set,), "hard": (case.data_set, "hard")}
    names = ("clean", *case.also)
    return {name: best_score(ways, bench, *places.get(name, (name,))) for name in names}


def frozen(bench: Bench, title: str) -> dict[str, list[float]]:
    return _scores(own_library(CASES[title].settings(bench)), bench, CASES[title])


def learn(bench: Bench, title: str, seed: int) -> dict[str, Any]:
    case, folder = CASES[title], bench.fresh(f"{title} {seed}")
    frames = DATA_SETS[case.data_set].learn
    start = time.monotonic()
    request = ReplayRequest([source_path(bench.data, case.data_set)], frames=frames)
    run_replay(request, folder, case.values_in(bench) | {"seed": seed})
    seconds = time.monotonic() - start
    metrics = read_json(folder / "metrics.json")
    with stored_version(Workdir(folder)) as version:
        manifest = version.manifest
    return {
        "seconds": seconds,
        "int8": INT8 in manifest.files,
        "score_shifts": manifest.score_shifts,
        **{key: metrics[key] for key in ("serving_version", "steps", "frames", "decisions")},
        **_scores([stored_predictor(Workdir(folder))[1].detect], bench, case),
    }


def damaged(bench: Bench) -> dict[str, list[Any]]:
    """The gate's verdict on spoilt copies of a version that it has accepted. For one that it
    promotes, also the true change in AP."""
    settings = SAFETY.settings(bench)
    with closing(Replay(settings, Workdir(bench.fresh("damaged")))) as replay:
        replay.play(open_clip(bench.data, "mall", slice(0, 600)), "mall")
        trainer = replay.trainer
        good, gate = trainer.best, Gate(settings, trainer.held_out)
        baseline = trainer.versions.baseline
        if good is trainer.zero:
            raise RuntimeError("No version was accepted, so there is none to damage.")
        stored = trainer.store.open(good.version)
        verdicts = {}

        def judge(name: str, engine: Any, serving: Evaluator) -> None:
            candidate = Evaluator(good.version + 1, replace(good.predictor, engine=engine))
            verdict = gate.judge(candidate, serving, baseline)
            verdicts[name] = [verdict.outcome, verdict.reason, None]
            if verdict.outcome == "accepted":
                ours, theirs = (score(m.predictor.detect, bench, "mall") for m in (candidate, good))
                verdicts[name][2] = np.subtract(ours, theirs).tolist()

        torch.manual_seed(0)
        for share in NOISE:
            network = load_weights(stored).network
            for weight in network.parameters():
                weight.data += torch.randn_like(weight) * weight.data.std().nan_to_num() * share
            judge(f"noise of {share:.1%} on the weights", engine_for(network, settings), good)

        # Each image gets the labels of another.
        student = Student(load_weights(stored), settings)
        replay.augmenter._views = settings.training.batch_size * SHUFFLED_STEPS[-1]
        for step in range(1, SHUFFLED_STEPS[-1] + 1):
            replay.augmenter.take_feedback(Feedback([], []))
            batch = replay.augmenter.next_batch()
            if step == 1:
                student.fit_projection(list(batch.images))
            shuffled = replace(batch, boxes=batch.boxes[1:] + batch.boxes[:1])
            student.step(shuffled)
            if step in SHUFFLED_STEPS:
                judge(f"{step} steps on shuffled labels", engine_for(student.ema, settings), good)

        # Against version 0 alone, which these beat in everything else.
        ids = {name: number for number, name in good.predictor.classes.items()}
        engine = good.predictor.engine
        for name in SUPPRESSED:
            judge(f"'{name}' suppressed", partial(_rescored, engine, ids[name], 1e-4), baseline)

        # Beyond those twenty, faults of the kinds that the other regression checks are for.
        judge(
            "also: 'person' far too sure", partial(_rescored, engine, ids["person"], 50), baseline
        )
        for sigma in SOFTENED:
            judge(f"also: input blurred by {sigma} px", partial(_softened, engine, sigma), baseline)
    return verdicts


def _rescored(
    engine: Any, column: int, factor: float, image: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """With the odds of one class multiplied."""
    boxes, scores = engine(image)
    odds = np.where(np.arange(scores.shape[1]) == column, factor, 1)
    return boxes, scores * odds / (1 + scores * (odds - 1))


def _softened(engine: Any, sigma: float, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return engine(cv2.GaussianBlur(image, (0, 0), sigma))


class _Changed(Source):
    """A source at night, or behind a lens cap."""

    def __init__(self, source: Source, condition: str) -> None:
        super().__init__(source.path, source.total)
        self.wanted, self._source, self._condition = source.wanted, source, condition

    def _all_frames(self) -> Iterator[Frame]:
        return (replace(frame, decode=partial(self._change, frame)) for frame in self._source)

    def _change(self, frame: Frame) -> np.ndarray:
        image = frame.decode() if self._condition == "night" else np.full_like(frame.decode(), 16)
        return harden(image, "night", frame.position)


def long_stream(bench: Bench) -> dict[str, Any]:
    first, second = slice(0, 265), slice(265, 530)
    stretches = {
        "campus": (open_clip(bench.data, "campus", first), "campus", "clean"),
        "mall": (open_clip(bench.data, "mall", slice(0, 600)), "mall", "clean"),
        "campus at night": (
            _Changed(open_clip(bench.data, "campus", second), "night"),
            "campus",
            "night",
        ),
        "covered lens": (_Changed(open_clip(bench.data, "campus", first), "covered"), "", ""),
        "campus again": (open_clip(bench.data, "campus", second), "campus", "clean"),
    }
    workdir, results = Workdir(bench.fresh("stream")), {}
    baseline = own_library(SAFETY.settings(bench))
    with closing(Replay(SAFETY.settings(bench), workdir)) as replay:
        for title, (source, name, condition) in stretches.items():
            before = len(stored_frames(workdir)) + replay.trainer.state.steps
            replay.play(source, title)
            serving = replay.server.current
            result: dict[str, Any] = {"version": serving.manifest.version}
            if name:
                result["serving"] = score(serving.predictor.detect, bench, name, condition)
                result["zero"] = best_score(baseline, bench, name, condition)
            else:
                result["detections"] = sum(
                    len(serving.predictor.detect(f.decode())) for f in source
                )
                result["learnt"] = len(stored_frames(workdir)) + replay.trainer.state.steps - before
            results[title] = result
        results["coco, at the end"] = {
            "version": serving.manifest.version,
            "serving": score(serving.predictor.detect, bench, "coco"),
            "zero": best_score(baseline, bench, "coco"),
        }
    return results
