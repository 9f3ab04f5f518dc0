"""The augmentation policy: which effect an image gets, and how strong."""

import math
import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from slap_ros.augmentation.effects import BLURS, EFFECTS, LONGEST_BLUR, EffectSpec
from slap_ros.core.messages import Velocity
from slap_ros.core.settings.schema import Settings

# In the order of EFFECTS. Pretrained detectors already cope with rain and noise.
SHARES = (0.1, 0.24, 0.22, 0.04, 0.2, 0.16, 0.04)
_STANDS_FOR = {
    "lighting": ("night", "dark", "dusk", "dawn", "glare"),
    "rain": ("rain", "wet", "drizzl", "storm"),
    "snow": ("snow", "slush", "sleet"),
    "fog": ("fog", "mist", "haz", "smog"),
}
EXPOSURE = 1 / 30  # seconds: the longest that a 30 Hz camera can take
FASTER = 4.0  # blur is made for up to this many times the speed that was driven
STILL = 0.02  # widths per second below which the camera is taken not to move


def effect_shares(seen: Mapping[str, int]) -> np.ndarray:
    """An effect gives way as the real thing is seen. `seen` counts frames by their condition."""
    real = np.zeros(len(EFFECTS))
    for name, count in seen.items():
        words = re.findall("[a-z]+", name.casefold())
        for effect, signs in _STANDS_FOR.items():
            real[EFFECTS.index(effect)] += count * any(w.startswith(signs) for w in words)
    shares = np.array(SHARES) * (1 - 0.75 * real / max(sum(seen.values()), 1))
    return np.asarray(shares / shares.sum())


def draw_effect(
    settings: Settings, velocity: Velocity, rng: np.random.Generator, shares: ArrayLike = SHARES
) -> EffectSpec:
    if not settings.augmentation.enabled or rng.random() >= settings.augmentation.hard_share:
        return EffectSpec()
    name = str(rng.choice(EFFECTS, p=np.asarray(shares)))
    if name not in BLURS:
        return EffectSpec(name, rng.uniform(0.3, 1))
    if not settings.motion.enabled:
        return EffectSpec(name, rng.uniform(0.3, 1), rng.uniform(0, math.pi))
    # Even a robot that stood still so far will drive, and mostly turn about its vertical axis.
    speed = math.hypot(*velocity)
    angle = rng.normal(math.atan2(*velocity[::-1]), 0.2) if speed > STILL else rng.normal(0, 0.6)
    driven = speed * EXPOSURE * rng.uniform(1, FASTER) / LONGEST_BLUR
    return EffectSpec(name, min(rng.uniform(0.2, 0.7) + driven, 1.0), angle)
