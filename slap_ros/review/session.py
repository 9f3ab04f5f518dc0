"""A review session: the next question, and what each key does."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from slap_ros import SlapError
from slap_ros.core.boxes import Box, Corners
from slap_ros.core.classes import resolve_classes
from slap_ros.core.messages import Labels
from slap_ros.detection.stored_settings import stored_settings
from slap_ros.detection.stored_versions import model_classes
from slap_ros.review.questions import ORDERS, Question, questions_in, topic_of
from slap_ros.storage.annotations import Answer, AnswerStore
from slap_ros.storage.frames import LabelReader
from slap_ros.storage.workdir import Workdir

BINS = 20
MAX_SHOWN = 100  # questions that have been shown, and can still be answered


class GoneError(SlapError):
    """The frame that was on show has been dropped or forgotten since."""


@dataclass(frozen=True)
class _Waiting:
    by_order: dict[str, list[Question]]
    bins: dict[tuple[object, ...], int]  # of each topic's margin


class ReviewSession:
    """Call `refresh` now and then, from any thread. The other calls take turns."""

    def __init__(self, workdir: Workdir) -> None:
        self._workdir, self.lock = workdir, threading.Lock()
        self._answers = AnswerStore(workdir.answers)
        self._training = LabelReader(workdir.training_frames)
        self._held_out = LabelReader(workdir.held_out_frames)
        self._frames: dict[Path, Labels] | None = None
        self._skipped: set[tuple[object, ...]] = set()
        self._shown: dict[str, Question] = {}
        self._done: list[tuple[Question | None, Answer | None]] = [
            (None, answer) for answer in self._answers.all
        ]
        self.refresh()

    def refresh(self) -> None:
        """Take in the frames that a running learner has added or dropped."""
        workdir = self._workdir
        frames = self._training.read() | self._held_out.read()
        if frames != self._frames:
            questions = questions_in(frames)
            counts = Counter(question.box.name for question in questions)
            known = [*model_classes(workdir).values()]
            wanted = resolve_classes(stored_settings(workdir).classes, known) if known else set()
            self._classes = sorted({*counts, *wanted}, key=lambda name: (-counts[name], name))
            self._waiting = _Waiting(
                {name: sorted(questions, key=rank) for name, rank in ORDERS.items()},
                {q.topic: int(np.clip(q.box.score * BINS, 0, BINS - 1)) for q in questions},
            )
            self._frames = frames
        with self.lock:
            self._answers.poll()

    def state(self, order: str, stay_on: Question | None = None) -> dict[str, Any]:
        waiting = self._waiting
        settled = self._skipped | {topic_of(a.frame, a.asked) for a in self._answers.all if a.asked}
        bins = [number for topic, number in waiting.bins.items() if topic not in settled]
        offered = [stay_on] if stay_on else []
        question = next(
            (
                one
                for some in (offered, waiting.by_order[order])
                for one in some
                if one.topic not in settled and one.image.exists()
            ),
            None,
        )
        return {
            "question": question and self._show(question),
            "counts": {
                "left": len(bins),
                "answered": len(self._answers.all),
                "skipped": len(self._skipped),
            },
            "histogram": np.bincount(bins, minlength=BINS).tolist(),
            "classes": self._classes,
        }

    def question(self, name: str) -> Question:
        if not (question := self._shown.get(name)) or not question.image.exists():
            raise GoneError("That frame is no longer in the work folder, so nothing was saved.")
        return question

    def answer(self, question: Question, name: str | None, xyxy: Corners | None = None) -> None:
        """With no name: there is nothing there."""
        self._give(question, question.box, name, xyxy or question.box.xyxy)

    def add(self, question: Question, name: str, xyxy: Corners) -> None:
        self._give(question, None, name, xyxy)

    def skip(self, question: Question) -> None:
        self._skipped.add(question.topic)
        self._done.append((question, None))

    def undo(self) -> Question | None:
        """Returns the question to go back to."""
        if not self._done:
            raise SlapError("There is nothing to undo.")
        question, answer = self._done.pop()
        if answer:
            self._answers.take_back(answer)
        elif question:
            self._skipped.discard(question.topic)
        if answer and answer.asked and not question:  # from an earlier session
            topic = topic_of(answer.frame, answer.asked)
            return next((q for q in self._waiting.by_order["margin"] if q.topic == topic), None)
        return question

    def _give(self, question: Question, asked: Box | None, name: str | None, xyxy: Corners) -> None:
        size, label = _size(question), None
        if name is not None:
            if not name.strip():
                raise SlapError("Name a class.")
            (spelt,) = resolve_classes([name.strip()], self._classes)
            label = replace(asked or Box("", xyxy), name=spelt).at(np.clip(xyxy, 0, size * 2))
            if not min(label.xywh[2:]) >= 1:
                raise SlapError("That box is empty, or outside the frame.")
        answer = Answer(
            number=max(time.time_ns(), self._answers.latest + 1),
            frame=question.labels.id,
            times=question.labels.times,
            size=size,
            asked=asked,
            label=label,
            stood_still=bool(asked) and question.stood_still,
        )
        with self._workdir.as_its_user(self._workdir.inbox):
            self._answers.give(answer)
        self._done.append((question, answer))

    def _show(self, question: Question) -> dict[str, Any]:
        self._shown.pop(question.id, None)
        self._shown = dict([*self._shown.items(), (question.id, question)][-MAX_SHOWN:])
        box, labels = question.box, self._answers.corrected(question.labels)
        return {
            "id": question.id,
            "frame": labels.id.sequence,
            "camera": labels.id.camera,
            "size": _size(question),
            "name": box.name,
            "xyxy": box.xyxy,
            "margin": question.margin,
            "backers": box.backers,
            "doubters": box.doubters,
            "settles": len(question.track),
            "others": [
                {"name": one.name, "xyxy": one.xyxy, "ignore": one.ignore, "origin": one.origin}
                for one in labels.boxes
                if one.xyxy != box.xyxy
            ],
        }


def _size(question: Question) -> tuple[int, int]:
    with Image.open(question.image) as image:
        return image.size
