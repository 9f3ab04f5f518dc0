"""A frozen DINOv2 (Oquab et al.), which turns a picture into one vector."""

from collections.abc import Callable

import numpy as np
import torch
import transformers

from slap_ros import SlapError
from slap_ros.core.images import resize
from slap_ros.models.adapters.tensors import Normalise
from slap_ros.models.hub import model_folder

SIDE = 224
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
Embed = Callable[[np.ndarray], np.ndarray]


class Embedder(Normalise):
    def __init__(self, name: str, device: str) -> None:
        super().__init__(*IMAGENET)
        transformers.logging.disable_progress_bar()
        folder = model_folder(name, ["config.json", "model.safetensors"])
        try:
            self.model = transformers.AutoModel.from_pretrained(folder, use_safetensors=True)
        except (OSError, ValueError) as error:
            raise SlapError(f"Cannot load {name}: {error}") from error
        if not (kind := self.model.config.model_type).startswith("dinov2"):
            raise SlapError(f"'conditions.model' must be a DINOv2, and {name} is a {kind}.")
        self.to(device).eval()

    @torch.inference_mode()
    def forward(self, image: np.ndarray) -> np.ndarray:
        """The mean of the patches' tokens. The class token says more of the objects in view."""
        pixels = torch.tensor(resize(image, (SIDE, SIDE)), device=self.mean.device)
        tokens = self.model(self.normalised(pixels.permute(2, 0, 1)[None] / 255))[0][0]
        return tokens[1:].mean(0).cpu().numpy().astype(np.float16)
