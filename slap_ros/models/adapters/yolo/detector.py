"""Loading an Ultralytics YOLO, and running it without its post-processing."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import filelock
import torch
from packaging.version import Version
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from slap_ros import SlapError
from slap_ros.models.adapters.tensors import cell_centres, sides, spare
from slap_ros.models.adapters.yolo.loss import HeadOutput, YoloLoss
from slap_ros.models.hub import downloads, local_path, weights_file
from slap_ros.models.protocol import Evidence, Target

GREY = 114 / 255  # of the border that Ultralytics adds
MAX_OVERLAP = 0.7  # the IoU at which Ultralytics suppresses boxes when it validates
TESTED = "8.4.277"  # the loss calls parts of Ultralytics that change between its releases
INSTALL = f"pip install --no-deps ultralytics=={TESTED}"


class _YoloNetwork(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        # As in Ultralytics' own call, the head that needs suppression is used if there is one.
        self.head, features = model.model[-1], nn.Identity()
        # With its head out of the way, the model gives the head's inputs.
        vars(features).update(f=self.head.f, i=self.head.i)
        model.model[-1] = features
        self.body, self.strides = model, [int(stride) for stride in self.head.stride]

    def predict(self, images: Tensor) -> HeadOutput:
        columns, rows = spare(images, max(self.strides))
        border = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
        padded = functional.pad(images, border, value=GREY)
        maps, head = self.body(padded), self.head
        branch = head.one2one if head.cv2 is None else head.one2many
        outputs = head.forward_head(maps, **branch)
        reach = distances = outputs["boxes"].float().transpose(1, 2)
        if head.reg_max > 1:  # then each side's distance comes as a distribution
            bins = torch.arange(head.reg_max, device=reach.device)
            reach = (distances.unflatten(2, (4, head.reg_max)).softmax(3) * bins).sum(3)

        grids = [_grid(one, stride) for one, stride in zip(maps, self.strides, strict=True)]
        anchors, strides = torch.cat(grids).split([2, 1], 1)
        scale = sides(images)
        anchors = anchors - ((sides(padded) - scale)[:2] / 2).floor()
        corners = anchors - reach[..., :2] * strides, anchors + reach[..., 2:] * strides
        logits = outputs["scores"].float().transpose(1, 2)
        return HeadOutput(torch.cat(corners, 2), logits, distances, anchors, strides, scale)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        output = self.predict(images)
        return output.boxes / output.sides, output.logits.sigmoid()


def _grid(features: Tensor, stride: int) -> Tensor:
    """Each cell's centre in pixels, and its stride."""
    anchor_points = cell_centres(features) * stride
    return torch.cat([anchor_points, torch.full_like(anchor_points[:, :1], stride)], 1)


class YoloDetector:
    network: nn.Module
    mixed_precision = True

    def __init__(self, name: str) -> None:
        model = _load(_weights(name))
        self.classes = dict(model.names)
        self.network = self._network = _YoloNetwork(model.float().requires_grad_(True)).eval()
        head = self._network.head
        one_to_one = head.cv2 is None
        self.max_overlap = 1.0 if one_to_one else MAX_OVERLAP
        # Those whose output a later layer reads again: the stages of the backbone and the neck.
        self.feature_layers = [model.model[index] for index in sorted({*model.save})]
        self._loss = YoloLoss(head.nc, head.reg_max, self._network.strides, one_to_one)

    def losses(self, images: Tensor, targets: list[Target], evidence: Evidence) -> Tensor:
        output = self._network.predict(images)
        with torch.autocast(images.device.type, enabled=False):
            return self._loss(output, targets, evidence)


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
            f"An ultralytics: model needs Ultralytics, which is AGPL: {INSTALL}"
        ) from error
    cv2.setNumThreads(threads)
    Image.open = open_image
    if Version(ultralytics.__version__) < Version(TESTED):
        raise SlapError(f"Ultralytics {ultralytics.__version__} is too old. Run: {INSTALL}")
    return ultralytics


def _weights(name: str) -> Path:
    """The named file. A missing one that has the name of a published model is downloaded."""
    import_ultralytics()
    from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES, attempt_download_asset

    if name in GITHUB_ASSETS_NAMES and not local_path(name).exists():
        try:
            downloads().mkdir(parents=True, exist_ok=True)
            # Every node starts at once, and none may see half of a file.
            with (
                filelock.FileLock(downloads() / ".lock"),
                TemporaryDirectory(dir=downloads()) as draft,
            ):
                if not local_path(name).exists():
                    Path(attempt_download_asset(Path(draft, name))).replace(downloads() / name)
        except OSError as error:
            raise SlapError(
                f"There is no file {name} here, and Ultralytics could not download it: {error}"
            ) from error
    return weights_file(name, (".pt",))


def _load(path: Path) -> Any:
    ultralytics = import_ultralytics()
    from ultralytics.nn.modules.head import WorldDetect, YOLOEDetect

    if path.suffix != ".pt":
        raise SlapError(
            f"ultralytics:{path} cannot be trained. Give the .pt file it was made from."
        )
    try:
        loaded = ultralytics.YOLO(path)
        head = loaded.model.model[-1]
    except Exception as error:  # unpickling can raise anything
        raise SlapError(f"Cannot load ultralytics:{path}: {error}") from error
    if not hasattr(head, "forward_head") or loaded.task == "obb":
        raise SlapError(f"ultralytics:{path} is not a YOLO model that gives upright boxes.")
    if isinstance(head, WorldDetect | YOLOEDetect):
        raise SlapError(
            f"ultralytics:{path} is an open-vocabulary model, as YOLO-World and YOLOE are. "
            "Give one with a fixed list of classes."
        )
    stem = next(layer for layer in loaded.model.modules() if isinstance(layer, nn.Conv2d))
    if stem.in_channels != 3:
        raise SlapError(
            f"ultralytics:{path} takes {stem.in_channels}-channel images. Give one trained on RGB, "
            "which takes grey pictures too."
        )
    return loaded.model
