"""The experiments of the accuracy benchmark. Each returns its figures as plain data."""

import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
from hard import harden
from resuming import Bench
from scoring import DATA_SETS, open_clip, score, source_path

from slap_ros.detection.offline import stored_predictor
from slap_ros.frames import stored_frames
from slap_ros.messages import Feedback
from slap_ros.models.making import engine_for, load_frozen, load_weights
from slap_ros.replay.loop import Replay
from slap_ros.replay.run import Request, run_replay
from slap_ros.sources.source import Frame, Source
from slap_ros.training.exam import Examinee
from slap_ros.training.gate import Gate, Verdict
from slap_ros.training.student import Student
from slap_ros.workdir import Workdir, read_json

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no effects": {"augmentation.enabled": False},
    "plain labels": {
        "labeling.select": False,
        "labeling.fuse": False,
        "labeling.use_tracks": False,
    },
    "no motion context": {"motion.enabled": False},
    "no retention": {"training.retain": False},
    "no gate": {},
    "box correction only": {"training.learning_rate": 0},
}
NOISE = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)  # times each tensor's standard deviation
SHUFFLED_STEPS = (5, 10, 20, 30, 40, 60)
SILENCED = ("person", "car", "truck", "bicycle", "dog", "chair", "stop sign")


def reference(bench: Bench, name: str, size: int, condition: str) -> list[float]:
    """The pretrained model, in one plain pass."""
    predictor = load_frozen(bench.settings.model, size, bench.settings)
    return score(predictor, bench.data, name, condition)


def learn(bench: Bench, name: str, variant: str, seed: int) -> dict[str, Any]:
    def wave_through(_: Gate, candidate: Examinee, *__: Examinee) -> Verdict:
        return Verdict("accepted", candidate.version, "not judged")

    folder = bench.fresh(f"{name} {variant} {seed}")
    request = Request([source_path(bench.data, name)], frames=DATA_SETS[name].learn)
    start = time.monotonic()
    with mock.patch.object(Gate, "judge", wave_through) if variant == "no gate" else nullcontext():
        run_replay(request, folder, bench.values | VARIANTS[variant] | {"seed": seed})
    seconds = time.monotonic() - start
    predictor = stored_predictor(Workdir(folder))[1]
    metrics = read_json(folder / "metrics.json")
    return {
        "seconds": seconds,
        **{key: metrics[key] for key in ("serving_version", "steps", "frames", "decisions")},
        "clean": score(predictor, bench.data, name),
        "hard": score(predictor, bench.data, name, "hard") if name != "fog" else None,
        "coco": score(predictor, bench.data, "coco"),
    }


def damaged(bench: Bench) -> dict[str, list[str]]:
    """The gate's verdict on spoilt copies of a version that it has accepted."""
    settings = bench.settings
    with closing(Replay(settings, Workdir(bench.fresh("damaged")))) as replay:
        replay.play(open_clip(bench.data, "campus", slice(0, 265)), "campus")
        trainer = replay.trainer
        good, gate = trainer.best, Gate(settings, trainer.held_out)
        if good is trainer.zero:
            raise RuntimeError("No version was accepted, so there is none to damage.")
        stored = trainer.store.open(good.version)
        verdicts = {}

        def judge(name: str, engine: Any, serving: Examinee) -> None:
            candidate = Examinee(good.version + 1, replace(good.predictor, engine=engine))
            verdict = gate.judge(candidate, serving, trainer.zero)
            verdicts[name] = [verdict.outcome, verdict.reason]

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
                student.measure_retention(list(batch.images))
            shuffled = replace(batch, boxes=batch.boxes[1:] + batch.boxes[:1])
            student.step(shuffled, good.predictor.corrections)
            if step in SHUFFLED_STEPS:
                judge(
                    f"{step} steps on shuffled labels", engine_for(student.average, settings), good
                )

        # Against version 0 alone, which these beat in everything else.
        ids = {name: number for number, name in good.predictor.classes.items()}
        for name in SILENCED:
            judge(
                f"'{name}' silenced",
                partial(_muted, good.predictor.engine, ids[name]),
                trainer.zero,
            )
    return verdicts


def _muted(engine: Any, column: int, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    boxes, scores = engine(image)
    return boxes, scores * np.where(np.arange(scores.shape[1]) == column, 1e-4, 1)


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
    with closing(Replay(bench.settings, workdir)) as replay:
        for title, (source, name, condition) in stretches.items():
            before = len(stored_frames(workdir)) + replay.trainer.state.steps
            replay.play(source, title)
            serving = replay.server.current
            result: dict[str, Any] = {"version": serving.manifest.version}
            if name:
                result["serving"] = score(serving.predictor, bench.data, name, condition)
                result["zero"] = score(replay.trainer.zero.predictor, bench.data, name, condition)
            else:
                result["detections"] = sum(
                    len(serving.predictor.detect(f.decode())) for f in source
                )
                result["learnt"] = len(stored_frames(workdir)) + replay.trainer.state.steps - before
            results[title] = result
        results["campus again"]["coco"] = score(serving.predictor, bench.data, "coco")
    return results
