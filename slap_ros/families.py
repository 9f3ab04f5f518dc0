"""Model specs, and the defaults that each family of detectors brings. It needs no torch."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from slap_ros import SlapError

_PREFIXES = ("hf", "torchvision", "ultralytics", "lean", "python")
DEFAULT_MODEL = "hf:facebook/detr-resnet-50"
HUB_CONFIGS = ["config.json", "preprocessor_config.json"]


@dataclass(frozen=True)
class TeacherPass:
    scale: float  # of the teacher's size
    mirrored: bool = False
    weight: float = 1.0  # in the weighted box fusion


@dataclass(frozen=True)
class Teaching:
    """How a frozen model labels a frame."""

    size: int = 1066
    passes: tuple[TeacherPass, ...] = (TeacherPass(1.0), TeacherPass(0.6, True, 0.6))
    positive_score: float = 0.75
    ignore_score: float = 0.3


@dataclass(frozen=True)
class Family:
    """Defaults, by setting, for a member that is the model and for one that is the student."""

    as_model: dict[str, Any] = field(default_factory=dict)
    as_student: dict[str, Any] = field(default_factory=dict)
    as_teacher: Teaching = Teaching()


FAMILIES = {
    "ultralytics": Family(
        as_model={
            # As in Ultralytics' own call and yolo_ros 4.
            "input_size": 640,
            "threshold": 0.5,
            # It is fast enough to label every sample, and to be judged on more frames.
            "labeling.stretch_seconds": 0.2,
            "gate.frames": 48,
            "int8": False,  # it costs a nano model as much AP as learning gains on clean frames
        },
        as_student={
            "int8": False,
            "training.batch_size": 6,
            "training.views_per_frame": 80,
            "training.max_backlog": 300,
            "training.learning_rate": 1.5e-4,
            "training.average": 0.98,
            "gate.every_steps": 200,
            "augmentation.hard_share": 0.8,
            "augmentation.zoom": 1.7,
        },
        as_teacher=Teaching(
            size=1088,
            passes=(
                TeacherPass(17 / 17),
                TeacherPass(13 / 17, mirrored=True),
                TeacherPass(10 / 17),
                TeacherPass(7 / 17, mirrored=True),
            ),
            positive_score=0.45,
            ignore_score=0.15,
        ),
    ),
    # A student that starts from nothing needs many more, larger and cheaper steps.
    "lean": Family(
        as_student={
            "int8": True,
            "augmentation.crop": 0.45,
            "training.batch_size": 8,
            "training.views_per_frame": 120,
            "training.learning_rate": 4e-3,
            "training.average": 0.98,
            "training.hard_negatives": 0.25,
            "gate.every_steps": 300,
        }
    ),
}


def full_spec(spec: str) -> str:
    """A `.pt` file with no family is Ultralytics'."""
    is_bare = spec.endswith(".pt") and spec.partition(":")[0] not in _PREFIXES
    return f"ultralytics:{spec}" if is_bare else spec


def family_of(spec: str) -> Family:
    return FAMILIES.get(full_spec(spec).partition(":")[0], Family())


def may_be_distilled(spec: str) -> bool:
    """Whether its adapter can have `feature_layers`, which only the trainer knows for certain."""
    return full_spec(spec).partition(":")[0] in ("ultralytics", "python")


def family_defaults(model: str, student: str) -> dict[str, Any]:
    return family_of(model).as_model | family_of(student or model).as_student


def native_size(spec: str) -> int | None:
    """The longer side at which a transformers detector's processor gives it a 4:3 frame.

    None for other families, and for DETR, which is too slow for a robot at its 1066 px.
    """
    family, _, name = spec.partition(":")
    if family != "hf" or spec == DEFAULT_MODEL:
        return None
    from slap_ros.hub import model_folder

    folder = model_folder(name, HUB_CONFIGS)
    config, processor = (_read(folder / file) for file in HUB_CONFIGS)
    size = processor.get("size")
    if isinstance(size, dict) and "height" in size:
        return int(max(size["height"], size["width"]))
    if config.get("model_type") == "yolos" and size:
        return int(size["shortest_edge"] if isinstance(size, dict) else size) * 4 // 3
    return None


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise SlapError(f"Cannot read {path}: {error}") from error
