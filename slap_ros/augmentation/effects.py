"""What makes an easy frame hard. No effect moves an object, so the frame's labels still hold.

Effects take and return float batches (N, 3, H, W) in 0..1. `level` holds one severity in 0..1
per image, shaped (N, 1, 1, 1).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import kornia
import numpy as np
import torch
from torch import Tensor

BLURS = ("motion_blur", "shake")
EFFECTS = (*BLURS, "lighting", "rain", "snow", "fog", "sensor_noise")
LONGEST_BLUR = 0.06  # of the image's longer side


def to_batch(images: Sequence[np.ndarray] | np.ndarray, device: str) -> Tensor:
    return torch.from_numpy(np.stack(list(images))).to(device).permute(0, 3, 1, 2) / 255


def to_images(batch: Tensor) -> np.ndarray:
    return (batch * 255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()


def jitter_colours(images: Tensor, seed: int) -> Tensor:
    """Variety, for half of the images. Hues stay, as they may tell the user's classes apart."""
    jitter = kornia.augmentation.ColorJitter(contrast=0.2, saturation=0.5, p=0.5)
    with torch.random.fork_rng([]):  # kornia draws from the global generator, on the CPU
        torch.default_generator.manual_seed(seed)
        jittered: Tensor = jitter(images.clamp(0, 1))
    return jittered


@dataclass(frozen=True)
class EffectSpec:
    """The effect for one image."""

    name: str = "clean"
    level: float = 0.0
    angle: float = 0.0  # of a blur


def _line(images: Tensor, reach: float, angle: Tensor) -> tuple[Tensor, Tensor]:
    """For the cells of a kernel: how far each is along a line through the centre, and how much of
    it the line covers."""
    radius = min(math.ceil(reach), min(images.shape[2:]) - 1)
    axis = torch.arange(-radius, radius + 1, device=images.device)
    x, y = axis.view(1, 1, -1), axis.view(1, -1, 1)
    cos, sin = angle.cos().view(-1, 1, 1), angle.sin().view(-1, 1, 1)
    return x * cos + y * sin, (1 - (y * cos - x * sin).abs()).clamp(0, 1)


def _blur(images: Tensor, kernels: Tensor) -> Tensor:
    """Correlate each image with its own square kernel. The kornia for Python 3.10 has no FFT
    filter, and its direct one is slower for kernels this large."""
    radius, (height, width) = kernels.shape[-1] // 2, images.shape[2:]
    padded = torch.nn.functional.pad(images, [radius] * 4, "reflect").contiguous()
    weights, size = kornia.filters.kernels.normalize_kernel2d(kernels[:, None]), padded.shape[2:]
    spectrum = (
        torch.fft.rfft2(padded)
        * torch.fft.rfft2(weights.repeat(1, images.shape[1], 1, 1), size).conj()
    )
    blurred: Tensor = torch.fft.irfft2(spectrum, size)[..., :height, :width]
    return blurred.contiguous()


def streak(images: Tensor, length: Tensor, angle: Tensor) -> Tensor:
    """Smear each image along a line that is centred on the pixel, so that nothing shifts."""
    along, across = _line(images, float(length.max()) / 2, angle)
    kernel = (length.view(-1, 1, 1) / 2 + 0.5 - along.abs()).clamp(0, 1) * across
    return _blur(images, kernel)


def trail(images: Tensor, ahead: Tensor, behind: Tensor, angle: Tensor) -> Tensor:
    """Give each point a trail that fades out to either side. It stays brightest where it was."""
    along, across = _line(images, float(torch.maximum(ahead, behind).max()), angle)
    reach = torch.where(along > 0, ahead.view(-1, 1, 1), behind.view(-1, 1, 1)) + 1
    kernel = (1 - (along / reach) ** 2).clamp(min=0) * across
    return _blur(images, kernel)


class Effects:
    """The effects, drawing their randomness from one seed."""

    def __init__(self, seed: int, device: str) -> None:
        self._device, self._side = device, 0
        self._generator = torch.Generator(device).manual_seed(seed)

    def apply(self, images: Tensor, specs: Sequence[EffectSpec], side: int = 0) -> Tensor:
        """If the images are crops, `side` is the longer side of the whole picture."""
        self._side = side or max(images.shape[2:])
        images = images.clone()
        level = images.new_tensor([spec.level for spec in specs]).view(-1, 1, 1, 1)
        angle = images.new_tensor([spec.angle for spec in specs])
        for name in EFFECTS:
            if chosen := [i for i, spec in enumerate(specs) if spec.name == name]:
                extra = [angle[chosen]] if name in BLURS else []
                hard = getattr(self, name)(images[chosen], level[chosen], *extra)
                images[chosen] = hard.clamp(0, 1)
        return images

    def motion_blur(self, images: Tensor, level: Tensor, angle: Tensor) -> Tensor:
        return streak(images, level * LONGEST_BLUR * self._side, angle)

    def shake(self, images: Tensor, level: Tensor, angle: Tensor) -> Tensor:
        """A jolt: the camera is at rest for a part of the exposure, and so the blur is uneven."""
        length = level * LONGEST_BLUR * self._side
        # Mostly near 0 or 1, as the jolt begins or ends during the exposure.
        share = (1 - (math.pi * self._uniform(images)).cos()) / 2
        return trail(images, length * share, length * (1 - share), angle)

    def lighting(self, images: Tensor, level: Tensor) -> Tensor:
        """Dusk to night, or now and then glare: uneven, tinted, and grainy in the dark."""
        stops = torch.where(self._uniform(images) < 0.15, 2.5, -8.0) * level
        uneven = self._clouds(images, 2) - 0.5
        tint = self._uniform(images, -0.3, 0.3, channels=3)
        light = kornia.color.rgb_to_linear_rgb(images) * 2 ** (stops + (uneven + tint) * level)
        full_well = 10 ** self._uniform(images, 3.0, 4.5)  # electrons
        light = light + self._normal(images) * (light * full_well + 1).sqrt() / full_well
        return light.clamp(0, 1) ** (1 / 2.2)

    def rain(self, images: Tensor, level: Tensor) -> Tensor:
        drops = self._specks(images, 1, 0.003 + 0.015 * level)
        length = self._uniform(images, 0.02, 0.06) * self._side
        lines = streak(drops, length, self._uniform(images, 1.1, 2.0)) * length * 0.4
        return torch.lerp(images * (1 - 0.3 * level), images.new_tensor(0.85), lines.clamp(0, 0.8))

    def snow(self, images: Tensor, level: Tensor) -> Tensor:
        """Near and far flakes in the wind, over a scene that is paler and brighter."""
        flakes = self._specks(images, 2, 0.04 * level) + self._specks(images, 4, 0.04 * level)
        length = self._uniform(images, 0.005, 0.04) * self._side
        flakes = streak(flakes, length, self._uniform(images, 0.6, 2.5))
        flakes = flakes * self._uniform(images, 0.6, 1.8)
        pale = kornia.enhance.adjust_saturation_with_gray_subtraction(
            images, 1 - 0.6 * level.flatten()
        )
        return pale + level * self._uniform(images, 0.0, 0.4) + flakes

    def fog(self, images: Tensor, level: Tensor) -> Tensor:
        """Koschmieder's law, with patchy density in place of the depth that we lack."""
        density = 2 * level * (0.3 + 1.4 * self._clouds(images, 5))
        return torch.lerp(self._uniform(images, 0.45, 0.95), images, torch.exp(-density))

    def sensor_noise(self, images: Tensor, level: Tensor) -> Tensor:
        return images + self._normal(images) * 0.15 * level * (images + 0.1).sqrt()

    def _random(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self._device)

    def _uniform(self, like: Tensor, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        return low + (high - low) * self._random(len(like), channels, 1, 1)

    def _normal(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self._generator, device=self._device)

    def _specks(self, like: Tensor, size: int, share: Tensor) -> Tensor:
        count, _, height, width = like.shape
        dots = self._random(count, 1, -(-height // size), -(-width // size)) < share
        return kornia.geometry.resize(dots.float(), (height, width))

    def _clouds(self, like: Tensor, octaves: int) -> Tensor:
        """Smooth noise in 0..1."""
        size = (like.shape[2], like.shape[3])
        field = torch.zeros_like(like[:, :1])
        for octave in range(octaves):
            cells = 3 * 2**octave
            coarse = self._random(len(like), 1, cells, cells)
            field += kornia.geometry.resize(coarse, size, align_corners=True) * 0.55**octave
        return kornia.enhance.normalize_min_max(field)
