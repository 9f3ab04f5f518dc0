"""How far a replay has come, for `--resume`, and what it saw on the way, for the report."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from slap_ros.reporting.metrics import CURVE_POINTS
from slap_ros.sources.source import Source
from slap_ros.storage.files import read_record, write_json
from slap_ros.storage.workdir import Workdir


@dataclass
class Progress:
    positions: dict[str, int] = field(default_factory=dict)  # the last frame played, by source
    losses: list[tuple[int, float]] = field(default_factory=list)  # by step
    counts: dict[str, int] = field(default_factory=dict)  # what became of the samples

    @classmethod
    def read(cls, workdir: Workdir) -> "Progress":
        return read_record(workdir.progress, cls)

    def played(self, source: Source) -> list[range]:
        """The frames of a source that earlier calls have learnt from, 0-based."""
        return [frames for _, frames in self._plays(source)]

    def name_for(self, source: Source) -> str:
        """Its identity as it was first played, which may have been by another path."""
        return next((identity for identity, _ in self._plays(source)), source.identity)

    def _plays(self, source: Source) -> Iterator[tuple[str, range]]:
        for key, end in self.positions.items():
            parts = re.fullmatch(r"(.*) from (\d+), play \d+", key)
            if parts and source.is_known_as(parts[1]):
                yield parts[1], range(int(parts[2]), end)

    def write(self, workdir: Workdir, counts_since_read: Counter[str]) -> None:
        if len(self.losses) > CURVE_POINTS:
            del self.losses[1::2]
        counts = Counter(self.counts) + counts_since_read
        write_json(workdir.progress, asdict(self) | {"counts": counts})
