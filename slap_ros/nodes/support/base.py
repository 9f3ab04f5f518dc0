"""What all nodes share: settings from parameters, logging, and one worker beside the executor.

Callbacks only hand messages over. The worker does all that is slow, so a node always answers.
"""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Generic, TypeVar

from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from slap_ros import SlapError
from slap_ros.core.launch_plan import CANNOT_START, SHORTAGE
from slap_ros.detection.history import if_the_disk_allows
from slap_ros.nodes.support.parameters import read_parameters
from slap_ros.storage.ownership import explain_os_error
from slap_ros.storage.workdir import Workdir

T = TypeVar("T")
log = logging.getLogger(__name__)


class ShortageError(Exception):
    """A node lacks the disk or the memory to start with. It may have them at the next try."""


def latched(depth: int = 1) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Mailbox(Generic[T]):
    """From callbacks to the worker. When it is full, the oldest item goes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._items: dict[object, T] = {}
        self._filled = threading.Condition()

    def put(self, item: T, slot: object = None) -> bool:
        """It takes the place, and the turn, of an item in the same slot. Says if one was lost."""
        with self._filled:
            count = len(self._items)
            self._items[slot or object()] = item
            if len(self._items) > self._size:
                del self._items[next(iter(self._items))]
            self._filled.notify()
            return len(self._items) == count

    def get(self, timeout: float = 0) -> T | None:
        with self._filled:
            self._filled.wait_for(lambda: self._items, timeout)
            return self._items.pop(next(iter(self._items))) if self._items else None


class Throttle:
    """True at most once in so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next = seconds, 0.0

    def __call__(self) -> bool:
        due = time.monotonic() >= self._next
        if due:
            self._next = time.monotonic() + self._seconds
        return due


class _ToRosLog(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line that logs.
        if record.levelno >= logging.ERROR:
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


class SlapNode(Node):
    def __init__(self, name: str, live: Collection[str] = ()) -> None:
        """`live` names the settings that may be changed while it runs."""
        Node.__init__(self, name, automatically_declare_parameters_from_overrides=True)
        ours = logging.getLogger("slap_ros")
        ours.handlers, ours.propagate = [_ToRosLog(self.get_logger())], False
        ours.setLevel(logging.INFO)

        self.launch = read_parameters(self, live)
        self.settings, self.options = self.launch.settings, self.launch.options
        self.workdir = Workdir(Path(str(self.options["workdir"])))
        names = [name for name in str(self.options["cameras"]).split(",") if name]
        self.cameras = [f"{name.strip()}/" for name in names] or [
            ""
        ]  # the prefixes of their topics
        self._status = 0
        self._stop = threading.Event()

    def work(self) -> None:
        """Runs on its own thread. The node ends when it returns."""
        threading.Event().wait()

    def store_settings(self) -> None:
        """For a node that has started with them."""
        with if_the_disk_allows():
            self.launch.store(self.workdir, self.get_name())

    def ros_time(self) -> float:
        return float(self.get_clock().now().nanoseconds / 1e9)

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """A timer that runs on while simulated time is paused."""
        self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def in_background(self, job: Callable[[], None]) -> None:
        """Run a job on a new thread. If it ends or fails, so does the node."""
        threading.Thread(target=self._guarded, args=[job], daemon=True).start()

    def run(self, stop: threading.Event) -> int:
        self._stop = stop
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        self.in_background(self.work)

        def spin() -> None:
            while not stop.is_set():
                executor.spin_once(timeout_sec=0.2)

        self._guarded(spin)
        return self._status

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            if not self._stop.is_set():  # afterwards, it is only the shutdown that it ran into
                message, self._status = _explain(error)
                log.error("%s", message)
        self._stop.set()


def _explain(error: Exception) -> tuple[str, int]:
    """What to say, and the status to end with."""
    if isinstance(error, ShortageError):
        return str(error), SHORTAGE
    if isinstance(error, SlapError):
        return str(error), CANNOT_START
    if isinstance(error, OSError):
        return explain_os_error(error), CANNOT_START if isinstance(error, PermissionError) else 1
    return traceback.format_exc(), 1
