"""Which frames go into a batch: stored ones, hard negatives, and the user's own."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slap_ros.augmentation.memory import ReplayMemory
from slap_ros.augmentation.mining import MiningRounds
from slap_ros.core.boxes import Box
from slap_ros.core.images import shrink
from slap_ros.core.messages import Origin, ScoringRequest, Velocity
from slap_ros.core.settings.schema import Settings
from slap_ros.sources.datasets import read_labelled

MANY_NEGATIVES = 20


@dataclass(frozen=True)
class SampledFrame:
    key: str
    image: np.ndarray
    boxes: list[Box]
    velocity: Velocity = (0.0, 0.0)
    origin: Origin | None = None
    hard_negative: Box | None = None
    view: str = ""


class BatchSampler:
    def __init__(
        self,
        settings: Settings,
        memory: ReplayMemory,
        mining: MiningRounds,
        rng: np.random.Generator,
    ) -> None:
        self._settings, self._memory, self._mining, self._rng = settings, memory, mining, rng
        self._longest = round(settings.input_size * settings.augmentation.zoom)
        own = settings.training.labelled_data
        self._own = read_labelled(Path(own)) if own else []

    def for_scoring(self) -> ScoringRequest | None:
        """The next frame of the scoring pass, if one is under way."""
        while self._mining.waiting:
            if frame := self._memory.load(key := self._mining.waiting.pop(0), self._longest):
                return ScoringRequest(key, *shrink(*frame, self._settings.input_size))
        return None

    def for_training(self, count: int, batches: int) -> list[SampledFrame]:
        """Frames from the memory, then any of the user's own. `batches` have gone before."""
        if not self._memory.store.labels:
            return []
        stored = [one for pair in self._mined(count, batches) for one in self._load(*pair)]
        share = self._settings.training.labelled_share * bool(self._own)
        own = self._rng.binomial(count - len(stored), share) if share else 0
        while (missing := count - own - len(stored)) and self._memory.store.labels:
            stored += [one for key in self._memory.draw(missing) for one in self._load(key)]
        examples = [self._own[self._rng.integers(len(self._own))] for _ in range(own)]
        return stored + [SampledFrame("user", *example.load()) for example in examples]

    def _mined(self, size: int, batches: int) -> list[tuple[str, Box]]:
        """This batch's hard negatives. Too many make training unstable, so their share is capped,
        and is less while there are only a few."""
        each = self._settings.training.hard_negatives * size
        count = int(each * (batches + 1)) - int(each * batches)
        found = self._mining.hard_negatives() if count else []
        if not found or self._rng.random() > len(found) / MANY_NEGATIVES:
            return []
        weights = np.array([box.score for _, box in found]) ** 2
        return [found[i] for i in self._rng.choice(len(found), count, p=weights / weights.sum())]

    def _load(self, key: str, negative: Box | None = None) -> list[SampledFrame]:
        """The frame, unless it has gone."""
        if not (frame := self._memory.load(key, self._longest)):
            return []
        (image, boxes), labels = frame, self._memory.store.labels[key]
        size = image.shape[1], image.shape[0]
        boxes, aim = self._mining.filtered(key, boxes, size), negative and negative.moved(*size)
        return [SampledFrame(key, image, boxes, labels.velocity, labels.origin, aim, labels.view)]
