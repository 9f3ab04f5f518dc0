"""How far a replay has come, for `--resume`, and what it saw on the way, for the report."""

import re
from collections import Counter
from dataclasses import asdict, dataclass, field

from slap_ros.sources.source import Source
from slap_ros.workdir import Workdir, read_json, write_json

CURVE_POINTS = 2000  # beyond that, every other point is dropped


@dataclass
class Progress:
    positions: dict[str, int] = field(default_factory=dict)  # the last frame played, by source
    losses: list[tuple[int, float]] = field(default_factory=list)  # by step
    counts: dict[str, int] = field(default_factory=dict)  # what became of the samples

    @classmethod
    def read(cls, workdir: Workdir) -> "Progress":
        return cls(**read_json(workdir.root / "replay.json", {}))

    def played(self, source: Source) -> list[range]:
        """The frames of a source that earlier calls have learnt from, 0-based."""
        places = (
            (re.fullmatch(r"(.*) from (\d+), play \d+", key), end)
            for key, end in self.positions.items()
        )
        return [range(int(m[2]), end) for m, end in places if m and m[1] == source.identity]

    def write(self, workdir: Workdir, counts_since_read: Counter[str]) -> None:
        if len(self.losses) > CURVE_POINTS:
            del self.losses[1::2]
        counts = Counter(self.counts) + counts_since_read
        write_json(workdir.root / "replay.json", asdict(self) | {"counts": counts})
