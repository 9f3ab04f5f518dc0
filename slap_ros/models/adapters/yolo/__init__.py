"""The `ultralytics:` family: the user's own YOLO weights. Ultralytics is AGPL, and optional."""

from typing import TYPE_CHECKING

from slap_ros.models.adapters.family import Family, LoadRequest, TeacherConfig, TeacherPass

if TYPE_CHECKING:
    from slap_ros.models.protocol import Detector


def _load(request: LoadRequest) -> "Detector":
    from slap_ros.models.adapters.yolo.detector import YoloDetector

    return YoloDetector(request.name)


FAMILY = Family(
    _load,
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
    as_teacher=TeacherConfig(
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
    may_be_distilled=True,
)
