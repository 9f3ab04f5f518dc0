"""Timing the real nodes from outside, through their topics."""

import itertools
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

sys.path.append(str(Path(__file__).absolute().parents[2] / "test"))
import toy
from ros import Rig, await_more, image_message, node_pids, start_camera, wait_for

# The tests' own, for benchmarks.
__all__ = ["Rig", "await_more", "node_pids", "start_camera", "toy", "wait_for"]

PATIENCE = 600  # seconds


def bgr_message(image: np.ndarray) -> Image:
    message = image_message(np.ascontiguousarray(image[..., ::-1]), 0)
    message.encoding = "bgr8"
    return message


class Camera:
    """Publishes frames at a rate, and notes how long each took to come back as detections."""

    def __init__(self, rig: Rig, frames: list[np.ndarray], rate: float) -> None:
        self.sent: dict[int, float] = {}
        self.delays: dict[int, float] = {}
        self._numbers, self._period, self._due = itertools.count(), 1 / rate, time.perf_counter()
        self._rest = threading.Event()
        self.show(frames)
        self._publisher = rig.node.create_publisher(Image, "image", 5)
        rig.node.create_subscription(
            Detection2DArray, "detections", self._on_detections, 100, raw=True
        )
        rig.repeat(self._publish, 0)

    def show(self, frames: list[np.ndarray]) -> None:
        # Serialised beforehand, since a real driver does not do that in Python.
        self._frames = [bytearray(serialize_message(image_message(one, 0))) for one in frames]

    def frame(self, number: int) -> bytearray:
        return self._frames[number % len(self._frames)]

    def watch(self, seconds: float) -> tuple[list[float], int]:
        """The delays of the frames sent in the next seconds, and how many got no answer."""
        first = len(self.sent)
        time.sleep(seconds)
        return self.since(first)

    def since(self, first: int) -> tuple[list[float], int]:
        numbers = range(first, len(self.sent))
        time.sleep(1)
        delays = [self.delays[number] for number in numbers if number in self.delays]
        return delays, len(numbers) - len(delays)

    def _publish(self) -> None:
        number = next(self._numbers)
        data = self.frame(number)
        seconds, part = divmod(number * self._period, 1)
        data[4:12] = np.array([seconds, part * 1e9], "<i4").tobytes()  # the header's stamp
        message = bytes(data)
        self._due = max(self._due + self._period, time.perf_counter())
        self._rest.wait(self._due - time.perf_counter())
        self.sent[number] = time.perf_counter()
        self._publisher.publish(message)

    def _on_detections(self, data: bytes) -> None:
        """Not parsed, as that is the cost of whoever listens."""
        now, (seconds, nanoseconds) = time.perf_counter(), np.frombuffer(data[4:12], "<i4")
        number = round((seconds + nanoseconds / 1e9) / self._period)
        self.delays[number] = now - self.sent[number]


@contextmanager
def running(
    folder: Path, values: dict[str, Any], frames: list[np.ndarray], rate: float, *arguments: str
) -> Iterator[tuple[Rig, Camera, float]]:
    """The nodes on `folder`/work, their camera, and the seconds to the first detection."""
    with closing(Rig(folder.absolute(), values, quiet=True)) as rig:
        camera, start = Camera(rig, frames, rate), time.monotonic()
        rig.launch(*arguments)
        wait_for(lambda: camera.delays, PATIENCE)
        yield rig, camera, time.monotonic() - start
