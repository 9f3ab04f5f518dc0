"""What there is to ask: one box for each track of labels, the most telling first."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from slap_ros.core.boxes import STATIONARY_IOU, Box, iou
from slap_ros.core.detections import corners
from slap_ros.core.messages import Labels, SampleId

STILL = 3  # frames in one place, from which an object is taken to be fixed


@dataclass(frozen=True)
class Question:
    id: str
    topic: tuple[object, ...]  # the same for every box of its track
    image: Path
    labels: Labels
    box: Box
    track: list[Box]

    @property
    def margin(self) -> float:
        """From -1, every voter against, to 1."""
        return 2 * self.box.score - 1

    @property
    def dispute(self) -> float:
        """0 if the voters are of one mind, and 1 if they are split evenly."""
        sides = len(self.box.backers), len(self.box.doubters)
        return 2 * min(sides) / max(sum(sides), 1)

    @property
    def stood_still(self) -> bool:
        in_place = iou(corners([self.box]), corners(self.track)) >= STATIONARY_IOU
        return bool(in_place.sum() >= max(STILL, 0.8 * len(self.track)))


def _by_margin(question: Question) -> float:
    """An answer settles a whole track, so a long one comes sooner. That brings up a fixed object
    that the teachers are sure of, and wrong about."""
    return (abs(question.margin) + 0.1) / math.sqrt(len(question.track))


ORDERS: dict[str, Callable[[Question], tuple[float, ...]]] = {
    "margin": lambda question: (_by_margin(question),),
    "disputed": lambda question: (-question.dispute, _by_margin(question)),
}


def topic_of(frame: SampleId, box: Box) -> tuple[object, ...]:
    return (frame.stream, box.track) if box.track else (frame, box.name, box.xyxy)


def questions_in(frames: dict[Path, Labels]) -> list[Question]:
    tracks: dict[tuple[object, ...], list[tuple[Path, Box]]] = defaultdict(list)
    for image, labels in frames.items():
        for box in labels.boxes:
            if not (box.ignore and box.origin == "track"):  # formats 1 to 3: a track's gap
                tracks[topic_of(labels.id, box)].append((image, box))
    questions = []
    for topic, members in tracks.items():
        image, box = min(members, key=lambda member: abs(member[1].score - 0.5))
        name = hashlib.sha256(repr((image.name, box.name, box.xyxy)).encode()).hexdigest()[:16]
        questions.append(Question(name, topic, image, frames[image], box, [b for _, b in members]))
    return questions
