"""Stand-ins for the pictures that a model was trained on, made from the model itself.

Its batch norms remember the mean and the variance of each channel over its training set. Noise is
changed until it has those statistics and the model finds objects of random classes in it, as in
DeepInversion (Yin et al., 2020). Distilling on the results keeps what the scene never shows.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from slap_ros.models.protocol import Detector, Evidence, Target
from slap_ros.training.hooks import watching

SIDE = 160  # pixels of an image
AT_ONCE = 8  # images, which meet the statistics together
MAX_IMAGES = 40
EVERY = 30  # training steps between new sets, so that the first step need not wait for them all
ITERATIONS = 60
LEVELS = 5  # of the pyramid that an image is the sum of. From pixels alone, it would stay noise.
DETECTION_WEIGHT = 0.1


def _norms(detector: Detector) -> list[nn.BatchNorm2d]:
    return [layer for layer in detector.network.modules() if isinstance(layer, nn.BatchNorm2d)]


def can_synthesise(pretrained: Detector) -> bool:
    return bool(_norms(pretrained))


class ImageSynthesizer:
    def __init__(self, pretrained: Detector, device: str, seed: int) -> None:
        self._pretrained, self._device = pretrained, device
        self._rng = np.random.default_rng(seed)
        self._images = torch.zeros(0, 3, SIDE, SIDE, device=device)
        self._classes: list[int] = []  # still to be shown, so that each has its turn
        self._draws = 0

    def draw(self, count: int) -> Tensor:
        """Images for one training step, each shifted and perhaps mirrored."""
        if self._draws % EVERY == 0 and len(self._images) < MAX_IMAGES:
            self._images = torch.cat([self._images, self._synthesise()])
        self._draws += 1
        chosen = self._images[self._rng.choice(len(self._images), count, replace=False).tolist()]
        shifted = chosen.roll(self._rng.integers(-16, 17, 2).tolist(), (2, 3))
        return shifted.flip(3) if self._rng.random() < 0.5 else shifted

    def _synthesise(self) -> Tensor:
        shapes = [(AT_ONCE, 3, SIDE >> level, SIDE >> level) for level in range(LEVELS)]
        pyramid = [self._noise(shape).requires_grad_() for shape in shapes]
        optimizer = torch.optim.Adam(pyramid, 0.1, betas=(0.5, 0.9))
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, ITERATIONS)
        targets = [self._random_objects() for _ in range(AT_ONCE)]
        for _ in range(ITERATIONS):
            optimizer.zero_grad()
            self._loss(_collapse(pyramid), targets).backward()
            optimizer.step()
            schedule.step()
        return _collapse(pyramid).detach().nan_to_num()

    def _loss(self, images: Tensor, targets: list[Target]) -> Tensor:
        errors: list[Tensor] = []
        norms, every = _norms(self._pretrained), frozenset(self._pretrained.classes)
        with watching(norms, lambda norm, inputs, _: errors.append(_mismatch(norm, inputs))):
            losses = self._pretrained.losses(images, targets, Evidence(every, every))
        return torch.stack(errors).mean() + DETECTION_WEIGHT * losses.mean()

    def _noise(self, shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(self._rng.normal(0, 0.1, shape).astype(np.float32)).to(self._device)

    def _random_objects(self) -> Target:
        count = int(self._rng.integers(1, 4))
        while len(self._classes) < count:
            self._classes += self._rng.permutation(list(self._pretrained.classes)).tolist()
        classes, self._classes = self._classes[:count], self._classes[count:]
        sizes = self._rng.uniform(0.2, 0.7, (count, 2))
        origins = self._rng.uniform(0, 1 - sizes)
        boxes = torch.tensor(np.hstack([origins, origins + sizes]), dtype=torch.float32)
        return Target(boxes, torch.tensor(classes), torch.zeros(0, 4))


def _collapse(pyramid: list[Tensor]) -> Tensor:
    total = pyramid[-1]
    for level in pyramid[-2::-1]:
        total = level + functional.interpolate(total, level.shape[2:], mode="bilinear")
    # In photographs the three colours mostly vary together.
    images = (0.3 * total + 0.7 * total.mean(1, keepdim=True)).sigmoid()
    return images.contiguous(memory_format=torch.channels_last)


def _mismatch(norm: nn.Module, inputs: Tensor) -> Tensor:
    """How far the inputs' mean and deviation are from the remembered ones, in deviations."""
    mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
    rows = inputs.permute(0, 2, 3, 1).reshape(-1, len(mean)).float()
    found_mean = rows.mean(0)
    found_variance = (rows.square().mean(0) - found_mean.square()).clamp(min=0)
    deviation = (variance + 1e-3).sqrt()
    offset, ratio = (found_mean - mean) / deviation, (found_variance + 1e-3).sqrt() / deviation
    return (offset.square().mean() + 1e-9).sqrt() + ((ratio - 1).square().mean() + 1e-9).sqrt()
