"""Which frames train and which are held out: by blocks of time, and by what was seen before."""

import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from slap_ros.forgetting import Doomed
from slap_ros.messages import Sample, Split, Times
from slap_ros.workdir import read_state, write_atomically, write_state

CELLS = (32, 24)
REMEMBERED = 8192  # views
HELD_OUT_SHARE = 0.2  # of a period
JITTER = 1.05  # keeps a camera at a round rate off the edge between two lengths of period
_SPLITS: tuple[Split | None, ...] = (None, "train", "held_out")
_RECORD = np.dtype(
    [
        ("order", "<u8"),  # 0: unused
        ("cells", "i1", CELLS[0] * CELLS[1]),
        ("split", "u1"),
        ("block", "<u4"),
        ("labelled_at", "<f4"),  # the brightness at which it was labelled; 0: never
    ]
)


@dataclass(frozen=True)
class Look:
    """A view in a few hundred cells, the same in any light."""

    cells: np.ndarray
    brightness: float

    @classmethod
    def of(cls, grey: np.ndarray) -> "Look":
        small = cv2.resize(grey.astype(np.float32), CELLS, interpolation=cv2.INTER_AREA).ravel()
        contrast = (small - small.mean()) / max(float(small.std()), 4.0)
        return cls((contrast * 24).round().clip(-127, 127).astype(np.int8), float(small.mean()) + 1)

    def changes(self, others: np.ndarray) -> np.ndarray:
        """How many cells clearly differ, for each row of `others`."""
        differences = cv2.absdiff(others, np.tile(self.cells, (len(others), 1)))
        return np.asarray((differences > 6).sum(1))


@dataclass(frozen=True)
class Place:
    split: Split | None  # None: in a gap
    block: str
    view: int  # its row in the memory


class ViewMemory:
    """Thumbnails of the latest views. A file of fixed size: it is bounded, and outlasts a run.

    They have no times of their own: the oldest one's age is counted for all.
    """

    def __init__(self, folder: Path, in_memory: bool = False) -> None:
        self._path, self._since = folder / "views", folder / "views.json"
        size = REMEMBERED * _RECORD.itemsize
        if in_memory:
            self._path.unlink(missing_ok=True)
        elif not self._path.exists() or self._path.stat().st_size != size:
            write_atomically(self._path, bytes(size))
        self.views = np.zeros(REMEMBERED, _RECORD) if in_memory else np.memmap(self._path, _RECORD)
        # Formats 2 and 3 stored a bare time.
        known = read_state(self._since, Times | float | None, None)  # type: ignore[arg-type]
        self._times: Times | None = known if isinstance(known, Times) else None
        if not self._times and self.views["order"].any():
            self._times = Times()

    def note(self, times: Times) -> None:
        """A view of these times is about to be remembered."""
        oldest = self._times or times
        self._keep(Times(stored=oldest.stored, replayed=oldest.replayed and times.replayed))

    def erase(self, doomed: Doomed) -> int:
        if not (self._times and doomed(self._times)):
            return 0
        count = int(np.count_nonzero(self.views["order"]))
        self.views.fill(0)
        if isinstance(self.views, np.memmap):
            self.views.flush()
        self._keep(None)
        return count

    def _keep(self, times: Times | None) -> None:
        if times != self._times:
            self._times = times
            with suppress(OSError):  # then they are only erased too early
                write_state(self._since, times)


class Splitter:
    def __init__(self, memory: ViewMemory, block_seconds: float) -> None:
        self._views, self._block_seconds = memory.views, block_seconds

    def place(self, sample: Sample, look: Look, interval: float = 0) -> Place:
        """`interval` is the usual time between this camera's samples."""
        length = self._block_seconds
        while HELD_OUT_SHARE * length * JITTER < interval:
            length *= 2  # or the samples could step over every held-out block
        order = self._views["order"]
        used = int(np.count_nonzero(order))
        changes = look.changes(self._views["cells"][:used]) if used else np.array([np.inf])
        if changes.min() <= 1:
            row = int(changes.argmin())  # seen before: it keeps its first split
        else:
            row = int(order.argmin())
            period, phase = divmod(round(sample.time / length, 6), 1)
            split = (
                "train"
                if phase < 0.599
                else "held_out"
                if 0 <= phase - 0.699 < HELD_OUT_SHARE
                else None
            )
            block = zlib.crc32(repr((sample.id.stream, period * length)).encode())
            self._views[row] = (0, look.cells, _SPLITS.index(split), block, 0)
        order[row] = order.max() + 1
        view = self._views[row]
        return Place(_SPLITS[view["split"]], f"{view['block']:08x}", row)

    def is_labelled(self, place: Place, look: Look) -> bool:
        """Whether this view has been labelled in much the same light."""
        return bool(2 / 3 < self._views["labelled_at"][place.view] / look.brightness < 3 / 2)

    def mark_labelled(self, place: Place, look: Look) -> None:
        self._views["labelled_at"][place.view] = look.brightness
