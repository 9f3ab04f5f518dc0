"""The experiments of the speed benchmark. Each returns its figures as plain data."""

import os
import shutil
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from slap_msgs.msg import TrainingStatus
from slap_msgs.srv import UpdateModel

from slap_ros.augmentation.effects import to_batch, to_images
from slap_ros.augmentation.stage import AugmenterStage
from slap_ros.core.decoding import read_image
from slap_ros.core.detections import corners
from slap_ros.core.images import fitted
from slap_ros.core.messages import Feedback, LabelledFrame
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.models.settings import build_settings
from slap_ros.nodes.support.base import latched
from slap_ros.storage.files import read_json
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.versions import ModelStore
from slap_ros.storage.workdir import Workdir
from support import peers
from support.live import bgr_message, running, wait_for
from support.peer_trials import tracked_boxes
from support.runner import Bench
from support.scoring import DATA_SETS, open_clip, score, source_path
from support.timing import percentiles, race, slap

LEAN = {"student": "lean:resnet18", "classes": ["person"]}
SIZES = {"640x480": (640, 480), "1080p": (1920, 1080)}
SWAPS = 20
PROFILE = Path(__file__).absolute().parents[2] / "config" / "fastdds.xml"


def _replay(bench: Bench, source: Path, name: str, values: dict[str, Any], stop: int) -> Any:
    options = [f"--set={key}={value}" for key, value in (bench.values | values).items()]
    folder = bench.fresh(name)
    return slap("replay", source, "--workdir", folder, "--frames", f":{stop}", *options)


def _learnt(bench: Bench, name: str) -> Workdir:
    return Workdir(bench.output / "work" / name)


def _frames(bench: Bench, size: tuple[int, int], count: int = 24, first: int = 556) -> list[Any]:
    frames = open_clip(bench.data, "campus", slice(first, first + count))
    return [cv2.resize(frame.decode(), size) for frame in frames]


def _copy(bench: Bench, name: str) -> Path:
    folder = bench.fresh("live")
    shutil.copytree(_learnt(bench, name).root, folder / "work")
    return folder


def learn(bench: Bench, clip: str, kind: str) -> dict[str, Any]:
    name = f"{clip} {kind}"
    cost = _replay(
        bench,
        source_path(bench.data, clip),
        name,
        LEAN if kind == "lean" else {},
        DATA_SETS[clip].learn.stop,
    )
    version, predictor = stored_predictor(_learnt(bench, name))
    decisions = read_json(_learnt(bench, name).root / "metrics.json")["decisions"]
    figures = {"version": version, "spec": predictor.spec, "decisions": decisions}
    return cost | figures | {"ap": score(predictor.detect, bench, clip)}


def fidelity(bench: Bench) -> dict[str, Any]:
    """Version 0 as it is served after the replay, and the same weights in plain transformers."""
    ours = stored_predictor(_learnt(bench, "campus default"), 0)[1]
    plain = peers.PlainTransformers(bench.settings)
    return {
        "ours": score(ours.detect, bench, "campus"),
        "plain": score(plain.detect, bench, "campus"),
    }


def detectors(bench: Bench) -> dict[str, Any]:
    """From an image message to boxes. Ours have track ids too."""

    def ours(name: str, number: int | None) -> peers.Way:
        predictor = stored_predictor(_learnt(bench, name), number)[1]
        return tracked_boxes(predictor, bench.settings.threshold)

    messages = [*map(bgr_message, _frames(bench, SIZES["640x480"]))]
    ways = {
        "lean student": ours("campus lean", None),
        "default model": ours("campus default", 0),
        "plain transformers": peers.PlainTransformers(bench.settings),
    }
    return race(ways, messages, seconds=6)


def batches(bench: Bench) -> dict[str, Any]:
    """Twenty batches of eight, from stored frames to uint8 images with their boxes."""
    values = {"training.batch_size": 8, "training.views_per_frame": 1000}
    settings = build_settings(bench.values | values)
    stored = stored_frames(_learnt(bench, "campus default"))
    stored = {path: one for path, one in stored.items() if one.split == "train"}
    decoded = [(read_image(path), corners(one.boxes[:3])) for path, one in stored.items()]
    decoded = [(image, boxes) for image, boxes in decoded if len(boxes) == 3]
    height, width = decoded[0][0].shape[:2]
    chain = peers.stock_kornia(settings, fitted(width, height, settings.input_size))
    rng = np.random.default_rng(0)

    def theirs(_: object) -> None:
        for _ in range(20):
            images, boxes = zip(
                *(decoded[i] for i in rng.integers(len(decoded), size=8)), strict=True
            )
            to_images(
                chain(to_batch(images, "cpu"), torch.from_numpy(np.stack(boxes)))[0].clamp(0, 1)
            )

    def ours(_: object) -> None:
        for _ in range(20):
            stage.take_feedback(Feedback([], []))
            assert stage.next_batch()

    with closing(AugmenterStage(settings, Workdir(bench.fresh("batches")))) as stage:
        for path, labels in stored.items():
            stage.add(LabelledFrame(labels, path.read_bytes()))
        return race({"ours": ours, "stock kornia": theirs}, [None], seconds=0.01)


def topics(bench: Bench, transport: str) -> dict[str, Any]:
    """The lean student behind its topics, and the same call with no ROS, at the same pace."""
    if transport == "our profile":
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(PROFILE)
    predictor, figures = stored_predictor(_learnt(bench, "campus lean"))[1], {}
    folder, frames = _copy(bench, "campus lean"), _frames(bench, SIZES["640x480"])
    with running(folder, bench.values | LEAN, frames, 20, "learn:=false") as (_, camera, start):
        for name, size in SIZES.items():
            camera.show(_frames(bench, size))
            time.sleep(2)
            figures[name] = {"topics": percentiles(camera.watch(15)[0])}
    for name, size in SIZES.items():
        times = []
        for frame in _frames(bench, size) * 6:
            time.sleep(0.04)
            began = time.perf_counter()
            predictor.detect(frame, 0.3)
            times.append(time.perf_counter() - began)
        figures[name]["bare"] = percentiles(times)
    return figures | {"start": start}


def learning(bench: Bench) -> dict[str, Any]:
    """The lean student's delays on new frames while all three learners work, and with none."""
    frames, figures = _frames(bench, SIZES["640x480"], 239), {}
    for learn_ in ("true", "false"):
        folder, values = _copy(bench, "campus lean"), bench.values | LEAN | {"promote": "manual"}
        with running(folder, values, frames, 15, f"learn:={learn_}") as (rig, camera, _):
            statuses = rig.listen(TrainingStatus, "training_status", latched())
            if learn_ == "true":
                wait_for(lambda heard=statuses: heard and heard[-1].state == "training", 600)
            before = statuses[-1].steps if statuses else 0
            delays, missed = camera.watch(50)
            steps = statuses[-1].steps - before if statuses else 0
            figures[learn_] = percentiles(delays) | {"missed": missed, "steps": steps}
    return figures


def swaps(bench: Bench) -> dict[str, Any]:
    """Between the default model's last two versions, at the rate that fills its share."""
    folder, frames = _copy(bench, "campus default"), _frames(bench, SIZES["640x480"])
    predictor = stored_predictor(_learnt(bench, "campus default"))[1]
    rate = bench.settings.cpu_share * 1000 / race({"": predictor.detect}, frames, 1)[""]["p50"]
    versions = ModelStore(_learnt(bench, "campus default").detector).numbers()[-2:]
    with running(folder, bench.values, frames, rate, "learn:=false") as (rig, camera, start):
        time.sleep(2)
        first, began = len(camera.sent), time.monotonic()
        for swap in range(SWAPS):
            assert rig.call(UpdateModel, "update_model", version=versions[swap % 2]).success
        seconds = (time.monotonic() - began) / SWAPS
        delays, missed = camera.since(first)
    return percentiles(delays) | {"missed": missed, "rate": rate, "swap": seconds, "start": start}
