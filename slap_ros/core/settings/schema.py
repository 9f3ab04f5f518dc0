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
    model: str = setting(
        DEFAULT_MODEL,
        "The pretrained detector, which serves as version 0. Set it to your own weights.",
    )
    student: str = setting(
        "",
        "The model to train; empty means a copy of `model`. Set `lean:resnet18` for a small, fast "
        "detector of a few classes.",
    )
    teachers: Names = setting(
        (),
        "What labels the frames: model specs, `model`, `hog`, `motion`, `tracks` or `patches`. "
        "Empty means `model`. Name a larger model if the log says that the teachers are no "
        "better.",
    )
    class_map: Names = setting(
        (),
        "A teacher's names for the model's classes, as `theirs=ours`. Set it where the names "
        "differ.",
    )
    classes: Names = setting(
        (),
        "Classes to detect and learn; empty means all. Name yours if you need only a few, and "
        "always for a thermal camera or a lean student.",
    )
    protected_classes: Names = setting(
        ("person",),
        "Classes on which a new version may not have more misses or false positives. Add those "
        "that matter most to you.",
    )
    input_size: int = setting(
        448,
        "Longer side of the detector's input, in pixels. Lower it for speed, or raise it for "
        "small objects. A change needs a new work folder.",
        32,
        4096,
    )
    threshold: float = setting(
        0.7,
        "Lowest score of a published detection. Lower it for fewer misses, or raise it for fewer "
        "false positives.",
        0.05,
        1,
    )
    rotate: Turns = setting(
        0,
        "Degrees clockwise that turn the picture upright. Set it for a camera that is mounted "
        "sideways or upside down; for one of several, write `rear=180`.",
    )
    device: str = Field(
        default="auto",
        description="`auto`, `cpu`, `cuda` or `cuda:N`. Set it to avoid a GPU, or to choose one.",
        pattern=r"^(auto|cpu|cuda(:\d+)?)$",
    )
    engine: Literal["auto", "openvino", "torch"] = setting(
        "auto",
        "What runs the network. `auto` is OpenVINO on a CPU and torch on a GPU. Set `openvino` on "
        "a GPU learner whose robots have none.",
    )
    int8: bool = setting(
        True,
        "Serve in INT8 if the gate finds that it costs little. Turn it on for more speed on a "
        "CPU, or off for the best accuracy.",
    )
    cuda_graphs: bool = setting(
        False,
        "Replay inference as one CUDA graph. Try it for lower latency; it has not been run on a "
        "GPU.",
    )
    learn: bool = setting(True, "Offer camera frames to the learner. Turn it off to detect only.")
    promote: Literal["auto", "manual"] = setting(
        "auto", "Set `manual` to approve each new version yourself, with `slap models --use N`."
    )
    cpu_share: float = setting(
        0.3,
        "Share of the time that a CPU detector works while a learner listens. Raise it for more "
        "detections a second and slower learning.",
        0.01,
        1,
    )
    autostart: bool = setting(
        True, "The detector activates itself. Turn it off if a lifecycle manager does that."
    )
    depth_slop: float = setting(
        0.05,
        "Most seconds between a colour image and its depth image. Raise it if the two are not "
        "synchronised.",
        0.001,
        10,
    )
    keep_versions: int = setting(
        3,
        "Versions kept besides version 0 and those in use. Raise it to be able to go further back.",
        1,
        1000,
    )
    seed: int = setting(
        0, "Seeds every random choice. Change it to see how much a result varies.", 0, 2**31 - 1
    )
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
