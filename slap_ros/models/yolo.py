"""The `ultralytics:` family: the user's own YOLO weights. Ultralytics is AGPL, and optional."""

import os
from pathlib import Path
from typing import Any

import cv2
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from slap_ros import SlapError
from slap_ros.models.dense_loss import dense_losses
from slap_ros.models.hub import weights_file
from slap_ros.models.protocol import Evidence, Target
from slap_ros.models.tensors import cell_centres, sides, spare

GREY = 114 / 255  # of the border that Ultralytics adds


class _Network(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        # As in Ultralytics' own call, the head that needs suppression is used if there is one.
        self.head, features = model.model[-1], nn.Identity()
        # With its head out of the way, the model gives the head's inputs.
        vars(features).update(f=self.head.f, i=self.head.i)
        model.model[-1] = features
        self.body, self._strides = model, [int(stride) for stride in self.head.stride]

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        columns, rows = spare(images, max(self._strides))
        border = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
        padded = functional.pad(images, border, value=GREY)
        maps, head = self.body(padded), self.head
        branch = head.one2one if head.cv2 is None else head.one2many
        outputs = head.forward_head(maps, **branch)
        reach = outputs["boxes"].float().transpose(1, 2)
        if head.reg_max > 1:  # then each side's distance comes as a distribution
            bins = torch.arange(head.reg_max, device=reach.device)
            reach = (reach.unflatten(2, (4, head.reg_max)).softmax(3) * bins).sum(3)

        grids = [_grid(one, stride) for one, stride in zip(maps, self._strides, strict=True)]
        places, strides = torch.cat(grids).split([2, 1], 1)
        scale = sides(images)
        places = places - ((sides(padded) - scale)[:2] / 2).floor()
        boxes = torch.cat([places - reach[..., :2] * strides, places + reach[..., 2:] * strides], 2)
        return boxes / scale, outputs["scores"].float().transpose(1, 2), places / scale[:2]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits, _ = self.predict(images)
        return boxes, logits.sigmoid()


def _grid(features: Tensor, stride: int) -> Tensor:
    """Each cell's centre in pixels, and its stride."""
    places = cell_centres(features) * stride
    return torch.cat([places, torch.full_like(places[:, :1], stride)], 1)


class YoloDetector:
    network: nn.Module
    mixed_precision = True

    def __init__(self, name: str) -> None:
        path = weights_file(name, (".pt",))  # Ultralytics would download a name that it knows
        model = _load(path)
        self.classes = dict(model.names)
        self.network = self._network = _Network(model.float().requires_grad_(True)).eval()
        self.max_overlap = 1.0 if self._network.head.cv2 is None else 0.7

    def losses(self, images: Tensor, targets: list[Target], evidence: Evidence) -> Tensor:
        return dense_losses(*self._network.predict(images), targets, evidence)


def import_ultralytics() -> Any:
    # Importing it would otherwise call home, cut torch and OpenCV down to one thread, and make
    # PIL try to install a plug-in when it meets a damaged image.
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ.setdefault("OMP_NUM_THREADS", str(torch.get_num_threads()))
    threads, open_image = cv2.getNumThreads(), Image.open
    try:
        import ultralytics
    except ImportError as error:
        raise SlapError(
            "An ultralytics: model needs Ultralytics, which is AGPL: pip install ultralytics"
        ) from error
    cv2.setNumThreads(threads)
    Image.open = open_image
    return ultralytics


def _load(path: Path) -> Any:
    ultralytics = import_ultralytics()
    try:
        loaded = ultralytics.YOLO(path)
    except Exception as error:  # unpickling can raise anything
        raise SlapError(f"Cannot load ultralytics:{path}: {error}") from error
    if not hasattr(loaded.model.model[-1], "forward_head") or loaded.task == "obb":
        raise SlapError(f"ultralytics:{path} is not a YOLO model that gives upright boxes.")
    return loaded.model
