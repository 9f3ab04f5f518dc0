"""The condition monitor's unlabelled pairs, as embeddings, in a file of fixed size."""

import logging
from pathlib import Path

import numpy as np

from slap_ros.core.messages import Times
from slap_ros.storage.files import open_atomically
from slap_ros.storage.retention import Predicate

log = logging.getLogger(__name__)
ALIKE = 0.995  # cosine from which a pair is nothing new


def _record(views: int, features: int) -> np.dtype:
    """`stored` is 0 in an unused row, and `captured` is negated in a pair from a recording."""
    times = [(name, "<f8") for name in ("stamp", "captured", "stored")]
    return np.dtype([*times, ("label", "<u2"), ("embeddings", "<f2", (views, features))])


def _open(path: Path) -> np.ndarray | None:
    try:
        return np.lib.format.open_memmap(path)
    except FileNotFoundError:
        return None
    except (ValueError, EOFError):
        log.warning("Dropping %s: it is damaged.", path)
        path.unlink()
        return None


def _erase(rows: np.ndarray, predicate: Predicate) -> int:
    times = enumerate(rows[["stamp", "captured", "stored"]].tolist())
    gone = [
        index
        for index, (stamp, captured, stored) in times
        if stored and predicate(Times(stamp, abs(captured), stored=stored, replayed=captured < 0))
    ]
    rows[gone] = np.zeros(1, rows.dtype)
    if gone and isinstance(rows, np.memmap):
        rows.flush()
    return len(gone)


def erase_stored_pairs(folder: Path, predicate: Predicate) -> int:
    """Of every model and number of cameras that the folder has seen."""
    files = map(_open, list(folder.glob(f"pairs-{'?' * 12}-[12].npy")))
    return sum(_erase(rows, predicate) for rows in files if rows is not None)


class PairMemory:
    def __init__(self, path: Path, shape: tuple[int, int], size: int, in_memory: bool) -> None:
        self._folder, self._rows = path.parent, np.zeros(size, _record(*shape))
        old = _open(path)
        if old is not None and old.dtype == self._rows.dtype:
            newest = np.argsort(-old["stored"], kind="stable")[:size]
            self._rows[: len(newest)] = old[newest]
        if not in_memory:
            if old is None or (old.dtype, old.shape) != (self._rows.dtype, self._rows.shape):
                with open_atomically(path) as file:
                    np.save(file, self._rows)
            self._rows = np.lib.format.open_memmap(path)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._rows["stored"]))

    @property
    def embeddings(self) -> np.ndarray:
        """A copy, by view and then pair."""
        return np.array(self._rows["embeddings"][self._rows["stored"] > 0]).swapaxes(0, 1)

    def add(self, embeddings: np.ndarray, label: int, times: Times) -> bool:
        """Says if it was new. When there is no room, the commonest condition's oldest pair goes."""
        rows = self._rows
        old, new = rows["embeddings"].astype(np.float32), embeddings.astype(np.float32)
        lengths = np.sqrt(np.einsum("nvf,nvf->nv", old, old)) * np.linalg.norm(new, axis=1)
        if (np.einsum("nvf,vf->nv", old, new) > ALIKE * lengths).all(1).any():
            return False
        spare = rows["label"] == np.bincount(rows["label"]).argmax()
        row = np.where(spare | (rows["stored"] == 0), rows["stored"], np.inf).argmin()
        captured = (times.captured or 0) * (-1 if times.replayed else 1)
        rows[row] = times.stamp, captured, times.stored, label, embeddings
        return True

    def erase(self, predicate: Predicate) -> int:
        return _erase(self._rows, predicate) + erase_stored_pairs(self._folder, predicate)
