"""Loading a torchvision detector, and recognising one by its weights."""

import copy
import pickle
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torchvision.models import detection

from slap_ros import SlapError
from slap_ros.core.text import did_you_mean
from slap_ros.models.adapters.tensors import fuse_frozen_norms
from slap_ros.models.adapters.torchvision.networks import OneStage, TwoStage
from slap_ros.models.hub import weights_file
from slap_ros.models.protocol import Evidence, Target
from slap_ros.sources.listing import read_lines

_NO_CLASS = ("__background__", "N/A")


class VisionDetector:
    network: nn.Module
    mixed_precision = True

    def __init__(self, model: Any, names: list[str]) -> None:
        """`names` has one entry per output of the model, the background's included."""
        fuse_frozen_norms(model)
        two_stage = isinstance(model, detection.FasterRCNN)
        self.network = self._network = (TwoStage if two_stage else OneStage)(model).eval()
        self.classes = {number: name for number, name in enumerate(names) if name not in _NO_CLASS}
        self.max_overlap = (model.roi_heads if two_stage else model).nms_thresh
        self.multi_label = not two_stage  # whose box is refined for one class only
        self.stretch_to = model.transform.fixed_size

    def losses(self, images: Tensor, targets: list[Target], evidence: Evidence) -> Tensor:
        return self._network.losses(images, targets, evidence)


def load_model(name: str) -> tuple[Any, list[str]]:
    """torchvision's own model, and the name of each of its outputs."""
    architectures = torchvision.models.list_models(detection)
    if name in architectures:
        try:
            model = torchvision.models.get_model(name, weights="DEFAULT", progress=False)
        except OSError as error:
            raise SlapError(f"Cannot download torchvision:{name}: {error}") from error
        return model, _categories(name)
    if not Path(name).expanduser().exists():
        hint = did_you_mean(name, architectures)
        raise SlapError(f"torchvision:{name} is neither one of its detectors nor a file.{hint}")

    path = weights_file(name, (".pth", ".pt"))
    weights = _read_weights(path)
    listed = path.with_name("classes.txt")
    own = [line.strip() for line in read_lines(listed) if line.strip()] if listed.exists() else []
    own = [_NO_CLASS[0], *own] if own and "background" not in own[0].lower() else own
    # Some architectures have the same weights, so one that the file is named after comes first.
    misfits = []
    for architecture in sorted(architectures, key=lambda one: (one not in path.name, len(one))):
        names = [_NO_CLASS[0], *own[1:]] if own else _categories(architecture)
        for model in _variants(architecture, len(names)):
            misfit = model.load_state_dict(_fitting(weights, model), strict=False)
            if not (misfit.missing_keys or misfit.unexpected_keys):
                return model, names
            misfits.append((misfit.missing_keys + misfit.unexpected_keys, architecture))
    keys, architecture = min(misfits, key=lambda one: len(one[0]))
    if not all(re.search("cls|classification|bbox_pred|mask_fcn_logits", key) for key in keys):
        raise SlapError(
            f"{path} fits none of torchvision's detectors. The closest is {architecture}, "
            f"from which {len(keys)} tensors differ, such as {keys[0]}."
        )
    classes = f"the {len(own) - 1} classes in {listed}" if own else "COCO's classes"
    raise SlapError(
        f"{path} is a {architecture}, but not for {classes}. "
        "List its classes, one a line, in classes.txt beside it."
    )


def _variants(architecture: str, classes: int) -> Iterator[Any]:
    model = torchvision.models.get_model(
        architecture, weights=None, weights_backbone=None, num_classes=classes
    )
    yield model
    if architecture.startswith("ssdlite"):
        # Trained from ImageNet's backbone it has the full tail, which torchvision builds only
        # along with a download of those weights.
        norm = partial(nn.BatchNorm2d, eps=0.001, momentum=0.03)
        features = torchvision.models.mobilenet_v3_large(norm_layer=norm).features
        model.backbone = detection.ssdlite.SSDLiteFeatureExtractorMobileNet(features, 13, norm)
        anchors = model.anchor_generator.num_anchors_per_location()
        channels = [672, 960, 512, 256, 256, 128]
        model.head = detection.ssdlite.SSDLiteHead(channels, anchors, classes, norm)
        yield model


def _fitting(weights: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """Less those that the model has in another shape."""
    fitting, ours = copy.copy(weights), model.state_dict()
    for key in weights.keys() & ours.keys():
        if weights[key].shape != ours[key].shape:
            del fitting[key]
    return fitting


def _categories(architecture: str) -> list[str]:
    return list(torchvision.models.get_model_weights(architecture)["DEFAULT"].meta["categories"])


def _read_weights(path: Path) -> Any:
    try:
        saved = torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
        raise SlapError(f"{path} must hold a state_dict, as torch.save writes it.") from error
    return saved.get("model", saved)  # torchvision's training script nests it
