"""Every setting, once. ROS parameters, config files, `--set` and the reference come from here."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import Field
from pydantic.fields import FieldInfo

from slap_ros.core.settings.sections import (
    AugmentationSettings,
    BudgetSettings,
    ConditionsSettings,
    GateSettings,
    LabelingSettings,
    MotionSettings,
    PrivacySettings,
    TrainingSettings,
)
from slap_ros.core.settings.types import Names, Section, Turns, setting

DEFAULT_MODEL = "hf:facebook/detr-resnet-50"

LIVE = ("threshold", "classes")  # the settings that a running detector can be given anew


class Settings(Section):
    model: str = setting(DEFAULT_MODEL, "The pretrained detector: version 0.")
    student: str = setting("", "The model to train. Empty: a copy of `model`.")
    teachers: Names = setting(
        (),
        "The voters: model specs, `model`, `hog`, `motion`, `tracks`, `patches`. Empty: `model`.",
    )
    class_map: Names = setting((), "A teacher's names for the model's classes, as `theirs=ours`.")
    classes: Names = setting((), "Classes to detect and learn. Empty: all that the model has.")
    protected_classes: Names = setting(
        ("person",), "Classes whose recall and false alarms may not get worse."
    )
    input_size: int = setting(448, "Longer side of the serving input, in pixels.", 32, 4096)
    threshold: float = setting(0.7, "Least score of a published detection.", 0.05, 1)
    rotate: Turns = setting(
        0, "Degrees clockwise that turn the picture upright. For one camera: `rear=180`."
    )
    device: str = Field(
        default="auto",
        description="`auto`, `cpu`, `cuda` or `cuda:N`.",
        pattern=r"^(auto|cpu|cuda(:\d+)?)$",
    )
    engine: Literal["auto", "openvino", "torch"] = setting(
        "auto", "What the robot runs. `auto`: OpenVINO on a CPU, torch in half precision on CUDA."
    )
    int8: bool = setting(True, "Quantize OpenVINO's artefacts on the robot's own frames.")
    cuda_graphs: bool = setting(False, "Replay inference as a CUDA graph. Not yet run on a GPU.")
    learn: bool = setting(True, "Offer samples to the learner.")
    promote: Literal["auto", "manual"] = setting(
        "auto", "`manual`: a version that passes the gate waits for `slap models --use N`."
    )
    cpu_share: float = setting(
        0.3, "Share of the time that a CPU detector works while a learner listens.", 0.01, 1
    )
    autostart: bool = setting(True, "The detector activates itself, with no lifecycle manager.")
    depth_slop: float = setting(
        0.05, "Most seconds between a colour image and the depth image used for it.", 0.001, 10
    )
    keep_versions: int = setting(3, "Versions kept besides 0 and those in use.", 1, 1000)
    seed: int = setting(0, "Seeds every random choice.", 0, 2**31 - 1)
    labeling: LabelingSettings = LabelingSettings()
    motion: MotionSettings = MotionSettings()
    augmentation: AugmentationSettings = AugmentationSettings()
    training: TrainingSettings = TrainingSettings()
    gate: GateSettings = GateSettings()
    conditions: ConditionsSettings = ConditionsSettings()
    privacy: PrivacySettings = PrivacySettings()
    budget: BudgetSettings = BudgetSettings()

    @property
    def student_spec(self) -> str:
        return self.student or self.model

    def flat(self) -> dict[str, Any]:
        """Values by dotted key."""
        return flatten(self.model_dump(mode="json"))


def fields(section: type[Section] = Settings, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting's dotted key and definition."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def limits(field: FieldInfo) -> list[Any]:
    """The least and the greatest value of a number."""
    return [
        getattr(one, end) for one in field.metadata for end in ("ge", "le") if hasattr(one, end)
    ]


def allowed_range(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return ", ".join(get_args(field.annotation))
    kinds: dict[object, str] = {bool: "true, false", str: "text"}
    kinds[int | tuple[str, ...]] = "0, 90, 180, 270, or a list"
    return " to ".join(map(str, limits(field))) or kinds.get(field.annotation, "a list")


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
