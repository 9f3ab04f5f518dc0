"""The experiments of the endurance benchmark. Each returns its figures as plain data."""

import os
import signal
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np
import psutil
from slap_msgs.msg import TrainingStatus
from vision_msgs.msg import Detection2DArray, VisionInfo

from slap_ros.cli.models import list_versions
from slap_ros.core.decoding import read_image
from slap_ros.core.timestamps import utc
from slap_ros.models.settings import build_settings
from slap_ros.nodes.support.base import latched
from slap_ros.replay.loop import Replay
from slap_ros.reporting.serving_record import explain
from slap_ros.sources.opening import open_source
from slap_ros.storage.detector_state import ServingState
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.versions import ModelStore
from slap_ros.storage.workdir import Workdir
from slap_ros.training import candidates
from slap_ros.training.gate import Gate, Verdict
from slap_ros.training.quantizer import Quantized, quantize
from support.live import Camera, Rig, await_more, node_pids, start_camera, toy, wait_for
from support.runner import Bench
from support.timing import percentiles

KILLS, MINUTES, PROMOTIONS = 30, 30, 1000
# Small, so that they are reached: 10 MB for each store of frames, and 15 for all the rest.
LIMITS = {"augmentation.max_megabytes": 10, "gate.max_megabytes": 10}
DISK_MB = 45


def _set_up(bench: Bench, name: str) -> tuple[Path, dict[str, Any]]:
    (folder := bench.fresh(name).absolute()).mkdir(parents=True)
    toy.pretrain(folder / "toy.pt")
    return folder, toy.settings(folder / "toy.pt") | {"engine": "auto"} | LIMITS | bench.values


def _megabytes(folder: Path) -> float:
    total = 0
    for path in (Path(place, name) for place, _, names in os.walk(folder) for name in names):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / 1e6


def kills(bench: Bench) -> dict[str, Any]:
    folder, values = _set_up(bench, "kills")
    rng, workdir = np.random.default_rng(0), Workdir(folder / "work")
    figures: dict[str, Any] = {"kills": Counter(), "gap": 0, "return": 0, "older": 0}
    with closing(Rig(folder, values, quiet=True)) as rig:
        heard: list[float] = []
        rig.node.create_subscription(
            Detection2DArray, "detections", lambda _: heard.append(time.monotonic()), 100
        )
        infos = rig.listen(VisionInfo, "vision_info", latched())
        statuses = rig.listen(TrainingStatus, "training_status", latched())
        start_camera(rig)
        launch = rig.launch()
        wait_for(lambda: infos and infos[-1].database_version, 600)

        for name in rng.permutation(np.resize(sorted(node_pids(launch)), KILLS)).tolist():
            first, version = len(heard), ServingState.read(workdir).version
            os.kill(victim := node_pids(launch)[name], signal.SIGKILL)
            killed = time.monotonic()
            figures["kills"][name] += 1
            wait_for(lambda n=name, old=victim: node_pids(launch).get(n, old) != old)
            await_more(heard, 1)
            if name == "detector":
                figures["return"] = max(figures["return"], heard[-1] - killed)
                figures["older"] += ServingState.read(workdir).version < version
            time.sleep(rng.uniform(0, 12))
            if name != "detector":
                gaps = np.diff(times := heard[first - 1 :])
                figures["gap"] = max(figures["gap"], gaps.max())
                print(f"{name}: {gaps.max():.2f} s, {times[gaps.argmax()] - killed:.1f} s after it")

        await_more(statuses, 1)
        wait_for(lambda: statuses[-1].state == "training", 600)
        before = statuses[-1].steps
        time.sleep(20)
        figures["steps"] = statuses[-1].steps - before

    list_versions(workdir)
    stores = ModelStore(workdir.detector), ModelStore(workdir.trainer)
    versions = [store.open(number) for store in stores for number in store.numbers()]
    frames = [read_image(path).shape for path in stored_frames(workdir)]
    return figures | {"versions": len(versions), "frames": len(frames)}


class _World(Camera):
    """The toy world at 1080p. It never repeats, so the learner never runs out of frames."""

    def __init__(self, rig: Rig) -> None:
        self._ground = cv2.resize(toy.paint([], np.random.default_rng(0)), (1920, 1080))
        self._painted: list[tuple[slice, slice]] = []
        super().__init__(rig, [self._ground], 30)

    def frame(self, number: int) -> bytearray:
        data = self._frames[0]
        pixels = np.frombuffer(data, np.uint8)[-self._ground.size :].reshape(self._ground.shape)
        while self._painted:
            area = self._painted.pop()
            pixels[area] = self._ground[area]
        for box in toy.lanes(number / 6):
            x, y = int(box.xyxy[0] * 10), int(box.xyxy[1] * 7)
            self._painted.append(area := np.s_[y : y + 200, x : x + 200])
            pixels[area] = toy.COLOURS[box.name]
        return data


def soak(bench: Bench) -> dict[str, Any]:
    folder, values = _set_up(bench, "soak")
    with closing(Rig(folder, values, quiet=True)) as rig:
        statuses = rig.listen(TrainingStatus, "training_status", latched())
        camera, launch = _World(rig), rig.launch()
        wait_for(lambda: camera.delays)
        first, minutes = node_pids(launch), []
        for _ in range(MINUTES):
            delays, dropped = camera.watch(59)
            memory = {
                n: psutil.Process(p).memory_info().rss / 1e6 for n, p in node_pids(launch).items()
            }
            figures = {"dropped": dropped, "memory": memory, "disk": _megabytes(folder / "work")}
            minutes.append(percentiles(delays) | figures)
            print(minutes[-1], flush=True)
        restarts = len(node_pids(launch).items() - first.items())
        return {"minutes": minutes, "steps": statuses[-1].steps, "restarts": restarts}


def promotions(bench: Bench) -> dict[str, Any]:
    """Every step makes a candidate, which the gate is made to accept. One in 20 is quantized."""

    def sometimes(folder: Path, floats: Any, *more: Any) -> Quantized:
        if len(served) % 20 == 1:
            return quantize(folder, floats, *more)
        return Quantized(Verdict("kept in floats", floats.version, "not tried"), None)

    def wave_through(_: Gate, candidate: Any, *__: Any) -> Verdict:
        return Verdict("accepted", candidate.version, "not judged")

    def note(_: object) -> None:
        if (version := replay.server.state.version) not in served:
            served[version] = time.time()
            memory.append(psutil.Process().memory_info().rss / 1e6)
            disk.append(_megabytes(workdir.root))
        if len(served) > PROMOTIONS:
            raise StopIteration

    folder, values = _set_up(bench, "promotions")
    changes = {"gate.every_steps": 1, "gate.shift_scores": False, "training.views_per_frame": 200}
    workdir, served, memory, disk = Workdir(folder / "work"), {}, [], []
    clip = open_source(toy.write_frames(folder / "clip", range(60)))
    with closing(Replay(build_settings(values | changes), workdir)) as replay:
        replay.on_step = note
        with (
            mock.patch.object(Gate, "judge", wave_through),
            mock.patch.object(candidates, "quantize", sometimes),
            suppress(StopIteration),
        ):
            replay.play(clip, "clip")
    assert len(served) > PROMOTIONS

    asked, start = (
        np.random.default_rng(0).permutation(list(served))[:50].tolist(),
        time.monotonic(),
    )
    wrong = sum(f"version {n} was serving" not in explain(workdir, utc(served[n])) for n in asked)
    seconds = (time.monotonic() - start) / len(asked)
    return {"memory": memory, "disk": disk, "asked": len(asked), "wrong": wrong, "seconds": seconds}
