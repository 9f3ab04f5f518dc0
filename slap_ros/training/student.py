"""The model under training, and its step."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from slap_ros.augmentation.effects import Effects, to_batch
from slap_ros.augmentation.geometry import random_placement, warp
from slap_ros.augmentation.policy import draw_effect
from slap_ros.core.boxes import Box, corners, positives
from slap_ros.core.classes import resolve_classes, respell
from slap_ros.core.head_shoulder import underlying
from slap_ros.core.images import fitted, shrink, snapped
from slap_ros.core.messages import Batch
from slap_ros.core.settings.schema import Settings
from slap_ros.core.teacher_views import INVERTED
from slap_ros.models.adapters.tensors import stretched
from slap_ros.models.protocol import Detector, Evidence, Target, traits
from slap_ros.models.registry import family_of, load_detector
from slap_ros.models.runtime.devices import pick_device
from slap_ros.training.distillation import distilled_losses, is_distilled
from slap_ros.training.gradient_projection import GradientProjection, dense_layers
from slap_ros.training.optimizer import Optimizer
from slap_ros.training.rehearsal import Rehearsal, can_rehearse

CROPS = 16  # that retention is measured on
UNPROJECTED_RATE = 0.25  # of the learning rate: undamped steps are that much larger in effect
REHEARSED = 4  # images a step
REHEARSAL_WEIGHT = 2.0
_UNLABELLED = Target(torch.zeros(0, 4), torch.zeros(0, dtype=torch.long), torch.zeros(0, 4))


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
        self._retains = (
            settings.training.retain and not family_of(settings.student_spec).from_scratch
        )
        if self._retains:
            dense = {layer.weight for layer in dense_layers(network)}
            for weight in {*network.parameters()} - dense:
                weight.requires_grad_(False)
        self._pretrained = self._load_pretrained() if is_distilled(detector) else None
        retained = self._pretrained if self._retains else None
        rate = settings.training.learning_rate * (
            1
            if self._retains or family_of(settings.student_spec).from_scratch
            else UNPROJECTED_RATE
        )
        self.optimizer = Optimizer(
            network, rate, settings.training.average, retained.network if retained else None
        )
        self.ema = self.optimizer.ema  # this is what is offered to the gate
        self._rehearsal: Rehearsal | None = None
        if retained and can_rehearse(retained):
            self._rehearsal = Rehearsal(retained, self._device, settings.seed)
        self._rng = np.random.default_rng(settings.seed)
        self._effects = Effects(settings.seed, self._device)

    def fit_projection(self, frames: Sequence[np.ndarray]) -> None:
        if not self._retains:
            return
        rng = np.random.default_rng(self._settings.seed)
        canvas = fitted(frames[-1].shape[1], frames[-1].shape[0], self._settings.input_size)

        def close_ups(first: int) -> Tensor:
            zooms, chosen = rng.uniform(1, 5, 4), np.arange(first, first + 4) % len(frames)
            each = zip(chosen, zooms, strict=True)
            images = [shrink(frames[i], [], round(max(canvas) * zoom))[0] for i, zoom in each]
            placements = [
                random_placement(image, [], canvas, zoom, rng)
                for image, zoom in zip(images, zooms, strict=True)
            ]
            return self._sized(warp(images, placements, canvas, self._device))

        batches = map(close_ups, range(0, CROPS, 4))
        self.optimizer.projection = GradientProjection(self._detector.network, batches)

    def step(self, batch: Batch) -> list[float]:
        """Returns each image's loss. If one is not finite, no step is taken."""
        size = batch.images.shape[2], batch.images.shape[1]
        targets = [self._target(boxes, size) for boxes in batch.boxes]
        self._seen.update(number for target in targets for number in target.classes.tolist())
        sought = frozenset(self._ids.values())
        evidence = Evidence(sought, frozenset(self._seen) if self.optimizer.projection else sought)
        # Retention keeps what was learnt of daylight. A thermal camera's model has no use for that,
        # once the user has said that the other classes may go.
        retains = not (self._settings.classes and {*batch.views} == {INVERTED})
        with torch.autocast(torch.device(self._device).type, torch.bfloat16, self._mixed):
            losses = self._losses(batch, targets, evidence)
            total = losses.mean() + (REHEARSAL_WEIGHT * self._rehearsal_loss() if retains else 0)
        if total.isfinite():
            self.optimizer.step(total, retains)
        return losses.tolist()

    def _losses(self, batch: Batch, targets: list[Target], evidence: Evidence) -> Tensor:
        hard = self._sized(to_batch(batch.images, self._device))
        if not self._pretrained:
            return self._detector.losses(hard, targets, evidence)
        easy = hard if batch.easy is None else self._sized(to_batch(batch.easy, self._device))
        return distilled_losses(self._detector, self._pretrained, hard, easy, targets, evidence)

    def _rehearsal_loss(self) -> Tensor | float:
        if not (self._rehearsal and self._pretrained):
            return 0.0
        easy = self._rehearsal.draw(REHEARSED)
        specs = [draw_effect(self._settings, (0, 0), self._rng) for _ in range(REHEARSED // 2)]
        with torch.autocast(easy.device.type, enabled=False):
            changed = self._effects.apply(easy[: len(specs)], specs, self._settings.input_size)
        hard = torch.cat([changed, easy[len(specs) :]])
        targets, evidence = [_UNLABELLED] * REHEARSED, Evidence(frozenset(), frozenset())
        return distilled_losses(
            self._detector, self._pretrained, hard, easy, targets, evidence
        ).mean()

    def _load_pretrained(self) -> Detector:
        pretrained = load_detector(self._settings.student_spec, self._settings.input_size)
        network = pretrained.network.eval().requires_grad_(False)
        network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return pretrained

    def _sized(self, images: Tensor) -> Tensor:
        """With the sides that the network is served at."""
        size = images.shape[3], images.shape[2]
        wanted = snapped(
            size, self.traits.get("side_multiple", 1), self.traits.get("side_offset", 0)
        )
        images = stretched(images, wanted if wanted != size else None)
        return images.contiguous(memory_format=torch.channels_last)

    @torch.no_grad()
    def run_ema(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The running average as an engine."""
        boxes, scores = self.ema(to_batch([image], self._device))
        return boxes[0].cpu().numpy(), scores[0].cpu().numpy()

    def _target(self, boxes: list[Box], size: tuple[int, int]) -> Target:
        def fractions(some: list[Box]) -> Tensor:
            return torch.from_numpy(corners(some) / np.array(size * 2, np.float32))

        boxes = respell(boxes, self._ids)
        sure = positives(boxes)
        classes = torch.tensor([self._ids[box.name] for box in sure], dtype=torch.long)
        return Target(fractions(sure), classes, fractions([box for box in boxes if box.ignore]))
