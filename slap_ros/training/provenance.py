"""The stretches of time that a student has been trained on."""

from dataclasses import dataclass
from typing import Any

from slap_ros.messages import Origin
from slap_ros.moments import utc

GAP = 120  # seconds without a frame, from which a new stretch begins
STRETCHES = 32  # beyond that, the closest two of one camera become one


@dataclass
class Stretch:
    camera: str
    captured: list[float]  # from and to, in UTC
    stamps: list[float]  # the same in the camera's own time

    def absorb(self, other: "Stretch") -> None:
        for ours, theirs in ((self.captured, other.captured), (self.stamps, other.stamps)):
            ours[:] = min(ours[0], theirs[0]), max(ours[1], theirs[1])

    def gap(self, other: "Stretch") -> float:
        if other.camera != self.camera:
            return float("inf")
        return max(self.captured[0] - other.captured[1], other.captured[0] - self.captured[1])

    def for_record(self) -> dict[str, Any]:
        return {"camera": self.camera, "utc": [*map(utc, self.captured)], "ros": self.stamps}


def note(stretches: list[Stretch], origin: Origin) -> None:
    new = Stretch(origin.camera, [origin.captured] * 2, [origin.stamp] * 2)
    for near in [one for one in stretches if one.gap(new) < GAP]:
        new.absorb(near)
        stretches.remove(near)
    stretches.append(new)
    stretches.sort(key=lambda one: one.captured)
    if len(stretches) > STRETCHES:
        pairs = [(a, b) for i, a in enumerate(stretches) for b in stretches[:i]]
        first, second = min(pairs, key=lambda pair: pair[0].gap(pair[1]))
        if first.camera != second.camera:
            first.camera = "several cameras"
        first.absorb(second)
        stretches.remove(second)
