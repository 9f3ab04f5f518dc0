"""The settings that stand under a heading, such as `gate.frames`."""

from typing import Literal

from slap_ros.core.settings.types import Section, setting


class LabelingSettings(Section):
    sample_rate: float = setting(
        5.0,
        "Frames a second that each camera offers to the learner. Lower it on a slow network.",
        0.1,
        30,
    )
    teacher_size: int = setting(
        0,
        "Longer side of a teacher's largest input, in pixels; 0 takes its family's. Raise it for "
        "tiny objects, or lower it to label faster.",
        0,
        4096,
    )
    quorum: int = setting(
        0,
        "Voters that must be sure of a positive; 0 means all that can see the box. With several "
        "teachers, lower it if too few boxes become labels.",
        0,
        32,
    )
    fuse: bool = setting(
        True,
        "Run each teacher at several scales and mirrored, with weighted box fusion. Turn it off "
        "to label faster, at the cost of more false labels.",
    )
    views: bool = setting(
        True,
        "Show the teachers an inverted, equalised, brightened or turned frame if they find more "
        "that way. Turn it off if the log names a view that is wrong for your camera.",
    )
    select: bool = setting(
        True,
        "Label fewer frames while the detector agrees with the teachers. Turn it off to label at "
        "an even rate.",
    )
    positive_score: float = setting(
        0.0,
        "Teacher score from which a box is a label; 0 takes its family's, which adapts in an "
        "unfamiliar scene. Raise it if `slap review` shows many false labels.",
        0,
        1,
    )
    ignore_score: float = setting(
        0.0,
        "Teacher score from which a weaker box is an ignore region; 0 takes its family's. Lower "
        "it if real objects are taught as background.",
        0,
        1,
    )
    stretch_seconds: float = setting(
        0.8,
        "One frame is labelled in each stretch of this length, or more when the view moves fast. "
        "Raise it if the teachers cannot keep up.",
        0,
        600,
    )
    block_seconds: float = setting(
        2.5,
        "Each such period has one training block and one validation block. Raise it on a slow "
        "robot, so that validation frames differ from their training neighbours.",
        0.5,
        3600,
    )


class MotionSettings(Section):
    enabled: bool = setting(
        True,
        "Give the motion blur in training the direction and speed of the camera's own motion. "
        "Turn it off for blur in all directions.",
    )
    topic: str = setting(
        "",
        "An Odometry or Imu topic that gives that motion. Set it where optical flow, the default, "
        "has too little texture.",
    )
    field_of_view: float = setting(
        70.0,
        "The camera's horizontal field of view, in degrees. Set it along with `motion.topic`.",
        5,
        360,
    )


class AugmentationSettings(Section):
    enabled: bool = setting(
        True,
        "Train on blurred, dark, foggy, rainy and noisy images. Turn it off to measure what they "
        "add; zooming and mirroring stay on.",
    )
    hard_share: float = setting(
        0.6,
        "Share of the training images that get such an effect. Lower it if the robot only ever "
        "sees good light.",
        0,
        1,
    )
    zoom: float = setting(
        1.3,
        "Largest random zoom of a training image. Raise it if objects will be nearer or further "
        "than in your footage.",
        1,
        4,
    )
    crop: float = setting(
        1.0,
        "Side of a training image, as a share of `input_size`. Lower it for faster steps if your "
        "objects are small.",
        0.1,
        1,
    )
    max_frames: int = setting(
        2000, "Most training frames that are stored. Raise it to remember more scenes.", 4, 100_000
    )
    max_megabytes: int = setting(
        1000, "Most disk space for training frames. Lower it on a small disk.", 1, 1_000_000
    )


class TrainingSettings(Section):
    batch_size: int = setting(
        2, "Images per step. Lower it if memory runs out, or raise it on a GPU.", 1, 64
    )
    views_per_frame: int = setting(
        5,
        "Training images made from each labelled frame. Training rests when they are used up, so "
        "raise it to train longer.",
        1,
        1000,
    )
    max_backlog: int = setting(
        1_000_000,
        "Most steps by which training may lag behind labelling; further steps are skipped. "
        "Raise it to train longer on a recording.",
        1,
        1_000_000,
    )
    learning_rate: float = setting(
        4e-5, "Adam's learning rate. Lower it if the log says that the student has diverged.", 0, 1
    )
    average: float = setting(
        0.97,
        "Decay of the EMA of the weights, which is what the gate judges. Lower it for very short "
        "runs.",
        0,
        0.9999,
    )
    precision: Literal["auto", "bf16", "fp32"] = setting(
        "auto",
        "`auto` trains in mixed bf16 where the hardware supports it. Set `fp32` if the loss turns "
        "NaN.",
    )
    gpu_share: float = setting(
        0.5,
        "Share of the time that training takes on a GPU that also detects. Lower it if detections "
        "come late.",
        0.01,
        1,
    )
    retain: bool = setting(
        True,
        "Guard against forgetting with gradient projection and rehearsal. Turn it off only if the "
        "model will never see another scene.",
    )
    filter: bool = setting(
        False,
        "Ignore the labels that the trained student still rejects. Turn it on for a lean student "
        "whose teachers make mistakes.",
    )
    hard_negatives: float = setting(
        0.0,
        "Largest share of the training images that are cropped around the student's false "
        "positives. Try 0.25 if a lean student fires on the background.",
        0,
        0.5,
    )
    round_steps: int = setting(
        100,
        "Steps between two rounds of filtering and mining. Raise it if the rounds take too long.",
        1,
        1_000_000,
    )
    labelled_data: str = setting(
        "", "A COCO or YOLO folder to train on as well. Set it if you have labelled images."
    )
    labelled_share: float = setting(
        0.25,
        "Share of the training images that come from that folder. Raise it if the folder is large.",
        0,
        0.9,
    )


class GateSettings(Section):
    every_steps: int = setting(
        100,
        "Steps between two candidates. Lower it for earlier promotions, at the cost of more time "
        "spent judging.",
        1,
        1_000_000,
    )
    min_blocks: int = setting(
        3,
        "Validation blocks needed before any candidate is judged. Raise it to wait for more "
        "evidence.",
        3,
        100,
    )
    frames: int = setting(
        24,
        "Most validation frames that one decision uses. Raise it for steadier decisions, which "
        "take longer.",
        4,
        1000,
    )
    min_gain: float = setting(
        1.0,
        "Points of agreement by which a candidate must beat version 0. Raise it for fewer, "
        "clearer promotions.",
        0,
        100,
    )
    confidence: float = setting(
        0.95, "Confidence that such a gain is not noise. Raise it for a stricter gate.", 0.8, 0.9999
    )
    shift_scores: bool = setting(
        True,
        "Shift a candidate's scores so that `threshold` keeps its meaning. Turn it off if you "
        "need the network's raw scores.",
    )
    guard_data: str = setting(
        "",
        "A COCO or YOLO folder on which no candidate may lose more than `gate.min_gain`. Set it "
        "to protect scenes that the robot seldom sees.",
    )
    max_frames: int = setting(
        200, "Most validation frames that are stored. Raise it along with `gate.frames`.", 4, 10_000
    )
    max_megabytes: int = setting(
        200, "Most disk space for validation frames. Lower it on a small disk.", 1, 100_000
    )


class ConditionsSettings(Section):
    examples: str = setting(
        "",
        "A folder with a few example images for each road or weather condition. Set it to start "
        "the condition monitor.",
    )
    model: str = setting(
        "facebook/dinov2-small",
        "The frozen DINOv2, as a hub name or a folder. Give a folder on an offline robot.",
    )
    method: Literal["supervised", "cotraining", "meta"] = setting(
        "cotraining",
        "How two cameras teach each other. With hundreds of examples, `supervised` does as well.",
    )
    max_gap: float = setting(
        1.0,
        "Most seconds between the two images of a pair. Raise it for slow or unsynchronised "
        "cameras.",
        0.001,
        150,
    )
    period: float = setting(
        2.0, "Seconds between two answers. Raise it to save processor time.", 0.05, 3600
    )
    max_pairs: int = setting(
        2000,
        "Most unlabelled pairs that are stored. Raise it if there are many conditions.",
        20,
        20_000,
    )


class PrivacySettings(Section):
    keep_days: float = setting(
        7.0,
        "Days until a stored frame is deleted. Set it to what your privacy rules allow. A "
        "replay's frames expire only once you have set it.",
        1e-5,
        36_500,
    )
    storage: Literal["disk", "memory"] = setting(
        "disk", "Set `memory` if no frame may be written to disk. A restart then loses them all."
    )
    report_pictures: bool = setting(
        True, "Show camera frames in `report.html`. Turn it off if you share the report."
    )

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
    free_megabytes: int = setting(
        500,
        "Learning pauses with less free disk space than this. Raise it if the robot records bags "
        "on the same disk.",
        0,
        10**7,
    )
    gigabytes_per_day: float = setting(
        10.0,
        "Learning pauses once it has written this much in a day. Lower it to spare an SD card.",
        0.001,
        10_000,
    )
    battery_topic: str = setting(
        "",
        "A BatteryState topic, or a Bool topic that is true when the battery is low. Set it to "
        "pause learning then.",
    )
    least_charge: float = setting(
        0.3,
        "Charge below which learning pauses, unless the robot is charging. Raise it to save more "
        "battery.",
        0,
        0.9,
    )
