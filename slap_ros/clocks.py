"""Time that can be trusted on a robot, whose wall clock may start at 1970 and then jump."""

import ctypes
import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from slap_ros.workdir import Workdir, read_state, write_state

DAY = 86_400
EARLIEST = 1.6e9  # 2020. A wall clock that shows less has not been set.
RECENT = 600  # seconds
SAVE_SECONDS = 60
_TIME_ERROR = 5  # from adjtimex(2), for a clock that is not synchronised


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def uptime() -> float:
    """Seconds since the boot, suspension included. Nothing can set this clock."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def is_synchronised() -> bool:
    """Whether the kernel says that NTP or PTP keeps the wall clock right."""
    query = ctypes.create_string_buffer(512)  # a `struct timex` with no mode set only reads
    return bool(0 <= ctypes.CDLL(None).adjtimex(query) < _TIME_ERROR)


@dataclass(frozen=True)
class Instant:
    """A point in time that can be compared with others of the same boot."""

    boot: str
    uptime: float

    @classmethod
    def now(cls) -> "Instant":
        return cls(boot_id(), uptime())

    @classmethod
    def of(cls, utc: float) -> "Instant":
        """Of a recent time on some host's wall clock. Now, if that clock cannot be right."""
        ago = time.time() - utc
        return cls(boot_id(), uptime() - (ago if 0 < ago < RECENT else 0))

    def seconds_after(self, other: "Instant | None") -> float | None:
        """None if that cannot be known."""
        return self.uptime - other.uptime if other and other.boot == self.boot else None


@dataclass(frozen=True)
class _Reading:
    seconds: float = 1.0
    at: Instant | None = None
    utc_offset: float | None = None  # UTC less `seconds`, when the wall clock was last synchronised
    offset_boot: str = ""  # the boot in which that was

    def advanced(self, now: Instant) -> "_Reading":
        passed = max(now.seconds_after(self.at) or 0, 0)
        reading = replace(self, seconds=self.seconds + passed, at=now)
        if not is_synchronised():
            return reading
        utc, seconds = time.time(), reading.seconds
        if self.utc_offset is not None and self.offset_boot != now.boot:
            seconds = max(seconds, utc - self.utc_offset)  # with the time that it was switched off
        return _Reading(seconds, now, utc - seconds, now.boot)


class FolderClock:
    """Counts the seconds that are known to have passed since a work folder was first used.

    That is the host's uptime, and the time between two boots if both had a synchronised clock.
    It may run slow, but never fast. Every process on the folder has one, and they keep in step
    through a file.
    """

    def __init__(self, workdir: Workdir) -> None:
        self._path, self._reading = workdir.clock, _Reading()

    def now(self) -> float:
        now = Instant.now()
        passed = now.seconds_after(self._reading.at)
        if passed is not None and passed < SAVE_SECONDS:
            return self._reading.seconds + passed
        readings = (self._reading, read_state(self._path, _Reading, _Reading()))
        self._reading = max(
            (one.advanced(now) for one in readings),
            key=lambda one: (one.seconds, one.utc_offset is not None),
        )
        with suppress(OSError):  # on a full disk it counts on in memory
            write_state(self._path, self._reading)
        return self._reading.seconds


def age(then: float | None, now: float) -> float:
    """Seconds between two readings of a `FolderClock`.

    Formats 1 to 3 stored UTC or no time. Those count from the upgrade, when the clock started.
    """
    return now if then is None or now + DAY < then < math.inf else now - then
