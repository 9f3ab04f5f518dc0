"""The detector's record of what served when, and why."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from slap_ros.core import clocks
from slap_ros.core.timestamps import utc
from slap_ros.storage import journal
from slap_ros.storage.detector_state import heartbeat, serving_log
from slap_ros.storage.workdir import Workdir

log = logging.getLogger(__name__)
HEARTBEAT = 10  # seconds
JUMP = 2  # seconds, from which the wall clock has been set
Entry = dict[str, Any]


@contextmanager
def if_the_disk_allows() -> Iterator[None]:
    """A full disk must not stop detection, so the record is kept only as far as it can be."""
    try:
        yield
    except OSError as error:
        log.error("Cannot keep the detector's record: %s", error)


class History:
    """`note` may be called from any thread and never waits for the disk; `flush` from one only."""

    def __init__(self, workdir: Workdir, ros_time: Callable[[], float | None]) -> None:
        self._path, self._ros_time = serving_log(workdir), ros_time
        self._alive = heartbeat(workdir)
        self._waiting: deque[Entry] = deque(maxlen=1000)  # for as long as the disk is full
        self._next_try = self._next_beat = 0.0
        self._reading, self._offset = threading.Lock(), time.time() - clocks.uptime()
        # However the last run ended, it is known to have lasted until its last heartbeat.
        if self._alive.exists():
            self._waiting.append({"time": utc(self._alive.stat().st_mtime), "event": "stopped"})

    def note(self, event: str, **facts: Any) -> None:
        self._waiting.append(
            {"time": utc(self._now()), "ros_time": self._ros_time(), "event": event, **facts}
        )

    def flush(self) -> None:
        wall = self._now()
        if (now := time.monotonic()) < self._next_try:
            return
        self._next_try = now + HEARTBEAT
        with if_the_disk_allows():
            if self._waiting or now > self._next_beat:
                while self._waiting:
                    journal.append(self._path, self._waiting[0])
                    self._waiting.popleft()
                self._alive.touch()
                os.utime(self._alive, (wall, wall))
                self._next_beat = now + HEARTBEAT
            self._next_try = 0

    def _now(self) -> float:
        """The wall clock. If it has jumped, that goes on record first."""
        with self._reading:
            before, wall, after = clocks.uptime(), time.time(), clocks.uptime()
            if not before - JUMP < wall - self._offset < after + JUMP:
                was = utc(after + self._offset)
                log.warning("The clock was set from %s to %s.", was, utc(wall))
                self._waiting.append({"time": utc(wall), "event": "clock_set", "was": was})
                self._offset = wall - after
            return wall
