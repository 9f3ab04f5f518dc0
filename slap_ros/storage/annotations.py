"""A person's answers, one file each in the inbox, and what they make of the teachers' labels.

The stored labels are never changed, so an answer can be taken back. An answer holds no pixels.
"""

import logging
import re
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from slap_ros.core.association import class_iou
from slap_ros.core.boxes import ANSWERED, PROPAGATED, STATIONARY_IOU, Box, iou
from slap_ros.core.detections import corners
from slap_ros.core.messages import Labels, SampleId, Times
from slap_ros.storage.files import sync, write_atomically
from slap_ros.storage.ownership import explain_os_error
from slap_ros.storage.retention import Predicate

log = logging.getLogger(__name__)
MAX_ANSWERS = 5000  # then the oldest go
SAME_OBJECT_IOU = (
    0.6  # IoU from which another box of a class is of the object that was answered for
)
DUPLICATE_IOU = 0.85  # and from which a box of any class is


class Answer(BaseModel):
    number: int = Field(ge=0)  # a later answer has a higher one
    frame: SampleId
    times: Times
    size: tuple[int, int]  # of the frame
    asked: Box | None  # None: the person added a box that was missed
    label: Box | None  # None: there is nothing there
    stood_still: bool = False  # what was asked about, for several frames


class AnswerStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, Answer | None] = {}  # by file name; None if it is damaged
        self._settled_at: float | None = None
        self._is_readable = True
        self._index()
        self.poll()

    def poll(self) -> bool:
        """Catch up with the folder. Says if it had changed."""
        try:
            return self._catch_up()
        except OSError as error:
            if self._is_readable:
                log.error("The answers cannot be read. %s", explain_os_error(error))
            self._is_readable, self._settled_at = False, None
            return False

    def give(self, answer: Answer) -> None:
        """It is on the disk when this returns."""
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        write_atomically(self._path(answer), answer.model_dump_json().encode())
        self._known[self._path(answer).name] = answer
        self._index()
        for old in self.all[:-MAX_ANSWERS]:
            log.warning("Deleted the oldest answer, as only %d are kept.", MAX_ANSWERS)
            self.take_back(old)

    def take_back(self, answer: Answer) -> None:
        self._path(answer).unlink(missing_ok=True)
        sync(self._folder)
        self._known.pop(self._path(answer).name, None)
        self._index()

    def erase(self, predicate: Predicate) -> int:
        self._catch_up()
        # A damaged answer has no times.
        gone = [n for n, one in self._known.items() if predicate(one.times if one else Times())]
        for name in gone:
            (self._folder / name).unlink(missing_ok=True)
        self.poll()
        return len(gone)

    @property
    def latest(self) -> int:
        return self.all[-1].number if self.all else 0

    def latest_for(self, labels: Labels) -> int:
        """The number of the latest answer that bears on a frame, or 0."""
        on_tracks = (self._by_track.get((labels.id.stream, box.track)) for box in labels.boxes)
        bearing = [*self.by_frame.get(labels.id, []), *filter(None, on_tracks)]
        return max((answer.number for answer in bearing), default=0)

    def corrected(self, labels: Labels) -> Labels:
        if not self.latest_for(labels) and labels.id.stream[:2] not in self._rejected_regions:
            return labels
        outcomes = [self._along_track(box, labels.id) for box in labels.boxes]
        boxes = [kept for kept, _ in outcomes if kept]
        rejected = [gone for _, gone in outcomes if gone]
        for answer in self.by_frame.get(labels.id, []):
            named = [box for box in (answer.asked, answer.label) if box]
            boxes = _without(boxes, named) + _given(answer)
            if answer.asked and not answer.label and not answer.asked.track:
                rejected.append(_in_fractions(answer.asked, answer))
        fixed = replace(labels, boxes=_one_each(boxes), rejected=rejected)
        return labels if fixed == labels else fixed

    def _catch_up(self) -> bool:
        changed_at = self._folder.stat().st_mtime if self._folder.exists() else 0.0
        if changed_at == self._settled_at:
            return False
        # A file's time is coarse, so another change may yet come under the same one.
        self._settled_at = changed_at if abs(time.time() - changed_at) > 2 else None
        files = self._folder.iterdir() if changed_at else ()
        names = {path.name for path in files if re.fullmatch(r"\d{20}\.json", path.name)}
        if names == self._known.keys():
            return False
        self._known = {
            n: self._known[n] if n in self._known else self._read(n) for n in sorted(names)
        }
        self._index()
        return True

    def _along_track(self, box: Box, frame: SampleId) -> tuple[Box | None, Box | None]:
        """What the box becomes, or else the box as a false positive."""
        if not (answer := self._by_track.get((frame.stream, box.track))):
            # In another run it may be something new in the same place, so it is only left out.
            regions = self._rejected_regions.get(frame.stream[:2], [])
            suspect = class_iou([box], regions).max(initial=0) >= STATIONARY_IOU
            return replace(box, ignore=box.ignore or bool(suspect)), None
        assert answer.asked
        if not answer.label:
            return None, _in_fractions(box, answer)
        if box.ignore and box.origin == "track":  # formats 1 to 3: the object may be hidden
            return box, None
        located = answer.label if class_iou([box], [answer.asked])[0, 0] >= 0.9 else box
        told = replace(box, name=answer.label.name, score=1.0, ignore=False, origin=PROPAGATED)
        return told.at(located.xyxy), None

    def _index(self) -> None:
        self.all = list(filter(None, self._known.values()))
        self.by_frame: dict[SampleId, list[Answer]] = defaultdict(list)
        self._by_track: dict[tuple[tuple[str, str, str], int], Answer] = {}
        self._rejected_regions: dict[tuple[str, str], list[Box]] = defaultdict(list)
        for answer in self.all:
            self.by_frame[answer.frame].append(answer)
            if asked := answer.asked:
                if asked.track:
                    self._by_track[answer.frame.stream, asked.track] = answer
                if answer.stood_still and not (answer.label and answer.label.name == asked.name):
                    self._rejected_regions[answer.frame.stream[:2]].append(asked)

    def _path(self, answer: Answer) -> Path:
        return self._folder / f"{answer.number:020d}.json"

    def _read(self, name: str) -> Answer | None:
        try:
            with suppress(FileNotFoundError):
                return Answer.model_validate_json((self._folder / name).read_bytes())
        except ValidationError:
            log.warning("Skipping the answer %s: it is damaged.", self._folder / name)
        return None


def _without(boxes: list[Box], named: list[Box]) -> list[Box]:
    """Less those that an answer is about: on its track, or unanswered and in its place."""
    near = class_iou(boxes, named).max(1, initial=0) >= SAME_OBJECT_IOU
    tracks = {box.track for box in named} - {0}
    return [
        box
        for box, is_near in zip(boxes, near, strict=True)
        if box.track not in tracks and not (is_near and not box.is_from_a_person)
    ]


def _one_each(boxes: list[Box]) -> list[Box]:
    """Less the other labels of an object that a person has named: a van may be a car and a truck
    to the teachers."""
    ranks = np.array([{ANSWERED: 2, PROPAGATED: 1}.get(box.origin, 0) for box in boxes])
    order = np.argsort(np.argsort(ranks, kind="stable"))
    duplicates = iou(corners(boxes), corners(boxes)) >= DUPLICATE_IOU
    outranked = (duplicates & (ranks > 0) & (order > order[:, None])).any(1)
    return [box for box, gone in zip(boxes, outranked, strict=True) if not gone]


def _given(answer: Answer) -> list[Box]:
    return [replace(answer.label, score=1.0, ignore=False, origin=ANSWERED)] if answer.label else []


def _in_fractions(box: Box, answer: Answer) -> Box:
    return replace(box, score=1.0).moved(1 / answer.size[0], 1 / answer.size[1])
