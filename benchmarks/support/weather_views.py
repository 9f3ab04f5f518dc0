"""The `weather` photos as two views: each one's left and right half."""

from typing import Any

import numpy as np
import torch

from slap_ros.conditions.embedding import IMAGENET, SIDE, Embed, Embedder
from slap_ros.core.decoding import read_image
from slap_ros.core.images import resize
from slap_ros.models.adapters.lean.backbones import classifier
from slap_ros.models.adapters.tensors import Normalise
from support.runner import Bench


def _resnet() -> Embed:
    network, scaling = classifier("resnet50.a1_in1k", True).eval(), Normalise(*IMAGENET)
    network.reset_classifier(0)
    network.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def embed(image: np.ndarray) -> np.ndarray:
        pixels = torch.tensor(resize(image, (SIDE, SIDE))[None]).permute(0, 3, 1, 2) / 255
        return network(scaling.normalised(pixels))[0].numpy()

    return embed


def embed(bench: Bench, backbone: str) -> dict[str, Any]:
    model = (
        _resnet() if backbone == "resnet50" else Embedder(bench.settings.conditions.model, "cpu")
    )
    files = sorted((bench.data / "weather").glob("*/*.jpg"))
    vectors = [[model(half) for half in np.array_split(read_image(f), 2, 1)] for f in files]
    np.save(bench.output / f"{backbone}.npy", np.swapaxes(vectors, 0, 1))
    return {"names": [file.parent.name for file in files]}


def load(bench: Bench, backbone: str) -> tuple[np.ndarray, np.ndarray]:
    """The embeddings, by view and then photo, and each photo's class."""
    classes = np.unique(bench.result("embed", backbone)["names"], return_inverse=True)[1]
    return np.load(bench.output / f"{backbone}.npy").astype(np.float32), classes
