"""Every setting, once. ROS parameters, config files, `--set` and the reference come from here."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin

from pydantic import Field, ValidationError
from pydantic.fields import FieldInfo

from slap_ros import SlapError
from slap_ros.config_types import Names, Section, Spec, Specs, Turns, setting
from slap_ros.families import (
    DEFAULT_MODEL,
    Teaching,
    family_defaults,
    family_of,
    native_size,
)

LIVE = ("threshold", "classes")  # the settings that a running detector can be given anew


class Labeling(Section):
    sample_rate: float = setting(5.0, "Samples per second that the detector offers.", 0.1, 30)
    teacher_size: int = setting(
        0, "Longer side of a teacher's largest input, in pixels. 0: its family's.", 0, 4096
    )
    quorum: int = setting(
        0, "Voters that must be sure of a positive. 0: all of those that can see it.", 0, 32
    )
    fuse: bool = setting(
        True, "Run each teacher at several scales and mirrored, and fuse the boxes."
    )
    views: bool = setting(
        True, "Invert, equalise, brighten or turn the teachers' picture, if they see more that way."
    )
    select: bool = setting(True, "Label the best frame of each stretch instead of its first.")
    use_tracks: bool = setting(True, "Correct labels with those of the frames before and after.")
    positive_score: float = setting(
        0.0, "Least score of a label. 0: the teacher's family's, lowered in a foreign scene.", 0, 1
    )
    ignore_score: float = setting(
        0.0, "From this score up it is an ignore region. 0: its family's.", 0, 1
    )
    stretch_seconds: float = setting(
        0.8, "One frame is labelled per stretch this long; more when the view moves fast.", 0, 600
    )
    block_seconds: float = setting(
        2.5,
        "Each such period is 60% training, 20% held-out and two gaps of 10%. "
        "A slow camera gets longer ones.",
        0.5,
        3600,
    )

    def teaching(self, spec: str) -> Teaching:
        """How this teacher labels: as its family does, but for what has been set."""
        own = family_of(spec).as_teacher
        positive_score = self.positive_score or max(own.positive_score, self.ignore_score)
        return replace(
            own,
            size=self.teacher_size or native_size(spec) or own.size,
            passes=own.passes if self.fuse else own.passes[:1],
            positive_score=positive_score,
            ignore_score=self.ignore_score or min(own.ignore_score, positive_score),
        )


class Motion(Section):
    enabled: bool = setting(True, "Aim and size motion blur by the camera's motion.")
    topic: str = setting("", "An Odometry or Imu topic. Without one, optical flow is used.")
    field_of_view: float = setting(70.0, "The camera's horizontal field, in degrees.", 5, 360)


class Augmentation(Section):
    enabled: bool = setting(True, "Apply the effects. Geometry stays on either way.")
    hard_share: float = setting(0.6, "Share of training images that get an effect.", 0, 1)
    zoom: float = setting(
        1.3, "Most that a training image is enlarged. It is also shrunk, a little less.", 1, 4
    )
    crop: float = setting(1.0, "Side of a training image, as a share of `input_size`.", 0.1, 1)
    max_frames: int = setting(2000, "Most training frames on disk.", 4, 100_000)
    max_megabytes: int = setting(1000, "Most disk space for training frames.", 1, 1_000_000)


class Training(Section):
    batch_size: int = setting(2, "Images per step.", 1, 64)
    views_per_frame: int = setting(
        5, "Training images made per labelled frame. When they are spent, training rests.", 1, 1000
    )
    max_backlog: int = setting(
        1_000_000,
        "Most steps that may be waiting. Raise it to train longer on a recording.",
        1,
        1_000_000,
    )
    learning_rate: float = setting(4e-5, "Step size.", 0, 1)
    average: float = setting(0.97, "Decay per step of the weight average.", 0, 0.9999)
    precision: Literal["auto", "bf16", "fp32"] = setting(
        "auto", "`auto`: mixed bf16 where the hardware and the adapter support it, else fp32."
    )
    gpu_share: float = setting(
        0.5, "Share of the time that training takes on a GPU that also detects.", 0.01, 1
    )
    retain: bool = setting(True, "Protect what the pretrained model knows.")
    filter: bool = setting(False, "Ignore the positives that the trained student still rejects.")
    hard_negatives: float = setting(
        0.0, "Most training images, as a share, aimed at the student's false alarms.", 0, 0.5
    )
    round_steps: int = setting(100, "Steps between rounds of filtering and mining.", 1, 1_000_000)
    labelled_data: str = setting("", "A COCO or YOLO folder of your own to mix in.")
    labelled_share: float = setting(0.25, "Share of training images from that folder.", 0, 0.9)


class Gate(Section):
    every_steps: int = setting(100, "Steps between candidates.", 1, 1_000_000)
    min_blocks: int = setting(3, "Held-out blocks needed to judge a candidate.", 3, 100)
    frames: int = setting(24, "Most held-out frames that one judgement uses.", 4, 1000)
    min_gain: float = setting(1.0, "Least gain in agreement, in points of 100.", 0, 100)
    confidence: float = setting(0.95, "Confidence that the gain is not noise.", 0.8, 0.9999)
    shift_scores: bool = setting(
        True, "Shift a candidate's scores for protected and faintly labelled classes."
    )
    guard_data: str = setting("", "A labelled folder on which no candidate may get worse.")
    max_frames: int = setting(200, "Most held-out frames on disk.", 4, 10_000)
    max_megabytes: int = setting(200, "Most disk space for held-out frames.", 1, 100_000)


class Conditions(Section):
    examples: str = setting("", "A folder with a folder of a few images for each condition.")
    model: str = setting("facebook/dinov2-small", "The frozen DINOv2: a hub name or a folder.")
    method: Literal["supervised", "cotraining", "meta"] = setting(
        "cotraining", "How the cameras teach each other. `supervised`: they do not."
    )
    max_gap: float = setting(1.0, "Most seconds between the two images of a pair.", 0.001, 150)
    period: float = setting(2.0, "Seconds between answers.", 0.05, 3600)
    max_pairs: int = setting(2000, "Most unlabelled pairs that are remembered.", 20, 20_000)


class Privacy(Section):
    keep_days: float = setting(
        7.0,
        "Days until a stored frame is deleted. A replay's stay unless you set it.",
        1e-5,
        36_500,
    )
    storage: Literal["disk", "memory"] = setting(
        "disk", "`memory`: no frame is written, and a restart loses them all."
    )
    report_pictures: bool = setting(True, "Show camera frames in `report.html`.")

    @property
    def in_memory(self) -> bool:
        return self.storage == "memory"

    @property
    def expires_replays(self) -> bool:
        return "keep_days" in self.model_fields_set

    @property
    def expiry_period(self) -> float:
        """Seconds between two looks for expired frames."""
        return min(max(self.keep_days * 864, 0.5), 60)


class Budget(Section):
    free_megabytes: int = setting(500, "Learning pauses with less free disk than this.", 0, 10**7)
    gigabytes_per_day: float = setting(
        10.0, "Learning pauses once it has written this much within a day.", 0.001, 10_000
    )
    battery_topic: str = setting("", "A BatteryState topic, or a Bool one that is true when low.")
    least_charge: float = setting(0.3, "Learning pauses below this, unless charging.", 0, 0.9)


class Settings(Section):
    model: Spec = setting(DEFAULT_MODEL, "The pretrained detector: version 0.")
    student: Spec = setting("", "The model to train. Empty: a copy of `model`.")
    teachers: Specs = setting(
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
    labeling: Labeling = Labeling()
    motion: Motion = Motion()
    augmentation: Augmentation = Augmentation()
    training: Training = Training()
    gate: Gate = Gate()
    conditions: Conditions = Conditions()
    privacy: Privacy = Privacy()
    budget: Budget = Budget()

    @property
    def student_spec(self) -> str:
        return self.student or self.model

    @property
    def lean(self) -> bool:
        return self.student.startswith("lean:")

    def changes(self) -> dict[str, Any]:
        """The values that are not the defaults for these families."""
        usual = Settings().flat() | family_defaults(self.model, self.student)
        return {key: value for key, value in self.flat().items() if value != usual[key]}

    def of(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Their values for the keys that were given, in a plain form."""
        flat = self.flat()
        return {key: flat[key] for key in _mappings_as_lists(given)}

    def flat(self) -> dict[str, Any]:
        """Values by dotted key."""
        return flatten(self.model_dump(mode="json"))


_IN_ORDER = (
    ("labeling.ignore_score", "labeling.positive_score"),  # unless that is left to the family
    ("gate.min_blocks", "gate.max_frames"),
    ("gate.min_blocks", "gate.frames"),
)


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


def list_values(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def did_you_mean(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def build_settings(values: Mapping[str, Any]) -> Settings:
    """Settings from values by dotted key. Every fault is named."""
    known = dict(fields())
    tree: dict[str, Any] = {}
    faults = []
    for key, value in (_defaults_for(values) | _mappings_as_lists(values)).items():
        if key in known:
            section, _, name = key.rpartition(".")
            (tree.setdefault(section, {}) if section else tree)[name] = value
        else:
            faults.append(f"Unknown setting '{key}'.{did_you_mean(key, known)}")
    try:
        settings = Settings.model_validate(tree)
    except ValidationError as error:
        for fault in error.errors():
            key = ".".join(part for part in fault["loc"] if isinstance(part, str))
            faults.append(f"Setting '{key}' is {fault['input']!r}: {fault['msg']}.")
    if faults:
        raise SlapError(" ".join(faults))
    if bad := [entry for entry in settings.class_map if entry.count("=") != 1]:
        raise SlapError(
            f"Setting 'class_map' has '{bad[0]}', which is not of the form theirs=ours."
        )
    if 0 < (size := settings.labeling.teacher_size) < 32:
        raise SlapError(f"Setting 'labeling.teacher_size' is {size}: it must be 0, or 32 or more.")
    flat = settings.flat()
    for lower, upper in _IN_ORDER:
        if flat[lower] > flat[upper] > 0:
            raise SlapError(f"Setting '{lower}' may not be above '{upper}'.")
    return settings


def _defaults_for(values: Mapping[str, Any]) -> dict[str, Any]:
    model = str(values.get("model", DEFAULT_MODEL))
    size = None if "input_size" in values else native_size(model)
    return family_defaults(model, str(values.get("student", ""))) | (
        {"input_size": size} if size else {}
    )


def _mappings_as_lists(values: Mapping[str, Any]) -> dict[str, Any]:
    """In YAML these two may be mappings, which a ROS parameter cannot be."""
    plain = dict(values)
    for name in ("class_map", "rotate"):
        if keys := [key for key in plain if key.startswith(f"{name}.")]:
            plain[name] = [f"{key.partition('.')[2]}={plain.pop(key)}" for key in keys]
    return plain
