"""What the stages tell each other. They share nothing else, so any can run on another host."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from slap_ros.core.boxes import Box
from slap_ros.core.clocks import Instant
from slap_ros.core.detections import Detections

REPLAY = "replay"  # the robot of a replay's frames
Split = Literal["train", "held_out"]
Velocity = tuple[float, float]  # of the picture, rightwards and downwards, in widths per second


@dataclass(frozen=True)
class SampleId:
    robot: str
    camera: str
    run: str
    sequence: int  # the frame's 1-based position in its run

    @property
    def stream(self) -> tuple[str, str, str]:
        return self.robot, self.camera, self.run

    @property
    def key(self) -> str:
        """A name that is safe in a path, whatever the sender put into the fields."""
        return hashlib.sha256(repr((self.stream, self.sequence)).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Times:
    """In seconds. A frame from a work folder of format 1 has none of them."""

    stamp: float | None = None  # the stream's clock
    captured: float | None = None  # UTC, by the robot's clock
    instant: Instant | None = field(default=None, compare=False)  # of capture, to the learner
    stored: float | None = field(default=None, compare=False)  # by the work folder's clock
    replayed: bool = False  # from a recording of the user's, and not from a camera


def named_condition(probabilities: Mapping[str, float]) -> str:
    """The condition that is likelier than all the others together, or ""."""
    return next((name for name, probability in probabilities.items() if probability > 0.5), "")


@dataclass(frozen=True)
class Sample:
    id: SampleId
    time: float  # the stream's clock, in seconds
    jpeg: bytes
    detections: Detections
    version: int
    captured: float = 0.0  # UTC, by the robot's clock
    condition: str = ""  # of the road or the weather, if that is known
    instant: Instant | None = None  # of capture, as well as the learner's host can tell

    @property
    def times(self) -> Times:
        return Times(self.time, self.captured, self.instant, replayed=self.id.robot == REPLAY)


@dataclass(frozen=True)
class Origin:
    camera: str  # with its robot
    stamp: float
    captured: float


@dataclass(frozen=True)
class Labels:
    """All that is known of a labelled frame but its pixels. A later one with its id revises it."""

    id: SampleId
    split: Split
    block: str  # frames of one block of time are not independent
    boxes: list[Box]
    velocity: Velocity = (0.0, 0.0)
    times: Times = Times()
    condition: str = ""
    rejected: list[Box] = field(default_factory=list)  # by a person; corners are fractions
    view: str = ""  # in which the teachers saw the frame, if not as it is

    @property
    def origin(self) -> Origin | None:
        if self.times.stamp is None or self.times.captured is None:
            return None
        return Origin(f"{self.id.robot} {self.id.camera}", self.times.stamp, self.times.captured)


@dataclass(frozen=True)
class LabelledFrame:
    labels: Labels
    jpeg: bytes


@dataclass(frozen=True)
class Batch:
    keys: list[str]  # the frame that each image was made from
    images: np.ndarray  # uint8, N x height x width x 3
    boxes: list[list[Box]]
    remaining: int  # batches that will follow even if no more frames are labelled
    origins: list[Origin] = field(default_factory=list)  # of those frames that have times
    easy: np.ndarray | None = None  # the images before their effects, as the teachers saw them
    views: list[str] = field(default_factory=list)  # in which they saw each


@dataclass(frozen=True)
class Feedback:
    """Credit for one more batch, and how hard the last one's frames were.

    With no keys it says that the trainer has run dry, which restores credit that got lost.
    """

    keys: list[str]
    losses: list[float]


@dataclass(frozen=True)
class ScoringRequest:
    """A stored frame, whole and clean, on which the student is to be run."""

    key: str
    image: np.ndarray
    labels: list[Box]


@dataclass(frozen=True)
class FrameScores:
    """The answer to a `ScoringRequest`. Corners are fractions of the width and height."""

    key: str
    labels: list[Box]  # the frame's positives, each with the student's score for it
    false_positives: list[Box]
