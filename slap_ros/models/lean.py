"""The `lean:` family: a small fully convolutional detector. It knows no class until trained."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from slap_ros import SlapError
from slap_ros.models.backbones import BACKBONES, Backbone
from slap_ros.models.dense_loss import dense_losses
from slap_ros.models.protocol import Evidence, Target
from slap_ros.models.tensors import cell_centres, sides

STRIDE = 8
WIDTH = 48  # channels of the head


def _unit(inputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, WIDTH, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(WIDTH),
        nn.ReLU(inplace=True),
    )


def _output(biases: list[float]) -> nn.Conv2d:
    layer = nn.Conv2d(WIDTH, len(biases), 1)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(torch.tensor(biases))
    return layer


def _onto(coarse: Tensor, fine: Tensor) -> Tensor:
    return fine + functional.interpolate(coarse, fine.shape[2:])


class _Network(nn.Module):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.fine, self.coarse = backbone.fine, backbone.coarse
        self.from_fine, self.from_coarse = (_unit(width, 1) for width in backbone.widths)
        # A view that is wide enough for objects that fill the picture.
        self.context = nn.Sequential(_unit(WIDTH, stride=2), _unit(WIDTH), _unit(WIDTH))
        self.head = _unit(WIDTH)
        self.shapes = _output([0.0, 0.0, 1.0, 1.0])  # the centre's offset, and the log of the size
        self.logits = _output([-4.5] * classes)

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.fine((images - 0.45) / 0.225)
        coarse = self.from_coarse(self.coarse(fine))
        features = self.head(_onto(_onto(self.context(coarse), coarse), self.from_fine(fine)))
        shapes, logits = (
            layer(features).float().flatten(2).transpose(1, 2)
            for layer in (self.shapes, self.logits)
        )
        cells, scale = cell_centres(features), STRIDE / sides(images)
        half = shapes[..., 2:].clamp(max=6).exp() / 2
        centres = cells + shapes[..., :2] * half
        return torch.cat([centres - half, centres + half], 2) * scale, logits, cells * scale[:2]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits, _ = self.predict(images)
        return boxes, logits.sigmoid()


class LeanDetector:
    network: nn.Module
    max_overlap, merge_from = 0.6, 0.7  # several cells learn each object, and their mean fits best

    def __init__(self, name: str, classes: dict[int, str], pretrained: bool) -> None:
        if name not in BACKBONES:
            raise SlapError(f"There is no lean:{name}. There are: {', '.join(BACKBONES)}.")
        self.classes = classes
        self.network = self._network = _Network(BACKBONES[name](pretrained), len(classes)).eval()

    def losses(self, images: Tensor, targets: list[Target], evidence: Evidence) -> Tensor:
        outputs = self._network.train().predict(images)  # its norms learn their statistics too
        self._network.eval()
        return dense_losses(*outputs, targets, evidence)
