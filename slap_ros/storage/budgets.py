"""What learning may take from the robot: disk, writes, battery, and the processor's time."""

import math
import shutil
from contextlib import suppress
from pathlib import Path

from slap_ros.core.clocks import DAY
from slap_ros.core.settings.sections import BudgetSettings
from slap_ros.storage.files import read_state, write_state
from slap_ros.storage.folder_clock import FolderClock
from slap_ros.storage.workdir import Workdir

BLOCK = 4096  # the least that a write costs
RECOVERY = 0.05  # of a battery's charge, above the limit, before learning goes on
SLACK = 0.1  # seconds of work that may be done ahead of its share


def free_megabytes(folder: Path) -> float:
    return shutil.disk_usage(folder).free / 1e6


class WriteQuota:
    """A stage's share of a day's writes. The count survives a restart."""

    def __init__(self, workdir: Workdir, stage: Path, budget: BudgetSettings, share: float) -> None:
        self._stage, self._budget, self._clock = stage, budget, FolderClock(workdir)
        self._limit = budget.gigabytes_per_day * 1e9 * share
        fresh = self._clock.now(), 0
        self._since, self._spent = read_state(stage / "written.json", tuple[float, int], fresh)
        self._saved = self._spent

    def spend(self, size: int, files: int = 1) -> None:
        self._spent = self._today() + size + files * BLOCK
        if abs(self._spent - self._saved) > self._limit / 1000:
            with suppress(OSError):
                write_state(self._stage / "written.json", (self._since, self._spent))
            self._saved = self._spent

    def shortage(self, needed: int = 0) -> str:
        """Why `needed` more bytes may not be written, or "" if they may."""
        free, reserve = free_megabytes(self._stage), self._budget.free_megabytes
        if free - needed / 1e6 < reserve:
            return f"the disk is nearly full: {free:.0f} MB are free, and {reserve} are to be left"
        if self._today() + needed >= self._limit:
            return "the day's share of 'budget.gigabytes_per_day' has been written"
        return ""

    def _today(self) -> int:
        if self._clock.age(self._since, now := self._clock.now()) >= DAY:
            self._since, self._spent = now, 0
        return self._spent


def battery_is_low(charge: float, charging: bool, was_low: bool, least: float) -> bool:
    """A charge is a share, but some drivers give per cent, and some give none."""
    if charging or math.isnan(charge):
        return False
    return (charge / 100 if charge > 1.5 else charge) < least + RECOVERY * was_low


class Pacer:
    """Keeps work to a share of the time on average, so that one slow turn delays no other."""

    def __init__(self, share: float) -> None:
        self._share, self._free_at = share, -math.inf

    def rest(self, start: float, end: float) -> float:
        """How long to rest after working from `start` to `end`."""
        self._free_at = max(self._free_at, start) + (end - start) / self._share
        return max(0.0, self._free_at - end - SLACK * (1 / self._share - 1))
