"""Thumbnails of the latest views, by which the pseudo-labeler knows a view again."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from slap_ros.core.messages import Times
from slap_ros.storage.files import read_state, write_atomically, write_state
from slap_ros.storage.retention import Predicate

CELLS = (32, 24)
MAX_THUMBNAILS = 8192  # views
_RECORD = np.dtype(
    [
        ("order", "<u8"),  # 0: unused
        ("cells", "i1", CELLS[0] * CELLS[1]),
        ("split", "u1"),
        ("block", "<u4"),
        ("labelled_at", "<f4"),  # the brightness at which it was labelled; 0: never
    ]
)


class ThumbnailStore:
    """Thumbnails of the latest views. A file of fixed size: it is bounded, and outlasts a run.

    They have no times of their own: the oldest one's age is counted for all.
    """

    def __init__(self, folder: Path, in_memory: bool = False) -> None:
        self._path, self._since = folder / "views", folder / "views.json"
        size = MAX_THUMBNAILS * _RECORD.itemsize
        if in_memory:
            self._path.unlink(missing_ok=True)
        elif not self._path.exists() or self._path.stat().st_size != size:
            write_atomically(self._path, bytes(size))
        self.views = (
            np.zeros(MAX_THUMBNAILS, _RECORD) if in_memory else np.memmap(self._path, _RECORD)
        )
        # Formats 2 and 3 stored a bare time.
        known = read_state(self._since, Times | float | None, None)  # type: ignore[arg-type]
        self._times: Times | None = known if isinstance(known, Times) else None
        if not self._times and self.views["order"].any():
            self._times = Times()

    def note(self, times: Times) -> None:
        """A view of these times is about to be remembered."""
        oldest = self._times or times
        self._keep(Times(stored=oldest.stored, replayed=oldest.replayed and times.replayed))

    def erase(self, predicate: Predicate) -> int:
        if not (self._times and predicate(self._times)):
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
