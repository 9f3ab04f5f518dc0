"""Loading a transformers detector, and the input sizes that it needs."""

import re
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torchvision.ops import box_convert

from slap_ros import SlapError
from slap_ros.core.images import fitted, snapped
from slap_ros.models.adapters.hf import HUB_CONFIGS
from slap_ros.models.adapters.hf.loss import set_loss
from slap_ros.models.adapters.tensors import Normalise, fuse_frozen_norms, stretched
from slap_ros.models.hub import model_folder
from slap_ros.models.protocol import Evidence, Target

_WITH_NO_OBJECT = {"detr", "table-transformer", "yolos"}  # the others score each class alone
_FIXED_GRIDS = ("anchor_image_size", "eval_size")  # which would tie a model to its training size
# Training a ResNet's first two stages takes a quarter of each step.
_EARLY = re.compile(r"backbone\.model\.(conv1|layer[12])\.")
STRIDE = 32  # of a convolutional backbone
# These spread their position encoding over the cells of a ResNet. Only on a side of 32k + 1 do the
# first and the last cell lie on the picture's edges; on others, every box is a few pixels off.
_CELLS_ON_EDGES = {"detr", "table-transformer"}
MAX_OVERLAP = 0.6  # a set predictor should need no suppression, but gives duplicates all the same


class _HubNetwork(Normalise):
    def __init__(self, model: Any, processor: Any, stretch_to: tuple[int, int] | None) -> None:
        plain = not processor.do_normalize
        super().__init__(
            [0.0] * 3 if plain else processor.image_mean,
            [1.0] * 3 if plain else processor.image_std,
        )
        self.model, self._stretch_to = model, stretch_to
        self.exclusive = model.config.model_type in _WITH_NO_OBJECT

    def predict(self, images: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Corners and logits: the answer, then the proposals that it was refined from, if any."""
        output = self.model(pixel_values=self.normalised(stretched(images, self._stretch_to)))
        stages = [(output.pred_boxes, output.logits)]
        if output.get("enc_topk_logits") is not None:
            stages.append((output.enc_topk_bboxes, output.enc_topk_logits))
        return [(box_convert(b.float(), "cxcywh", "xyxy"), s.float()) for b, s in stages]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits = self.predict(images)[0]
        return boxes, logits.softmax(-1)[..., :-1] if self.exclusive else logits.sigmoid()


def _side_multiple(config: Any) -> int:
    """A vision transformer drops what is left of a side after whole patches, or whole windows."""
    backbone = getattr(config, "backbone_config", None) or config
    patch = getattr(backbone, "patch_size", None)
    if config.model_type in ("yolos", "rf_detr") and isinstance(patch, int):
        return patch * int(getattr(backbone, "num_windows", 1))
    return STRIDE


def _fixed_shape(config: Any, processor: Any, size: int) -> tuple[int, int] | None:
    """If the processor stretches every picture to one shape: that, with `size` as longer side."""
    if not (height := processor.size.get("height")):
        return None
    return snapped(fitted(processor.size.get("width"), height, size), _side_multiple(config))


class HubDetector:
    network: nn.Module
    mixed_precision = True
    max_overlap = MAX_OVERLAP

    def __init__(self, name: str, size: int) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = model_folder(name, [*HUB_CONFIGS, "model.safetensors"])
        try:
            config = transformers.AutoConfig.from_pretrained(folder)
            if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
                raise SlapError(f"hf:{name} is a {config.model_type} model, which is no detector.")
            config.update({key: None for key in _FIXED_GRIDS if hasattr(config, key)})
            model = transformers.AutoModelForObjectDetection.from_pretrained(
                folder, config=config, dtype=torch.float32, use_safetensors=True
            )
            processor = transformers.AutoImageProcessor.from_pretrained(folder)
        except (OSError, ValueError) as error:
            raise SlapError(f"Cannot load hf:{name}: {error}") from error
        fuse_frozen_norms(model)
        for key, weight in model.named_parameters():
            weight.requires_grad_(not _EARLY.search(key))
        self.side_multiple = _side_multiple(config)
        self.side_offset = int(config.model_type in _CELLS_ON_EDGES)
        self.stretch_to = _fixed_shape(config, processor, size)
        self.network = self._network = _HubNetwork(model, processor, self.stretch_to).eval()
        self.multi_label = not self._network.exclusive
        self.classes = {int(i): label for i, label in config.id2label.items() if label != "N/A"}

    def losses(self, images: Tensor, targets: list[Target], evidence: Evidence) -> Tensor:
        losses = [
            set_loss(*one, evidence, self._network.exclusive)
            for boxes, logits in self._network.predict(images)
            for one in zip(boxes, logits, targets, strict=True)
        ]
        return torch.stack(losses).view(-1, len(targets)).sum(0)
