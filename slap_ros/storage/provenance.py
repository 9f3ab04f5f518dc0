"""The ranges of time that a student has been trained on."""

from dataclasses import dataclass
from typing import Any

from slap_ros.core.messages import Origin
from slap_ros.core.timestamps import utc

GAP = 120  # seconds without a frame, from which a new range begins
MAX_RANGES = 32  # beyond that, the closest two of one camera become one


@dataclass
class TimeRange:
    camera: str
    captured: list[float]  # from and to, in UTC
    stamps: list[float]  # the same in the camera's own time

    def absorb(self, other: "TimeRange") -> None:
        for ours, theirs in ((self.captured, other.captured), (self.stamps, other.stamps)):
            ours[:] = min(ours[0], theirs[0]), max(ours[1], theirs[1])

    def gap(self, other: "TimeRange") -> float:
        if other.camera != self.camera:
            return float("inf")
        return max(self.captured[0] - other.captured[1], other.captured[0] - self.captured[1])

    def for_record(self) -> dict[str, Any]:
        return {"camera": self.camera, "utc": [*map(utc, self.captured)], "ros": self.stamps}


def note(ranges: list[TimeRange], origin: Origin) -> None:
    new = TimeRange(origin.camera, [origin.captured] * 2, [origin.stamp] * 2)
    for near in [one for one in ranges if one.gap(new) < GAP]:
        new.absorb(near)
        ranges.remove(near)
    ranges.append(new)
    ranges.sort(key=lambda one: one.captured)
    if len(ranges) > MAX_RANGES:
        pairs = [(a, b) for i, a in enumerate(ranges) for b in ranges[:i]]
        first, second = min(pairs, key=lambda pair: pair[0].gap(pair[1]))
        if first.camera != second.camera:
            first.camera = "several cameras"
        first.absorb(second)
        ranges.remove(second)
