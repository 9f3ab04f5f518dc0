"""A bounded store of labelled frames on disk, for training and held-out frames alike."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from slap_ros.messages import LabelledFrame, Labels
from slap_ros.sources.decode import DecodeError, read_image
from slap_ros.workdir import Workdir, write_atomically

log = logging.getLogger(__name__)
_LABELS = TypeAdapter(Labels)


def read_labels(folder: Path) -> dict[Path, Labels]:
    """The frames in a store, oldest first, by image file. Safe while its owner writes."""
    found = {}
    for path in sorted(folder.glob("*.json")):
        try:
            found[path.with_suffix(".jpg")] = _LABELS.validate_json(path.read_bytes())
        except FileNotFoundError:
            continue
        except ValidationError:
            log.warning("Skipping %s: it is damaged.", path)
    return {image: labels for image, labels in found.items() if image.exists()}


def stored_frames(workdir: Workdir) -> dict[Path, Labels]:
    return read_labels(workdir.training_frames) | read_labels(workdir.held_out_frames)


class FrameStore:
    """`victim` names the key to drop when the store is over a limit."""

    def __init__(
        self,
        folder: Path,
        max_frames: int,
        max_megabytes: float,
        victim: Callable[[dict[str, Labels]], str] = lambda labels: next(iter(labels)),
    ) -> None:
        self._folder, self._victim = folder, victim
        self._max_frames, self._max_bytes = max_frames, max_megabytes * 1e6
        folder.mkdir(exist_ok=True)
        stored = read_labels(folder)
        self.labels = {labels.id.key: labels for labels in stored.values()}  # oldest first
        self._paths = {labels.id.key: path for path, labels in stored.items()}
        self._sizes = {key: path.stat().st_size for key, path in self._paths.items()}
        self._added = max((int(path.name.partition("-")[0]) for path in stored), default=0)
        for path in folder.iterdir():
            if path.with_suffix(".jpg") not in stored:  # half of a pair, left by a crash
                path.unlink()
        self._evict()

    def add(self, frame: LabelledFrame) -> bool:
        """Store a frame, or revise its labels. Says whether it was new."""
        key = frame.labels.id.key
        new = key not in self.labels
        self._added += new
        path = self._paths.get(key, self._folder / f"{self._added:010d}-{key}.jpg")
        if new:
            write_atomically(path, frame.jpeg)
        write_atomically(path.with_suffix(".json"), _LABELS.dump_json(frame.labels))
        self.labels[key], self._paths[key], self._sizes[key] = frame.labels, path, len(frame.jpeg)
        self._evict()
        return new

    def image(self, key: str) -> np.ndarray | None:
        """The frame's pixels. A frame that has been damaged is dropped."""
        try:
            return read_image(self._paths[key]) if key in self._paths else None
        except DecodeError as error:
            log.warning("Dropping a stored frame. %s", error)
            self._remove(key)
            return None

    def _evict(self) -> None:
        while len(self.labels) > self._max_frames or sum(self._sizes.values()) > self._max_bytes:
            self._remove(self._victim(self.labels))

    def _remove(self, key: str) -> None:
        path = self._paths.pop(key)
        del self.labels[key], self._sizes[key]
        path.with_suffix(".json").unlink(missing_ok=True)
        path.unlink(missing_ok=True)
