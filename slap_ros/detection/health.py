"""How the detector is doing, in the terms of ROS's diagnostics."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from slap_ros.core.settings.sections import BudgetSettings
from slap_ros.detection.serving import ModelServer
from slap_ros.storage.budgets import free_megabytes

WINDOW = 5.0  # seconds that rates and latencies are taken over
SILENCE = 2.0  # seconds without a frame, or three of a slower camera's periods
BAD_LOSS = 0.2  # of the frames, in transport
BAD_RUN = 3  # frames in a row that are blank, or do not decode


@dataclass(frozen=True)
class Status:
    level: Literal["OK", "WARN", "ERROR"]
    message: str
    values: dict[str, object] = field(default_factory=dict)


class CameraHealth:
    """Times are those of a steady clock."""

    def __init__(self) -> None:
        self.received = self._processed = self._undecodable = self.dropped = 0
        self._arrivals: deque[float] = deque(maxlen=1000)
        self._done: deque[tuple[float, float]] = deque(maxlen=1000)  # when, and how long it took
        self._lost = 0
        self._losses: deque[tuple[float, int]] = deque(maxlen=1000)  # when, and how many
        self._idle_until = -np.inf
        self._fault, self._faults = "", 0

    def arrived(self, now: float) -> None:
        self.received += 1
        self._arrivals.append(now)

    def lost(self, now: float, count: int) -> None:
        """Frames that were published and did not arrive."""
        self._lost += count
        self._losses.append((now, count))

    def processed(self, arrival: float, now: float, blank: bool) -> None:
        self._processed += 1
        self._done.append((now, now - arrival))
        self._note("The camera is covered, or shows nothing." if blank else "")

    def undecodable(self, cause: str) -> int:
        self._undecodable += 1
        self._note(f"Its frames do not decode. {cause}")
        return self._undecodable

    def status(self, now: float, idle: str = "", time_is_paused: bool = False) -> Status:
        """`idle` says why no frames are wanted, if none are."""
        arrivals, done = list(self._arrivals), list(self._done)
        latencies = [1000 * latency for at, latency in done if at > now - WINDOW]
        values: dict[str, object] = {
            "camera rate (Hz)": _rate(arrivals, now),
            "detection rate (Hz)": _rate([at for at, _ in done], now),
            "latency (ms)": round(float(np.median(latencies)), 1) if latencies else "",
            "highest latency (ms)": round(max(latencies), 1) if latencies else "",
            "frames received": self.received,
            "frames processed": self._processed,
            "frames dropped": self.dropped + self._lost,
            "frames lost in transport": self._lost,
            "frames undecodable": self._undecodable,
        }
        if idle or self._idle_until == -np.inf:
            self._idle_until = now
        if idle:
            return Status("WARN", idle, values)
        period = float(np.median(np.diff(arrivals[-10:]))) if len(arrivals) > 2 else 0
        silent = now - max([*arrivals[-1:], self._idle_until])
        is_silent = silent > max(SILENCE, 3 * period)
        lost = sum(count for at, count in list(self._losses) if at > now - WINDOW)
        sent = lost + sum(at > now - WINDOW for at in arrivals)
        if lost >= max(BAD_RUN, BAD_LOSS * sent):
            message = (
                f"{lost} of the camera's last {sent} frames were lost in transport. Make it "
                "publish reliably or compressed, or start it with config/fastdds.xml."
            )
            return Status("ERROR" if is_silent else "WARN", message, values)
        if is_silent:
            if time_is_paused:
                return Status("WARN", "Simulated time is paused.", values)
            return Status("ERROR", f"The camera has been silent for {silent:.0f} s.", values)
        if self._faults >= BAD_RUN:
            return Status("ERROR", self._fault, values)
        return Status("OK", "Detecting." if arrivals else "Waiting for the first frame.", values)

    def _note(self, fault: str) -> None:
        self._fault, self._faults = fault, self._faults + 1 if fault else 0


def _rate(times: list[float], now: float) -> float:
    span = min(WINDOW, now - times[0]) if times else 0
    return round(sum(at > now - span for at in times) / span, 1) if span else 0.0


def model_status(server: ModelServer | None) -> Status:
    if server is None:
        return Status("WARN", "Loading.")
    manifest, pinned = server.current.manifest, server.state.pinned
    values: dict[str, object] = {
        "version": manifest.version,
        "model": manifest.spec,
        "promotion": server.settings.promote,
        "pinned": "" if pinned is None else pinned,
        "threshold": server.settings.threshold,
    }
    if pinned not in (None, manifest.version):
        return Status("ERROR", f"Version {pinned} is pinned, but cannot serve.", values)
    if server.trouble and pinned is None:
        return Status("WARN", server.trouble, values)
    return Status("OK", f"Version {manifest.version} serves.", values)


def disk_status(folder: Path, budget: BudgetSettings) -> Status:
    free = free_megabytes(folder) if folder.exists() else 0
    values: dict[str, object] = {"work folder": str(folder), "free (MB)": round(free)}
    if free < budget.free_megabytes:
        return Status("WARN", "The disk is nearly full, so learning here is paused.", values)
    return Status("OK", f"{free / 1000:.1f} GB free.", values)
