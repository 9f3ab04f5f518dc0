"""The lean networks: a body, and a box with its scores at each cell."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from slap_ros import SlapError
from slap_ros.models.adapters.dense_loss import dense_losses
from slap_ros.models.adapters.lean.backbones import BACKBONES, Backbone
from slap_ros.models.adapters.tensors import cell_centres, sides
from slap_ros.models.protocol import Evidence, Target

STRIDE = 8
WIDTH = 48  # channels of the head on a backbone

# Networks with no pretrained part. Each layer: channels, kernel size, stride, dilation.
PLAIN = {
    "fcn4": [(12, 5, 2, 1), (24, 3, 2, 1), (32, 5, 2, 1), (48, 5, 1, 2)],
    "fcn4-wide": [(14, 5, 2, 1), (26, 3, 2, 1), (36, 5, 2, 1), (52, 5, 1, 2)],
    "fcn12": [
        *[(12, 5, 2, 1), (24, 3, 2, 1), (24, 3, 1, 1), (40, 3, 2, 1)],
        *[(40, 3, 1, dilation) for dilation in (1, 2, 1, 3, 1, 5, 2, 1)],
    ],
}


def _unit(
    inputs: int, outputs: int = WIDTH, size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2 * dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _output(inputs: int, biases: list[float]) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, len(biases), 1)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(torch.tensor(biases))
    return layer


def _onto(coarse: Tensor, fine: Tensor) -> Tensor:
    return fine + functional.interpolate(coarse, fine.shape[2:])


class _Pyramid(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.fine, self.coarse = backbone.fine, backbone.coarse
        self.from_fine, self.from_coarse = (_unit(width, size=1) for width in backbone.widths)
        # A view that is wide enough for objects that fill the picture.
        self.context = nn.Sequential(_unit(WIDTH, stride=2), _unit(WIDTH), _unit(WIDTH))
        self.head = _unit(WIDTH)

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images)
        coarse = self.from_coarse(self.coarse(fine))
        return self.head(_onto(_onto(self.context(coarse), coarse), self.from_fine(fine)))


class _LeanNetwork(nn.Module):
    """A box and its scores at each cell of the body's features."""

    def __init__(self, body: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.body = body
        # The centre's offset, and the log of the size.
        self.shapes = _output(width, [0.0, 0.0, 1.0, 1.0])
        self.logits = _output(width, [-4.5] * classes)

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.body((images - 0.45) / 0.225)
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


def _body(name: str, pretrained: bool) -> tuple[nn.Module, int]:
    if name in BACKBONES:
        return _Pyramid(BACKBONES[name](pretrained)), WIDTH
    if name not in PLAIN:
        raise SlapError(f"There is no lean:{name}. There are: {', '.join([*BACKBONES, *PLAIN])}.")
    widths = [3, *(layer[0] for layer in PLAIN[name])]
    return nn.Sequential(*map(_unit, widths, *zip(*PLAIN[name], strict=True))), widths[-1]


class LeanDetector:
    network: nn.Module
    mixed_precision = True
    max_overlap, merge_from = 0.6, 0.7  # several cells learn each object, and their mean fits best

    def __init__(self, name: str, classes: dict[int, str], pretrained: bool) -> None:
        self.classes = classes
        self.network = self._network = _LeanNetwork(*_body(name, pretrained), len(classes)).eval()

    def losses(self, images: Tensor, targets: list[Target], evidence: Evidence) -> Tensor:
        outputs = self._network.train().predict(images)  # its norms learn their statistics too
        self._network.eval()
        return dense_losses(*outputs, targets, evidence)
