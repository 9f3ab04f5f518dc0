"""Rehearsal: distillation on synthetic images, which keeps the classes that the scene lacks."""

import numpy as np
import torch
from torch import Tensor

from slap_ros.augmentation.effects import Effects
from slap_ros.augmentation.policy import draw_effect
from slap_ros.core.settings.schema import Settings
from slap_ros.models.protocol import Detector, Evidence, Target
from slap_ros.models.runtime.devices import pick_device
from slap_ros.training.distillation import distilled_losses
from slap_ros.training.synthesis import ImageSynthesizer

IMAGES = 4  # per step; half of them get an effect
WEIGHT = 2.0
_UNLABELLED = Target(torch.zeros(0, 4), torch.zeros(0, dtype=torch.long), torch.zeros(0, 4))
_NO_EVIDENCE = Evidence(frozenset(), frozenset())


class Rehearsal:
    def __init__(self, student: Detector, pretrained: Detector, settings: Settings) -> None:
        self._student, self._pretrained, self._settings = student, pretrained, settings
        device = pick_device(settings)
        self._synthesizer = ImageSynthesizer(pretrained, device, settings.seed)
        self._rng, self._effects = (
            np.random.default_rng(settings.seed),
            Effects(settings.seed, device),
        )

    def loss(self) -> Tensor:
        easy = self._synthesizer.draw(IMAGES)
        specs = [draw_effect(self._settings, (0, 0), self._rng) for _ in range(IMAGES // 2)]
        with torch.autocast(easy.device.type, enabled=False):
            degraded = self._effects.apply(easy[: len(specs)], specs, self._settings.input_size)
        hard, targets = torch.cat([degraded, easy[len(specs) :]]), [_UNLABELLED] * IMAGES
        losses = distilled_losses(
            self._student, self._pretrained, hard, easy, targets, _NO_EVIDENCE
        )
        return WEIGHT * losses.mean()
