"""The settings that stand under a heading, such as `gate.frames`."""

from typing import Literal

from slap_ros.core.settings.types import Section, setting


class LabelingSettings(Section):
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


class MotionSettings(Section):
    enabled: bool = setting(True, "Aim and size motion blur by the camera's motion.")
    topic: str = setting("", "An Odometry or Imu topic. Without one, optical flow is used.")
    field_of_view: float = setting(70.0, "The camera's horizontal field, in degrees.", 5, 360)


class AugmentationSettings(Section):
    enabled: bool = setting(True, "Apply the effects. Geometry stays on either way.")
    hard_share: float = setting(0.6, "Share of training images that get an effect.", 0, 1)
    zoom: float = setting(
        1.3, "Most that a training image is enlarged. It is also shrunk, a little less.", 1, 4
    )
    crop: float = setting(1.0, "Side of a training image, as a share of `input_size`.", 0.1, 1)
    max_frames: int = setting(2000, "Most training frames on disk.", 4, 100_000)
    max_megabytes: int = setting(1000, "Most disk space for training frames.", 1, 1_000_000)


class TrainingSettings(Section):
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


class GateSettings(Section):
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


class ConditionsSettings(Section):
    examples: str = setting("", "A folder with a folder of a few images for each condition.")
    model: str = setting("facebook/dinov2-small", "The frozen DINOv2: a hub name or a folder.")
    method: Literal["supervised", "cotraining", "meta"] = setting(
        "cotraining", "How the cameras teach each other. `supervised`: they do not."
    )
    max_gap: float = setting(1.0, "Most seconds between the two images of a pair.", 0.001, 150)
    period: float = setting(2.0, "Seconds between answers.", 0.05, 3600)
    max_pairs: int = setting(2000, "Most unlabelled pairs that are remembered.", 20, 20_000)


class PrivacySettings(Section):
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


class BudgetSettings(Section):
    free_megabytes: int = setting(500, "Learning pauses with less free disk than this.", 0, 10**7)
    gigabytes_per_day: float = setting(
        10.0, "Learning pauses once it has written this much within a day.", 0.001, 10_000
    )
    battery_topic: str = setting("", "A BatteryState topic, or a Bool one that is true when low.")
    least_charge: float = setting(0.3, "Learning pauses below this, unless charging.", 0, 0.9)
