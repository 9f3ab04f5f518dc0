"""A bounded store of labelled frames, for training and held-out frames alike."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from slap_ros.core.decoding import DecodeError, decode_bytes, read_image
from slap_ros.core.messages import REPLAY, LabelledFrame, Labels
from slap_ros.storage.annotations import AnswerStore
from slap_ros.storage.files import write_atomically
from slap_ros.storage.retention import Predicate, record_deletion
from slap_ros.storage.workdir import Workdir

log = logging.getLogger(__name__)
_LABELS = TypeAdapter(Labels)
_OURS = re.compile(r"\d{10}-[0-9a-f]{20}\.(jpg|json)")


def _entries(folder: Path) -> dict[str, os.DirEntry[str]]:
    """The store's own files. Any others, such as a file manager's, are left alone."""
    found = os.scandir(folder) if folder.exists() else ()
    return {one.name: one for one in found if _OURS.fullmatch(one.name) and one.is_file()}


class LabelReader:
    """Reads a store again and again, and parses only what has changed. Safe while it is written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[tuple[str, int, int], tuple[Path, Labels] | None] = {}

    def read(self) -> dict[Path, Labels]:
        """Oldest first, by image file."""
        entries = _entries(self._folder)
        known, self._known = self._known, {}
        for name in sorted(entries):
            if name.endswith(".json") and (image := f"{name[:-5]}.jpg") in entries:
                with suppress(FileNotFoundError):
                    state = name, entries[name].inode(), entries[name].stat().st_mtime_ns
                    self._known[state] = (
                        known[state] if state in known else self._parse(name, image)
                    )
        return dict(filter(None, self._known.values()))

    def _parse(self, name: str, image: str) -> tuple[Path, Labels] | None:
        try:
            labels = _LABELS.validate_json((self._folder / name).read_bytes())
        except ValidationError:
            log.warning("Skipping %s: it is damaged.", self._folder / name)
            return None
        # Formats 1 to 3 did not store this.
        times = replace(labels.times, replayed=labels.id.robot == REPLAY)
        return self._folder / image, replace(labels, times=times)


def read_labels(folder: Path) -> dict[Path, Labels]:
    return LabelReader(folder).read()


def stored_frames(workdir: Workdir) -> dict[Path, Labels]:
    """With a person's answers applied."""
    frames = read_labels(workdir.training_frames) | read_labels(workdir.held_out_frames)
    answers = AnswerStore(workdir.answers)
    return {path: answers.corrected(labels) for path, labels in frames.items()}


class FrameStore:
    """`choose_eviction` names the key to drop when the store is over a limit.

    If it is `in_memory`, new frames never reach the disk. Any that are there already still count.
    `labels` are as the `answers` correct them. Answered frames are spared, in up to half the room.
    """

    def __init__(
        self,
        folder: Path,
        max_frames: float,
        max_megabytes: float,
        choose_eviction: Callable[[dict[str, Labels]], str] = lambda labels: next(iter(labels)),
        in_memory: bool = False,
        answers: AnswerStore | None = None,
    ) -> None:
        self._folder, self._choose_eviction, self._in_memory = folder, choose_eviction, in_memory
        self._max_frames, self._max_bytes = max_frames, max_megabytes * 1e6
        folder.mkdir(exist_ok=True)
        stored = read_labels(folder)
        self._answers, self._raw = answers, {labels.id.key: labels for labels in stored.values()}
        self.labels = {key: self._corrected(one) for key, one in self._raw.items()}  # oldest first
        self._places: dict[str, Path | bytes] = {one.id.key: path for path, one in stored.items()}
        self._sizes = {one.id.key: path.stat().st_size for path, one in stored.items()}
        self._added = max((int(path.name.partition("-")[0]) for path in stored), default=0)
        broken = [
            p for n in _entries(folder) if (p := folder / n).with_suffix(".jpg") not in stored
        ]
        for path in broken:
            path.unlink()
        self._record(len({path.stem for path in broken}), "they were damaged or half written")
        self._record(self._evict(), "there were more than the limits now allow")

    def add(self, frame: LabelledFrame) -> bool:
        """Store a frame, or replace its labels. Says whether it was new."""
        key = frame.labels.id.key
        if key in self.labels:
            self._label(replace(frame.labels, times=self._raw[key].times), self._places[key])
            return False
        self._added += 1
        path = self._folder / f"{self._added:010d}-{key}.jpg"
        try:
            if not self._in_memory:
                write_atomically(path, frame.jpeg)
            self._label(frame.labels, frame.jpeg if self._in_memory else path)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        self._sizes[key] = len(frame.jpeg)
        self._record(self._evict(), "the store is full", logging.DEBUG)
        return True

    def image(self, key: str) -> np.ndarray | None:
        """The frame's pixels. A frame that has been damaged is dropped."""
        if (place := self._places.get(key)) is None:
            return None
        try:
            return read_image(place) if isinstance(place, Path) else decode_bytes(place)
        except DecodeError as error:
            log.warning("Dropping a stored frame. %s", error)
            self._remove(key)
            self._record(1, "it was damaged", logging.DEBUG)
            return None

    def take_answers(self) -> bool:
        """Says whether there were any new ones, or any had been taken back."""
        if not (self._answers and self._answers.poll()):
            return False
        for key, raw in self._raw.items():
            if (labels := self._corrected(raw)) != self.labels[key]:
                self.labels[key] = labels
        return True

    def answered_since(self, number: int) -> int:
        """How many frames the answers after that one bear on."""
        answers = self._answers
        return sum(answers.latest_for(one) > number for one in self._raw.values()) if answers else 0

    def is_answered(self, labels: Labels) -> bool:
        return self._answers is not None and labels.id in self._answers.by_frame

    def erase(self, predicate: Predicate) -> int:
        keys = [key for key, labels in self.labels.items() if predicate(labels.times)]
        for key in keys:
            self._remove(key)
        return len(keys)

    def _label(self, labels: Labels, place: Path | bytes) -> None:
        if isinstance(place, Path):
            write_atomically(place.with_suffix(".json"), _LABELS.dump_json(labels))
        key = labels.id.key
        self._raw[key], self.labels[key], self._places[key] = labels, self._corrected(labels), place

    def _corrected(self, labels: Labels) -> Labels:
        return self._answers.corrected(labels) if self._answers else labels

    def _evict(self) -> int:
        before = len(self.labels)
        while len(self.labels) > self._max_frames or sum(self._sizes.values()) > self._max_bytes:
            spared = self._spared()
            self._remove(
                self._choose_eviction({k: v for k, v in self.labels.items() if k not in spared})
            )
        return before - len(self.labels)

    def _record(self, count: int, cause: str, level: int = logging.WARNING) -> None:
        record_deletion(self._folder.parent, count, f"{cause} ({self._folder.name}/)", level)

    def _spared(self) -> set[str]:
        newest = [key for key in reversed(self.labels) if self.is_answered(self.labels[key])]
        fit = np.cumsum([self._sizes[key] for key in newest]) <= self._max_bytes / 2
        return set(newest[: int(min(int(fit.sum()), self._max_frames / 2))])

    def _remove(self, key: str) -> None:
        place = self._places.pop(key)
        del self.labels[key], self._raw[key], self._sizes[key]
        if isinstance(place, Path):
            place.unlink(missing_ok=True)
            place.with_suffix(".json").unlink(missing_ok=True)
