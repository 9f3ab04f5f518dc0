"""What all nodes share: settings from parameters, logging, and one worker beside the executor.

Callbacks only hand messages over. The worker does all that is slow, so a node always answers.
"""

import logging
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from slap_ros import SlapError
from slap_ros.config import allowed_range, fields, load_settings
from slap_ros.launching import ARGUMENTS, CANNOT_START
from slap_ros.nodes.main import NODE_PARAMETERS
from slap_ros.workdir import Workdir

T = TypeVar("T")
log = logging.getLogger(__name__)


def latched(depth: int = 1) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Mailbox(Generic[T]):
    """From callbacks to the worker. When it is full, the oldest item goes."""

    def __init__(self, size: int) -> None:
        self._items: deque[T] = deque(maxlen=size)
        self._filled = threading.Condition()

    def put(self, item: T) -> None:
        with self._filled:
            self._items.append(item)
            self._filled.notify()

    def get(self, timeout: float = 0) -> T | None:
        with self._filled:
            self._filled.wait_for(lambda: self._items, timeout)
            return self._items.popleft() if self._items else None


class Every:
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
    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        ours = logging.getLogger("slap_ros")
        ours.handlers, ours.propagate = [_ToRosLog(self.get_logger())], False
        ours.setLevel(logging.INFO)

        given = {key: one.value for key, one in self.get_parameters_by_prefix("").items()}
        given.pop("start_type_description_service", None)  # rclpy's own
        self.place = {key: given.pop(key) for key in NODE_PARAMETERS & given.keys()}
        config = self.place.get("config")
        self.settings = load_settings(Path(config) if config else None, given)
        self.workdir = Workdir(Path(str(self.place.get("workdir") or ARGUMENTS["workdir"].default)))
        self._show_settings(given)
        self._status = 0
        self._stop = threading.Event()

    def work(self) -> None:
        """Runs on its own thread. The node ends when it returns."""
        threading.Event().wait()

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
                explained = isinstance(error, SlapError | OSError)
                log.error("%s", error if explained else traceback.format_exc())
                self._status = CANNOT_START if isinstance(error, SlapError) else 1
        self._stop.set()

    def _show_settings(self, given: dict[str, Any]) -> None:
        """Declare every setting, with the value in force, for `ros2 param` to show."""
        values = self.settings.flat()
        for key, field in fields():
            if key in given:
                self.undeclare_parameter(key)
            descriptor = ParameterDescriptor(
                description=field.description,
                additional_constraints=allowed_range(field),
                read_only=True,
                dynamic_typing=True,
            )
            self.declare_parameter(key, values[key], descriptor, ignore_override=True)
