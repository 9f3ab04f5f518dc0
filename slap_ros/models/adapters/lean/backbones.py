"""Slices of ImageNet classifiers, for the lean student to start from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from slap_ros.models.hub import model_folder


@dataclass(frozen=True)
class Backbone:
    fine: nn.Module  # from the image to stride 8
    coarse: nn.Module  # from there to stride 16
    widths: tuple[int, int]


def classifier(name: str, pretrained: bool) -> Any:
    model = timm.create_model(name)
    if pretrained:
        folder = model_folder(f"timm/{name}", ["model.safetensors"])
        model.load_state_dict(load_file(folder / "model.safetensors"))
    return model


def _resnet18(pretrained: bool) -> Backbone:
    """Three stages, with the stronger half of their channels."""
    net = classifier("resnet18.a1_in1k", pretrained)
    del net.layer1[1]  # at stride 4 a block costs the most, and tells the least
    stream = _stronger_half(net.bn1)
    _keep(net.conv1, net.bn1, torch.arange(3), stream)
    for stage in (net.layer1, net.layer2, net.layer3):
        before = stream
        if skip := stage[0].downsample:
            stream = _stronger_half(skip[1], *(block.bn2 for block in stage))
            _keep(skip[0], skip[1], before, stream)
        for block in stage:
            inner = _stronger_half(block.bn1)
            _keep(block.conv1, block.bn1, before, inner)
            _keep(block.conv2, block.bn2, inner, stream)
            before = stream
    fine = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, net.layer1, net.layer2)
    return Backbone(fine, net.layer3, (64, 128))


def _stronger_half(*norms: nn.BatchNorm2d) -> Tensor:
    """The channels that most often get past the ReLU after these norms."""
    strength = torch.stack([(n.weight.abs() + n.bias).clamp(min=0) for n in norms]).sum(0)
    return strength.topk(len(strength) // 2).indices.sort().values


def _keep(conv: nn.Conv2d, norm: Any, inputs: Tensor, outputs: Tensor) -> None:
    conv.weight = nn.Parameter(conv.weight.data[outputs][:, inputs])
    conv.out_channels, conv.in_channels, norm.num_features = len(outputs), len(inputs), len(outputs)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        tensor.data = tensor.data[outputs]


def _mobilenetv4(pretrained: bool) -> Backbone:
    net = classifier("mobilenetv4_conv_small.e2400_r224_in1k", pretrained)
    return Backbone(nn.Sequential(net.conv_stem, net.bn1, *net.blocks[:2]), net.blocks[2], (64, 96))


BACKBONES: dict[str, Callable[[bool], Backbone]] = {
    "resnet18": _resnet18,
    "mobilenetv4": _mobilenetv4,
}
