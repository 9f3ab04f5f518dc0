"""Each command, node and page under a load of some scale, with the tests' toy model."""

import itertools
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from slap_ros.augmentation.stage import AugmenterStage
from slap_ros.conditions.classifier import Classifier
from slap_ros.core.boxes import Box
from slap_ros.core.decoding import read_image
from slap_ros.core.detections import Detections
from slap_ros.core.images import fit, to_jpeg
from slap_ros.core.messages import Feedback, LabelledFrame, Labels, Sample, SampleId, Times
from slap_ros.detection.depth import CameraModel, locate
from slap_ros.detection.tracker import Tracker
from slap_ros.labeling.splits import Signature, Splitter
from slap_ros.models.settings import build_settings
from slap_ros.reporting.drawing import draw
from slap_ros.reporting.live import LiveReport
from slap_ros.review.session import ReviewSession
from slap_ros.storage.embeddings import PairMemory
from slap_ros.storage.frames import FrameStore
from slap_ros.storage.thumbnails import ThumbnailStore
from slap_ros.storage.workdir import Workdir
from slap_ros.training.advice import Advice
from slap_ros.training.stage import TrainerStage
from support.runner import Bench
from support.timing import slap

sys.path.append(str(Path(__file__).absolute().parents[2] / "test"))
import toy


def _values(bench: Bench) -> dict[str, Any]:
    if not (weights := bench.output.absolute() / "toy.pt").exists():
        toy.pretrain(weights)
    return toy.settings(weights) | {"engine": "auto"}


def _boxes(count: int, rng: np.random.Generator, first_track: int = 1) -> list[Box]:
    places = enumerate(rng.uniform(0, 400, (count, 2)).tolist(), first_track)
    return [Box("person", (x, y, x + 40, y + 90), rng.uniform(0.3, 1), n) for n, (x, y) in places]


def _frames(bench: Bench, count: int, split: Any) -> list[LabelledFrame]:
    """Street scenes at night, with made-up labels."""
    photos = sorted((bench.data / "night-pairs").rglob("*.jpg"))[split == "train" :: 2]
    jpegs, rng = [to_jpeg(fit(read_image(p), 640)) for p in photos], np.random.default_rng(0)
    return [
        LabelledFrame(
            Labels(SampleId("", "", split, n), split, str(n // 3), _boxes(5, rng, 5 * n + 1)),
            jpegs[n % len(jpegs)],
        )
        for n in range(count)
    ]


def commands(bench: Bench, scale: int) -> dict[str, float]:
    """Seconds, start-up included. It leaves a full work folder for `stages`."""
    workdir, scratch = Workdir(bench.fresh(f"{scale}")), bench.fresh("scratch")
    clip = toy.write_frames(scratch / "clip", range(40 * scale))
    settings = [f"--set={key}={value}" for key, value in _values(bench).items()]
    here = "--workdir", workdir.root
    times = {"slap replay, 40 frames": slap("replay", clip, *here, *settings)}
    video = bench.data / "mall" / "video.mp4"
    detect = video, *here, "--output", scratch / "boxes.json", f"--frames=:{90 * scale}"
    times["slap detect, 90 frames"] = slap("detect", *detect)

    for folder, count, split in (
        (workdir.training_frames, 200, "train"),
        (workdir.held_out_frames, 20, "held_out"),
    ):
        shutil.rmtree(folder)
        store = FrameStore(folder, np.inf, np.inf)
        for frame in _frames(bench, count * scale, split):
            store.add(frame)
    copy = shutil.copytree(workdir.root, scratch / "copy")
    for title, words in {
        "slap --help": ["--help"],
        "slap models": ["models", *here],
        "slap models --at": ["models", *here, "--at", time.time()],
        "slap compare, 220 stored frames": ["compare", workdir.root, copy],
        "slap export, the same": ["export", *here, "--output", scratch / "set"],
        "slap forget, the same": ["forget", "--workdir", copy],
    }.items():
        times[title] = slap(*words)

    photos = sorted((bench.data / "weather").glob("*/*.jpg"))
    for photo in photos[::75]:
        (folder := scratch / "examples" / photo.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, folder)
    stills = bench.data / "fog" / "images", f"--frames=:{15 * scale}"
    places = "--examples", scratch / "examples", "--output", scratch / "conditions.json"
    times["slap conditions, 15 images"] = slap("conditions", *stills, *places, "--workdir", copy)
    return {title: one["seconds"] for title, one in times.items()}


def _seconds(work: Callable[[], object], times: int = 20) -> float:
    work()
    start = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - start) / times


def stages(bench: Bench, scale: int) -> dict[str, float]:
    """Seconds for what a node or page does besides running a network."""
    rng, times = np.random.default_rng(0), {}
    boxes, image, tracker = _boxes(10 * scale, rng), np.zeros((540, 960, 3), np.uint8), Tracker()
    found = Detections.of(boxes)
    camera = CameraModel(
        (960, 540), np.array([[700, 0, 480], [0, 700, 270], [0, 0, 1.0]]), np.zeros(5)
    )
    depth = rng.uniform(2, 3, (540, 960)).astype(np.float32)
    times["detector: tracking 10 boxes"] = _seconds(lambda: tracker.update(found))
    times["visualizer: drawing them"] = _seconds(lambda: draw(image, found))
    times["localizer: placing them"] = _seconds(lambda: [locate(b, depth, camera) for b in boxes])

    workdir = Workdir(shutil.copytree(bench.output / "work" / f"{scale}", bench.fresh("scratch")))
    views, sample = (
        ThumbnailStore(workdir.pseudo_labeler),
        Sample(SampleId("", "", "", 1), 0, b"", found, 0),
    )
    views.views["order"] = np.arange(len(views.views)) < 800 * scale
    splitter, signature = Splitter(views, 4), Signature.of(depth)
    times["pseudo_labeler: a sample, 800 views known"] = _seconds(
        lambda: splitter.assign(sample, signature)
    )

    values = _values(bench) | {"training.batch_size": 8, "training.views_per_frame": 100}
    settings = build_settings(values | {"augmentation.max_frames": 200 * scale})
    with closing(AugmenterStage(settings, workdir)) as augmenter:
        frame, numbers = _frames(bench, 1, "train")[0], itertools.count(10**6)

        def store() -> None:
            labels = replace(frame.labels, id=SampleId("", "", "", next(numbers)))
            augmenter.add(replace(frame, labels=labels))

        def batch() -> None:
            augmenter.take_feedback(Feedback([], []))
            augmenter.next_batch()

        times["augmenter: a new frame, 200 stored"] = _seconds(store)
        times["augmenter: a batch of 8, the same"] = _seconds(batch, 100)
    with closing(TrainerStage(settings, workdir)) as trainer:
        report, states = LiveReport(settings, workdir, trainer), map(str, itertools.count())
        times["trainer: the live report, 20 held out"] = _seconds(
            lambda: report.update(next(states), Advice()), 3
        )

    pairs = rng.normal(size=(2, 200 * scale, 384))
    memory = PairMemory(workdir.root / "pairs.npy", (2, 384), 200 * scale, in_memory=True)
    for pair in pairs.swapaxes(0, 1):
        memory.add(pair, 0, Times(1, 1, stored=1))
    new = iter(rng.normal(size=(99, 2, 384)))
    times["condition_monitor: a new pair, 200 known"] = _seconds(
        lambda: memory.add(next(new), 0, Times(1, 1, stored=1))
    )
    labels = np.arange(24) % 4
    pairs += 0.5 * rng.normal(size=(2, 4, 384))[:, np.arange(200 * scale) % 4]
    times["condition_monitor: training on them"] = _seconds(
        lambda: Classifier(pairs[:, :24], labels, pairs, "cotraining", 0), 1
    )

    times["review: opening, 1,100 boxes"] = _seconds(lambda: ReviewSession(workdir), 1)
    session = ReviewSession(workdir)
    times["review: looking for new frames"] = _seconds(session.refresh, 3)
    times["review: an answer and the next box"] = _seconds(
        lambda: session.answer(session.question(session.state("margin")["question"]["id"]), None)
    )
    return times
