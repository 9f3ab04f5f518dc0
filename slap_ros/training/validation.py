"""The validation set: held-out frames, each clean and degraded by one effect."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial

import numpy as np

from slap_ros.augmentation.effects import EFFECTS, Effects, EffectSpec, to_batch, to_images
from slap_ros.core.boxes import Box
from slap_ros.core.images import shrink
from slap_ros.core.messages import Labels, SampleId
from slap_ros.core.settings.schema import Settings
from slap_ros.evaluation.evaluator import ValidationSample
from slap_ros.storage.frames import FrameStore

SEVERITY = 0.6  # of the effect on a degraded image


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
    spec = EffectSpec(effect, SEVERITY, seed % 7 / 6 - 0.5)
    hard = Effects(seed, "cpu").apply(to_batch([image], "cpu"), [spec])
    return np.asarray(to_images(hard)[0])


def validation_samples(
    read: Callable[[], np.ndarray | None], labels: Labels, effects: Sequence[str], size: int
) -> list[ValidationSample]:
    """A sample of the frame under each effect. It is decoded once, and only if a model needs it."""
    key = f"{labels.id.key}/{zlib.crc32(repr(labels.boxes).encode())}"  # answers change labels

    @cache
    def decoded() -> tuple[np.ndarray, list[Box]] | None:
        return None if (image := read()) is None else shrink(image, labels.boxes, size)

    @cache
    def load(effect: str) -> tuple[np.ndarray, list[Box]]:
        if not (frame := decoded()):  # damaged, and so no evidence either way
            return np.zeros((size, size, 3), np.uint8), []
        return degrade(frame[0], effect, int(labels.id.key[:7], 16)), frame[1]

    return [
        ValidationSample(
            f"{key}/{effect}", labels.block, effect, partial(load, effect), labels.rejected
        )
        for effect in effects
    ]


class ValidationSet:
    """The held-out frames as they are now. It keeps what it decodes, so use it for one decision."""

    def __init__(self, held_out: FrameStore, settings: Settings) -> None:
        self._held_out, self._settings = held_out, settings
        self._samples: dict[SampleId, list[ValidationSample]] = {}

    @property
    def labels(self) -> list[Labels]:
        return list(self._held_out.labels.values())

    @cached_property
    def samples(self) -> list[ValidationSample]:
        """Each chosen frame twice: clean, and degraded."""
        return self._choose(self.labels)

    @property
    def clean(self) -> list[ValidationSample]:
        return [sample for sample in self.samples if sample.is_clean]

    @cached_property
    def recent(self) -> list[ValidationSample]:
        """Clean samples of the fewest latest blocks that a decision can rest on."""
        blocks = list(dict.fromkeys(one.block for one in reversed(self.labels)))
        latest = blocks[: self._settings.gate.min_blocks]
        chosen = self._choose([one for one in self.labels if one.block in latest])
        return [sample for sample in chosen if sample.is_clean]

    def _choose(self, frames: list[Labels]) -> list[ValidationSample]:
        """The latest frames. Those that a person has reviewed take up to half of the places."""
        count = self._settings.gate.frames
        reviewed = latest_blocks(filter(self._held_out.is_answered, frames), count // 2)
        taken = {one.id for block in reviewed for one in block}
        others = latest_blocks([one for one in frames if one.id not in taken], count - len(taken))
        return [s for block in others + reviewed for one in block for s in self._samples_of(one)]

    def _samples_of(self, labels: Labels) -> list[ValidationSample]:
        if labels.id not in self._samples:
            read, size = partial(self._held_out.image, labels.id.key), self._settings.input_size
            effects = "clean", effect_for(labels)
            self._samples[labels.id] = validation_samples(read, labels, effects, size)
        return self._samples[labels.id]


def count_blocks(frames: Iterable[Labels | ValidationSample]) -> int:
    return len({one.block for one in frames})
