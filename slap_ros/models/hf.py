"""The `hf:` family: DETR models from transformers, by hub name or from a local folder."""

from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from torch import Tensor, nn
from torchvision.ops import box_convert

from slap_ros import SlapError
from slap_ros.models.protocol import Evidence, Target
from slap_ros.models.set_loss import set_loss

_FILES = ["config.json", "preprocessor_config.json", "model.safetensors"]


class _Network(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, model: nn.Module, processor: Any) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("mean", torch.tensor(processor.image_mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(processor.image_std).view(1, 3, 1, 1))

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor]:
        output = self.model(pixel_values=(images - self.mean) / self.std)
        return box_convert(output.pred_boxes.float(), "cxcywh", "xyxy"), output.logits.float()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits = self.predict(images)
        return boxes, logits.softmax(-1)[..., :-1]


class HubDetector:
    network: nn.Module

    def __init__(self, name: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            folder = _folder(name)
            config = transformers.AutoConfig.from_pretrained(folder)
            if config.model_type != "detr":
                raise SlapError(f"hf:{name} is a {config.model_type} model; hf: takes DETR models.")
            model = transformers.AutoModelForObjectDetection.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True
            )
            processor = transformers.AutoImageProcessor.from_pretrained(folder)
        except (OSError, ValueError) as error:
            raise SlapError(f"Cannot load hf:{name}: {error}") from error
        self.network = self._network = _Network(model, processor).eval()
        self.classes = {int(i): label for i, label in config.id2label.items() if label != "N/A"}

    def losses(self, images: Tensor, targets: list[Target], evidence: Evidence) -> Tensor:
        # Matching needs the CPU anyway, and the rest of the loss is too small to gain from a GPU.
        boxes, logits = (tensor.cpu() for tensor in self._network.predict(images))
        each = zip(boxes, logits, targets, strict=True)
        return torch.stack([set_loss(*one, evidence) for one in each])


def _folder(name: str) -> Path:
    """Where the model's files are. The hub is asked only for what is not cached."""
    if (local := Path(name).expanduser()).is_dir():
        return local
    if all(isinstance(huggingface_hub.try_to_load_from_cache(name, file), str) for file in _FILES):
        return Path(str(huggingface_hub.try_to_load_from_cache(name, _FILES[0]))).parent
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=_FILES))
