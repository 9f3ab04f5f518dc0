"""The validation set: held-out frames, each clean and degraded by one effect."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

import numpy as np

from slap_ros.augmentation.effects import EFFECTS, Effects, EffectSpec, to_batch, to_images
from slap_ros.core.boxes import Box
from slap_ros.core.images import shrink
from slap_ros.core.messages import Labels
from slap_ros.evaluation.evaluator import ValidationSample

LEVEL = 0.6  # of a degraded image


def latest_blocks(labels: Iterable[Labels], count: int) -> list[list[Labels]]:
    """Up to `count` frames, spread evenly over the latest blocks. Latest first."""
    blocks: dict[str, list[Labels]] = {}
    for one in reversed(list(labels)):
        blocks.setdefault(one.block, []).append(one)
    in_turn = filter(None, itertools.chain(*itertools.zip_longest(*blocks.values())))
    chosen = {one.id for one in itertools.islice(in_turn, count)}
    kept = ([one for one in frames if one.id in chosen] for frames in blocks.values())
    return [frames for frames in kept if frames]


def effect_for(labels: Labels) -> str:
    """The one degraded version of a frame that the gate uses. It never changes."""
    return EFFECTS[int(labels.id.key, 16) % len(EFFECTS)]


def degrade(image: np.ndarray, effect: str, seed: int) -> np.ndarray:
    spec = EffectSpec(effect, LEVEL, seed % 7 / 6 - 0.5)
    hard = Effects(seed, "cpu").apply(to_batch([image], "cpu"), [spec])
    return np.asarray(to_images(hard)[0])


def validation_samples(
    read: Callable[[], np.ndarray | None], labels: Labels, effects: Sequence[str], size: int
) -> list[ValidationSample]:
    """A question on the frame in each condition. It is read only if an answer is not known."""
    key = f"{labels.id.key}/{zlib.crc32(repr(labels.boxes).encode())}"  # labels can be revised

    def load(effect: str) -> tuple[np.ndarray, list[Box]]:
        if (image := read()) is None:  # damaged, and so no evidence either way
            return np.zeros((size, size, 3), np.uint8), []
        small, boxes = shrink(image, labels.boxes, size)
        return degrade(small, effect, int(labels.id.key[:7], 16)), boxes

    return [
        ValidationSample(
            f"{key}/{one}", labels.block, one, cache(partial(load, one)), labels.rejected
        )
        for one in effects
    ]
