"""What is known of a family of detectors before one is loaded. It needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slap_ros.models.protocol import Detector


@dataclass(frozen=True)
class TeacherPass:
    """One run of a teacher on a frame, as in test-time augmentation."""

    scale: float  # of the teacher's size
    mirrored: bool = False
    weight: float = 1.0  # in the weighted box fusion


@dataclass(frozen=True)
class TeacherConfig:
    """How a frozen model labels a frame."""

    size: int = 1066
    passes: tuple[TeacherPass, ...] = (TeacherPass(1.0), TeacherPass(0.6, True, 0.6))
    positive_score: float = 0.75
    ignore_score: float = 0.3


@dataclass(frozen=True)
class LoadRequest:
    name: str  # the NAME in FAMILY:NAME
    input_size: int
    classes: dict[int, str] | None  # for a network that is trained from scratch
    pretrained: bool  # false if stored weights will replace its own


@dataclass(frozen=True)
class Family:
    load: Callable[[LoadRequest], "Detector"]
    as_model: dict[str, Any] = field(default_factory=dict)  # defaults, by setting
    as_student: dict[str, Any] = field(default_factory=dict)
    as_teacher: TeacherConfig = TeacherConfig()
    native_size: Callable[[str], int | None] = lambda name: None  # the input size of a NAME
    may_be_distilled: bool = False  # its detectors can have `feature_layers`
    from_scratch: bool = False  # its detectors know no class until they are trained
