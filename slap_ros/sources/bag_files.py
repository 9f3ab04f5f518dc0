"""One file of a bag: its topics and its raw messages. A file that was cut off, as by a power cut,
lacks its index, and is walked from the front as far as it goes."""

import logging
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from slap_ros import SlapError

log = logging.getLogger(__name__)
PACKED = ".zstd"


@dataclass(frozen=True)
class Channel:
    topic: str
    kind: str  # as in sensor_msgs/msg/Image
    is_ros1: bool = False
    definition: str = ""  # of its type, as in a .msg file, if the bag holds that


class Record(NamedTuple):
    channel: Channel
    recorded: int  # in nanoseconds
    raw: bytes


class BagFile(ABC):
    """`counts` are the messages by channel."""

    damage: tuple[type[Exception], ...]  # what its reader raises

    def __init__(self, path: Path) -> None:
        self.path, self._has_index = path, True
        self._kept: Any = None
        with self._unpacked() as plain:
            self._plain = plain
            try:
                self.counts = self._count()
            except self.damage as error:
                self._has_index, self._kept = False, None
                self.counts = self._salvage(error)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        try:
            with self._opened() as reader:
                found = self._read(reader, topics) if self._has_index else self._walk(reader)
                yield from (record for record in found if record.channel.topic in topics)
        except self.damage as error:
            if self._has_index:
                log.warning("The bag %s is damaged, and read only this far: %s", self.path, error)

    @abstractmethod
    def _open(self, path: Path, has_index: bool) -> Any:
        """A reader, which has `close`."""

    @abstractmethod
    def _listed(self, reader: Any) -> Counter[Channel]: ...

    @abstractmethod
    def _read(self, reader: Any, topics: Collection[str]) -> Iterator[Record]: ...

    @abstractmethod
    def _walk(self, reader: Any) -> Iterator[Record]:
        """Without the index. It raises where the damage begins."""

    def _count(self) -> Counter[Channel]:
        with self._opened() as reader:
            return self._listed(reader)

    def _salvage(self, fault: Exception) -> Counter[Channel]:
        counts: Counter[Channel] = Counter()
        with suppress(*self.damage), self._opened() as reader:
            for record in self._walk(reader):
                counts[record.channel] += 1
        if not counts:
            cause = str(fault) or "it holds no whole message"
            raise SlapError(f"Cannot read the bag {self.path}: {cause}") from fault
        log.warning(
            "The bag %s is truncated. Its first %d messages can be read.", self.path, counts.total()
        )
        return counts

    def _opened(self) -> AbstractContextManager[Any]:
        if self._plain == self.path:
            return closing(self._open(self.path, self._has_index))
        # An unpacked copy lives on through its open reader alone, so no crash leaves it behind.
        self._kept = self._kept or self._open(self._plain, self._has_index)
        return nullcontext(self._kept)

    @contextmanager
    def _unpacked(self) -> Iterator[Path]:
        if self.path.suffix != PACKED:
            yield self.path
            return
        with tempfile.NamedTemporaryFile(suffix=Path(self.path.stem).suffix) as copy:
            with self.path.open("rb") as packed, suppress(zstandard.ZstdError):
                unpacking = zstandard.ZstdDecompressor().stream_reader
                shutil.copyfileobj(unpacking(packed, read_across_frames=True), copy)
            copy.flush()
            yield Path(copy.name)
