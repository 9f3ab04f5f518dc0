"""The held-out images that models are compared on, and a model's answers to them."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from slap_ros.answers import GIVEN, SPREAD
from slap_ros.augmentation.effects import CONDITIONS, Effects, Plan, to_batch, to_images
from slap_ros.boxes import Box, beliefs
from slap_ros.images import shrink
from slap_ros.messages import Labels
from slap_ros.models.predictor import Predictor
from slap_ros.sources.labelled import respell
from slap_ros.training.agreement import Marks, mark

LEVEL = 0.6  # of a degraded image
REMEMBERED = 1024  # answers per model


@dataclass(frozen=True)
class Question:
    key: str
    block: str
    condition: str
    load: Callable[[], tuple[np.ndarray, list[Box]]]
    rejected: Sequence[Box] = ()  # by a person; corners are fractions


@dataclass(frozen=True)
class Answer:
    marks: Marks
    levels: dict[str, np.ndarray]  # each class's highest and median score, over all proposals
    finite: bool
    on_yes: np.ndarray  # its score for each box that a person has confirmed
    on_no: np.ndarray  # and for each that one has rejected

    def contradictions(self, threshold: float) -> int:
        return int((self.on_yes < threshold).sum() + (self.on_no >= threshold).sum())


def latest_blocks(labels: Iterable[Labels], count: int) -> list[list[Labels]]:
    """Up to `count` frames, spread evenly over the latest blocks. Latest first."""
    blocks: dict[str, list[Labels]] = {}
    for one in reversed(list(labels)):
        blocks.setdefault(one.block, []).append(one)
    in_turn = filter(None, itertools.chain(*itertools.zip_longest(*blocks.values())))
    chosen = {one.id for one in itertools.islice(in_turn, count)}
    kept = ([one for one in frames if one.id in chosen] for frames in blocks.values())
    return [frames for frames in kept if frames]


def own_condition(labels: Labels) -> str:
    """The one degraded version of a frame that the gate uses. It never changes."""
    return CONDITIONS[int(labels.id.key, 16) % len(CONDITIONS)]


def degrade(image: np.ndarray, condition: str, seed: int) -> np.ndarray:
    plan = Plan(condition, LEVEL, seed % 7 / 6 - 0.5)
    hard = Effects(seed, "cpu").apply(to_batch([image], "cpu"), [plan])
    return np.asarray(to_images(hard)[0])


def ask(
    read: Callable[[], np.ndarray | None], labels: Labels, conditions: Sequence[str], size: int
) -> list[Question]:
    """A question on the frame in each condition. It is read only if an answer is not known."""
    key = f"{labels.id.key}/{zlib.crc32(repr(labels.boxes).encode())}"  # labels can be revised

    def load(condition: str) -> tuple[np.ndarray, list[Box]]:
        if (image := read()) is None:  # damaged, and so no evidence either way
            return np.zeros((size, size, 3), np.uint8), []
        small, boxes = shrink(image, labels.boxes, size)
        return degrade(small, condition, int(labels.id.key[:7], 16)), boxes

    return [
        Question(f"{key}/{one}", labels.block, one, cache(partial(load, one)), labels.rejected)
        for one in conditions
    ]


class Examinee:
    """A model that remembers its answers, since the same frames come up at every judgement."""

    def __init__(self, version: int, predictor: Predictor) -> None:
        self.version, self.predictor = version, predictor
        self._answers: dict[str, Answer] = {}

    def shifted(self, shifts: dict[str, float]) -> "Examinee":
        return Examinee(self.version, replace(self.predictor, score_shifts=shifts))

    def is_kin(self, other: "Examinee") -> bool:
        return self.predictor.spec == other.predictor.spec

    def answer(self, question: Question) -> Answer:
        answer = self._answers.pop(question.key, None) or self._work_out(question)
        self._answers[question.key] = answer
        if len(self._answers) > REMEMBERED:
            del self._answers[next(iter(self._answers))]
        return answer

    def marks(self, questions: Iterable[Question]) -> list[Marks]:
        return [self.answer(question).marks for question in questions]

    def _work_out(self, question: Question) -> Answer:
        image, labels = question.load()
        predictor = self.predictor
        boxes, scores = predictor.run(image)
        levels = np.stack([scores.max(0), np.median(scores, 0)], 1)
        found, labels = predictor.decode(image, boxes, scores), respell(labels, predictor.wanted)
        own = predictor.underived.wanted
        return Answer(
            mark(found, labels),
            {n: levels[i] for i, n in predictor.classes.items() if n in own},
            bool(np.isfinite(boxes).all() and np.isfinite(scores).all()),
            beliefs([box for box in labels if box.origin in (GIVEN, SPREAD)], found),
            beliefs([box.moved(*image.shape[1::-1]) for box in question.rejected], found),
        )
