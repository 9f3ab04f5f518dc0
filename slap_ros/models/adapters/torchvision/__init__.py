"""The `torchvision:` family: SSD, RetinaNet, FCOS and the R-CNNs, by name or from a file."""

from typing import TYPE_CHECKING

from slap_ros.models.adapters.family import Family, LoadRequest

if TYPE_CHECKING:
    from slap_ros.models.protocol import Detector


def _load(request: LoadRequest) -> "Detector":
    from slap_ros.models.adapters.torchvision.detector import VisionDetector, load_model

    return VisionDetector(*load_model(request.name))


FAMILY = Family(_load)
