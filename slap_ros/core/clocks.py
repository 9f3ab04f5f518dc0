"""Time that can be trusted on a robot, whose wall clock may start at 1970 and then jump."""

import ctypes
import time
from dataclasses import dataclass
from pathlib import Path

DAY = 86_400
EARLIEST = 1.6e9  # 2020. A wall clock that shows less has not been set.
RECENT = 600  # seconds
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
