"""The work folder's own clock, by which stored frames age."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from slap_ros.core import clocks
from slap_ros.core.clocks import DAY, Instant
from slap_ros.storage.files import read_state, write_state
from slap_ros.storage.workdir import Workdir

SAVE_SECONDS = 60
MAX_GAPS = 400  # between boots, that are remembered


@dataclass(frozen=True)
class _Reading:
    seconds: float = 1.0  # of uptime, over all boots
    at: Instant | None = None
    gaps: tuple[tuple[float, int], ...] = ()  # after how many seconds it was off, and for how long
    synchronised: tuple[str, float, float] | None = None  # the latest such boot, seconds and UTC

    def advanced(self, now: Instant) -> "_Reading":
        seconds, gaps = self.seconds + max(now.seconds_after(self.at) or 0, 0), self.gaps
        if not clocks.is_synchronised():
            return replace(self, seconds=seconds, at=now)
        utc = time.time()
        boot, seconds_then, utc_then = self.synchronised or (now.boot, seconds, utc)
        # Placed as early as it can have been, so that it ages no frame that came after it.
        if boot != now.boot and (off := int(utc - utc_then - (seconds - seconds_then))) > 0:
            gaps = (*gaps, (seconds_then, off))[-MAX_GAPS:]
        return _Reading(seconds, now, gaps, (now.boot, seconds, utc))

    def off_since(self, then: float) -> int:
        return sum(length for after, length in self.gaps if after > then)


class FolderClock:
    """Counts the time that is known to have passed since a work folder was first used.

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
        readings = (read_state(self._path, _Reading, _Reading()), self._reading)
        self._reading = max(
            (one.advanced(now) for one in readings),
            key=lambda one: (round(one.seconds + one.off_since(0)), bool(one.synchronised)),
        )
        with suppress(OSError):  # on a full disk it counts on in memory
            write_state(self._path, self._reading)
        return self._reading.seconds

    def age(self, then: float | None, now: float) -> float:
        """Seconds between two of its readings.

        Formats 1 to 3 stored UTC or no time. Those count from the upgrade, when this clock began.
        """
        start = 0 if then is None or now + DAY < then < math.inf else then
        return now - start + self._reading.off_since(start)
