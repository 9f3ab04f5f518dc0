"""Which frames train and which are held out: by blocks of time, and by what was seen before."""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from slap_ros.core.messages import Sample, Split
from slap_ros.storage.thumbnails import CELLS, ThumbnailStore

HELD_OUT_SHARE = 0.2  # of a period
JITTER = 1.05  # keeps a camera at a round rate off the edge between two lengths of period
_SPLITS: tuple[Split | None, ...] = (None, "train", "held_out")


@dataclass(frozen=True)
class Signature:
    """A thumbnail of a view, normalised so that it is the same in any light."""

    cells: np.ndarray
    brightness: float

    @classmethod
    def of(cls, grey: np.ndarray) -> "Signature":
        small = cv2.resize(grey.astype(np.float32), CELLS, interpolation=cv2.INTER_AREA).ravel()
        contrast = (small - small.mean()) / max(float(small.std()), 4.0)
        return cls((contrast * 24).round().clip(-127, 127).astype(np.int8), float(small.mean()) + 1)

    def changes(self, others: np.ndarray) -> np.ndarray:
        """How many cells clearly differ, for each row of `others`."""
        differences = cv2.absdiff(others, np.tile(self.cells, (len(others), 1)))
        return np.asarray((differences > 6).sum(1))


@dataclass(frozen=True)
class SplitAssignment:
    split: Split | None  # None: in a gap
    block: str
    view: int  # its row in the memory


class Splitter:
    def __init__(self, memory: ThumbnailStore, block_seconds: float) -> None:
        self._views, self._block_seconds = memory.views, block_seconds

    def assign(self, sample: Sample, signature: Signature, interval: float = 0) -> SplitAssignment:
        """`interval` is the usual time between this camera's samples."""
        length = self._block_seconds
        while HELD_OUT_SHARE * length * JITTER < interval:
            length *= 2  # or the samples could step over every held-out block
        order = self._views["order"]
        used = int(np.count_nonzero(order))
        changes = signature.changes(self._views["cells"][:used]) if used else np.array([np.inf])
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
            self._views[row] = (0, signature.cells, _SPLITS.index(split), block, 0)
        order[row] = order.max() + 1
        view = self._views[row]
        return SplitAssignment(_SPLITS[view["split"]], f"{view['block']:08x}", row)

    def is_labelled(self, assignment: SplitAssignment, signature: Signature) -> bool:
        """Whether this view has been labelled in much the same light."""
        return bool(
            2 / 3 < self._views["labelled_at"][assignment.view] / signature.brightness < 3 / 2
        )

    def mark_labelled(self, assignment: SplitAssignment, signature: Signature) -> None:
        self._views["labelled_at"][assignment.view] = signature.brightness
