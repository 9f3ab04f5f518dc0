"""The `lean:` family: small fully convolutional detectors. They know no class until trained."""

from typing import TYPE_CHECKING

from slap_ros import SlapError
from slap_ros.models.adapters.family import Family, LoadRequest

if TYPE_CHECKING:
    from slap_ros.models.protocol import Detector


def _load(request: LoadRequest) -> "Detector":
    from slap_ros.models.adapters.lean.detector import LeanDetector

    if not request.classes:
        raise SlapError(
            f"lean:{request.name} knows no class until it is trained: it can only be a student."
        )
    return LeanDetector(request.name, request.classes, request.pretrained)


FAMILY = Family(
    _load,
    # A student that starts from nothing needs many more, larger and cheaper steps.
    as_student={
        "int8": True,
        "augmentation.crop": 0.45,
        "training.batch_size": 8,
        "training.views_per_frame": 120,
        "training.learning_rate": 4e-3,
        "training.average": 0.98,
        "training.hard_negatives": 0.25,
        "gate.every_steps": 300,
    },
    from_scratch=True,
)
