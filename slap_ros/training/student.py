"""The model under training, and its step."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from slap_ros.augmentation.effects import to_batch
from slap_ros.augmentation.geometry import random_view
from slap_ros.boxes import Box, corners, positives
from slap_ros.config import Settings
from slap_ros.head_shoulder import underlying
from slap_ros.images import fitted
from slap_ros.messages import Batch
from slap_ros.models.calibration import Corrections, corrected, shape_key
from slap_ros.models.devices import pick_device
from slap_ros.models.protocol import Detector, Evidence, Target, traits
from slap_ros.models.registry import resolve_classes
from slap_ros.sources.labelled import respell
from slap_ros.training.retention import Retention, dense_layers

WARM_UP = 10  # steps
CLIP = 0.1
CROPS = 16  # that retention is measured on
UNDAMPED = 0.25  # of the learning rate: undamped steps are that much larger in effect


def _trainable(network: nn.Module) -> list[Tensor]:
    return [weight for weight in network.parameters() if weight.requires_grad]


def _statistics(network: nn.Module) -> list[Tensor]:
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    return [one for norm in norms for one in norm.buffers() if one.is_floating_point()]


def _mixes_precision(precision: str, device: torch.device) -> bool:
    """bf16 is slower than fp32 where it has to be emulated."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()


class Student:
    """It trains in evaluation mode, unless its adapter says otherwise: batches are too small to
    keep a pretrained network's normalisation statistics."""

    def __init__(self, detector: Detector, settings: Settings) -> None:
        self._detector, self._settings = detector, settings
        self._device = pick_device(settings)
        self._mixed = getattr(detector, "mixed_precision", False) and _mixes_precision(
            settings.training.precision, torch.device(self._device)
        )
        self.traits = traits(detector)
        own = detector.classes.values()
        self.learns = underlying(resolve_classes(settings.classes, own), own)
        self._ids = {name: n for n, name in detector.classes.items() if name in self.learns}
        self._seen: set[int] = set()

        network = detector.network.eval()
        network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._retains = settings.training.retain and not settings.lean
        if self._retains:
            dense = {layer.weight for layer in dense_layers(network)}
            for weight in {*network.parameters()} - dense:
                weight.requires_grad_(False)
        self.average: nn.Module = copy.deepcopy(network)  # this is what is offered to the gate
        self._weights = _trainable(network)
        self._followed, self._averages = (
            _trainable(one) + _statistics(one) for one in (network, self.average)
        )
        # The optimizer moves these from zero, so that a step can be damped before it is taken.
        self._changes = [torch.zeros_like(weight) for weight in self._weights]
        rate = settings.training.learning_rate * (1 if self._retains or settings.lean else UNDAMPED)
        self._optimizer = torch.optim.Adam(self._changes, rate, betas=(0.9, 0.99), fused=True)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer, lambda step: min(1.0, (step + 1) / WARM_UP)
        )
        self._retention: Retention | None = None

    def measure_retention(self, frames: Sequence[np.ndarray]) -> None:
        if not self._retains:
            return
        rng = np.random.default_rng(self._settings.seed)
        canvas = fitted(frames[-1].shape[1], frames[-1].shape[0], self._settings.input_size)
        crops = [
            random_view(frames[index % len(frames)], [], canvas, rng.uniform(1, 5), rng).image
            for index in range(CROPS)
        ]
        batches = (to_batch(crops[i : i + 4], self._device) for i in range(0, CROPS, 4))
        self._retention = Retention(self._detector.network, batches)

    def step(self, batch: Batch, corrections: Corrections) -> list[float]:
        """Returns each image's loss. If one is not finite, no step is taken."""
        size = batch.images.shape[2], batch.images.shape[1]
        targets = [self._target(boxes, size, corrections) for boxes in batch.boxes]
        self._seen.update(number for target in targets for number in target.classes.tolist())
        sought = frozenset(self._ids.values())
        evidence = Evidence(sought, frozenset(self._seen) if self._retention else sought)
        images = to_batch(batch.images, self._device)
        with torch.autocast(images.device.type, torch.bfloat16, self._mixed):
            losses = self._detector.losses(images, targets, evidence)
        if losses.isfinite().all():
            self._descend(torch.autograd.grad(losses.sum(), self._weights, materialize_grads=True))
        return losses.tolist()

    @torch.no_grad()
    def look(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The running average as an engine."""
        boxes, scores = self.average(to_batch([image], self._device))
        return boxes[0].cpu().numpy(), scores[0].cpu().numpy()

    @torch.no_grad()
    def _descend(self, gradients: Sequence[Tensor]) -> None:
        for change, gradient in zip(self._changes, gradients, strict=True):
            if change.grad is None:
                change.grad = torch.empty_like(change)  # the fused step needs the same layout
            change.grad.copy_(gradient)
        self._damp([change.grad for change in self._changes if change.grad is not None])
        nn.utils.clip_grad_norm_(self._changes, CLIP)
        self._optimizer.step()
        self._schedule.step()
        self._damp(self._changes)
        torch._foreach_add_(self._weights, self._changes)
        torch._foreach_zero_(self._changes)
        torch._foreach_lerp_(self._averages, self._followed, 1 - self._settings.training.average)

    def _damp(self, changes: Sequence[Tensor]) -> None:
        if self._retention:
            for weight, change in zip(self._weights, changes, strict=True):
                self._retention.damp(weight, change)

    def _target(self, boxes: list[Box], size: tuple[int, int], corrections: Corrections) -> Target:
        boxes = respell(boxes, self._ids)

        def uncorrected(some: list[Box]) -> Tensor:
            fractions = corners(some) / np.array(size * 2, np.float32)
            return torch.from_numpy(corrected(fractions, corrections.get(shape_key(*size)), -1))

        sure = positives(boxes)
        classes = torch.tensor([self._ids[box.name] for box in sure], dtype=torch.long)
        return Target(uncorrected(sure), classes, uncorrected([b for b in boxes if b.ignore]))
