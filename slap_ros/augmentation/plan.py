"""Which effect an image gets, and how strong."""

import math
from dataclasses import dataclass

import numpy as np

from slap_ros.augmentation.effects import CONDITIONS, LONGEST_BLUR
from slap_ros.config import Settings
from slap_ros.messages import Velocity

# In the order of CONDITIONS. Pretrained detectors already cope with rain and noise.
SHARES = (0.27, 0.2, 0.06, 0.22, 0.2, 0.05)
EXPOSURE = 1 / 30  # seconds: the longest that a 30 Hz camera can take
FASTER = 4.0  # blur is made for up to this many times the speed that was driven
STILL = 0.02  # widths per second below which the camera is taken not to move


@dataclass(frozen=True)
class Plan:
    condition: str = "clean"
    level: float = 0.0
    angle: float = 0.0


def draw_plan(settings: Settings, velocity: Velocity, rng: np.random.Generator) -> Plan:
    if not settings.augmentation.enabled or rng.random() >= settings.augmentation.hard_share:
        return Plan()
    condition = str(rng.choice(CONDITIONS, p=SHARES))
    if condition != "motion_blur":
        return Plan(condition, rng.uniform(0.3, 1))
    if not settings.motion.enabled:
        return Plan(condition, rng.uniform(0.3, 1), rng.uniform(0, math.pi))
    # Even a robot that stood still so far will drive, and mostly turn about its vertical axis.
    speed = math.hypot(*velocity)
    angle = rng.normal(math.atan2(*velocity[::-1]), 0.2) if speed > STILL else rng.normal(0, 0.6)
    driven = speed * EXPOSURE * rng.uniform(1, FASTER) / LONGEST_BLUR
    return Plan(condition, min(rng.uniform(0.2, 0.7) + driven, 1.0), angle)
