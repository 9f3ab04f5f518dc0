"""The model under training, and its step."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from slap_ros.augmentation.effects import to_batch
from slap_ros.augmentation.geometry import random_placement, warp
from slap_ros.core.boxes import Box, positives
from slap_ros.core.classes import network_classes, resolve_classes, respell
from slap_ros.core.detections import corners
from slap_ros.core.images import fitted, input_shape, shrink
from slap_ros.core.messages import Batch
from slap_ros.core.settings.schema import Settings
from slap_ros.core.teacher_views import INVERTED
from slap_ros.models.adapters.tensors import stretched
from slap_ros.models.protocol import Detector, Evidence, Target, traits
from slap_ros.models.registry import family_of, load_detector
from slap_ros.models.runtime.devices import pick_device
from slap_ros.training.distillation import distilled_losses, is_distilled
from slap_ros.training.gradient_projection import GradientProjection, freeze_unprojected
from slap_ros.training.optimizer import Adam, Ema, trainable_weights
from slap_ros.training.regularizer import Regularizer

PROJECTION_CROPS = 16  # that the gradient projection is fitted on
UNPROJECTED_RATE = 0.25  # of the learning rate: without the projection, a step goes further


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
        self.learns = frozenset(network_classes(resolve_classes(settings.classes, own), own))
        self._ids = {name: n for n, name in detector.classes.items() if name in self.learns}
        self._seen: set[int] = set()

        network = self._on_device(detector.network)
        from_scratch = family_of(settings.student_spec).from_scratch
        self._retains = settings.training.retain and not from_scratch
        if self._retains:
            freeze_unprojected(network)
        self._pretrained = self._load_pretrained() if is_distilled(detector) else None
        self._regularizer = Regularizer.of(detector, self._pretrained, settings)
        rate = settings.training.learning_rate * (
            1 if self._retains or from_scratch else UNPROJECTED_RATE
        )
        self.optimizer = Adam(trainable_weights(network), rate)
        self._ema = Ema(network, settings.training.average)
        self.ema = self._ema.network  # this is what is offered to the gate

    def step(self, batch: Batch) -> list[float]:
        """One weight update. Returns each image's loss; if one is not finite, nothing changes."""
        regularizer = self._regularizer if self._retains_on(batch) else Regularizer()

        # The loss on the robot's own images, and on synthetic ones of other classes.
        with torch.autocast(torch.device(self._device).type, torch.bfloat16, self._mixed):
            losses = self._losses(batch)
            loss = losses.mean() + regularizer.rehearsal_loss()
        if not loss.isfinite():
            return losses.tolist()

        gradients = self.optimizer.backward(loss)
        with torch.no_grad():
            # Adam rescales each weight alone, so the projection is applied before it and after.
            regularizer.project(gradients)
            updates = self.optimizer.updates()
            regularizer.project(updates)

            # Take the step, go a little of the way back, and let the EMA follow.
            torch._foreach_add_(self.optimizer.weights, updates)
            regularizer.pull_back()
            self._ema.update()
        return losses.tolist()

    def fit_projection(self, frames: Sequence[np.ndarray]) -> None:
        if not self._retains:
            return
        rng = np.random.default_rng(self._settings.seed)
        canvas = fitted(frames[-1].shape[1], frames[-1].shape[0], self._settings.input_size)

        def close_ups(first: int) -> Tensor:
            zooms = rng.uniform(1, 5, 4)
            images = [
                shrink(frames[i % len(frames)], [], round(max(canvas) * zoom))[0]
                for i, zoom in enumerate(zooms, first)
            ]
            placements = [
                random_placement(image, [], canvas, zoom, rng)
                for image, zoom in zip(images, zooms, strict=True)
            ]
            return self._sized(warp(images, placements, canvas, self._device))

        batches = map(close_ups, range(0, PROJECTION_CROPS, 4))
        self._regularizer.projection = GradientProjection(self._detector.network, batches)

    @torch.no_grad()
    def run_ema(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The EMA network as an `Engine`."""
        boxes, scores = self.ema(to_batch([image], self._device))
        return boxes[0].cpu().numpy(), scores[0].cpu().numpy()

    def _retains_on(self, batch: Batch) -> bool:
        """A thermal camera's model has no use for what was learnt of daylight, once the user has
        named the classes that matter."""
        is_thermal = {*batch.views} == {INVERTED}
        return self._retains and not (is_thermal and self._settings.classes)

    def _losses(self, batch: Batch) -> Tensor:
        size = batch.images.shape[2], batch.images.shape[1]
        targets = [self._target(boxes, size) for boxes in batch.boxes]
        self._seen.update(number for target in targets for number in target.classes.tolist())
        sought = frozenset(self._ids.values())
        evidence = Evidence(
            sought, frozenset(self._seen) if self._regularizer.projection else sought
        )
        hard = self._sized(to_batch(batch.images, self._device))
        if not self._pretrained:
            return self._detector.losses(hard, targets, evidence)
        easy = hard if batch.easy is None else self._sized(to_batch(batch.easy, self._device))
        return distilled_losses(self._detector, self._pretrained, hard, easy, targets, evidence)

    def _load_pretrained(self) -> Detector:
        pretrained = load_detector(self._settings.student_spec, self._settings.input_size)
        self._on_device(pretrained.network).requires_grad_(False)
        return pretrained

    def _on_device(self, network: nn.Module) -> nn.Module:
        network.eval().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network

    def _sized(self, images: Tensor) -> Tensor:
        """With the sides that the network is served at."""
        size = images.shape[3], images.shape[2]
        wanted = input_shape(size, self.traits)
        images = stretched(images, wanted if wanted != size else None)
        return images.contiguous(memory_format=torch.channels_last)

    def _target(self, boxes: list[Box], size: tuple[int, int]) -> Target:
        def fractions(some: list[Box]) -> Tensor:
            return torch.from_numpy(corners(some) / np.array(size * 2, np.float32))

        boxes = respell(boxes, self._ids)
        sure = positives(boxes)
        classes = torch.tensor([self._ids[box.name] for box in sure], dtype=torch.long)
        return Target(fractions(sure), classes, fractions([box for box in boxes if box.ignore]))
