"""The replay memory: which training frames are kept, and which are drawn next."""

from collections import Counter
from pathlib import Path

import numpy as np

from slap_ros.core.boxes import Box, positives
from slap_ros.core.images import shrink
from slap_ros.core.messages import Labels
from slap_ros.core.settings.sections import AugmentationSettings
from slap_ros.storage.annotations import AnswerStore
from slap_ros.storage.frames import FrameStore
from slap_ros.storage.retention import Predicate

DECODED_BYTES = 100e6
MAX_RARITY = 4  # times as often as others that a frame of a rare condition is drawn


class ReplayMemory:
    def __init__(
        self,
        folder: Path,
        settings: AugmentationSettings,
        rng: np.random.Generator,
        in_memory: bool = False,
        answers: AnswerStore | None = None,
    ) -> None:
        self._rng = rng
        self._decoded: dict[str, tuple[np.ndarray, float, float]] = {}
        self._uses: Counter[str] = Counter()
        self._losses: dict[str, float] = {}
        self.store = FrameStore(
            folder,
            settings.max_frames,
            settings.max_megabytes,
            self._choose_eviction,
            in_memory,
            answers,
        )

    @property
    def conditions(self) -> Counter[str]:
        """The number of frames in each road or weather condition, where that is known."""
        return Counter(one.condition for one in self.store.labels.values() if one.condition)

    def draw(self, count: int) -> list[str]:
        """The likeliest are the least used, the most often wrong, and those of a rare condition."""
        labels, seen = self.store.labels, self.conditions
        self._drop_stale()
        usual = float(np.median(list(self._losses.values()) or [1.0])) + 1e-6
        # Capped, because the very highest losses are often wrong labels.
        hardness = (np.array([self._losses.get(key, usual) for key in labels]) / usual).clip(0.5, 2)
        counts = np.array([seen.get(one.condition, np.inf) for one in labels.values()])
        rarity = np.sqrt(max(seen.values(), default=1) / counts).clip(1, MAX_RARITY)
        uses = np.array([self._uses.get(key, 0) for key in labels]) / rarity
        keys, drawn = list(labels), []
        for _ in range(count):
            weights = hardness * rarity / (1 + uses - uses.min()) ** 2
            index = self._rng.choice(len(keys), p=weights / weights.sum())
            uses[index] += 1 / rarity[index]
            drawn.append(keys[index])
        self._uses.update(drawn)
        return drawn

    def load(self, key: str, longest: int) -> tuple[np.ndarray, list[Box]] | None:
        """A frame and its boxes, no larger than `longest`. The latest used are kept decoded."""
        if key not in self.store.labels:
            return None
        if not (kept := self._decoded.pop(key, None)):
            if (image := self.store.image(key)) is None:
                return None
            small = shrink(image, [], longest)[0]
            kept = small, small.shape[1] / image.shape[1], small.shape[0] / image.shape[0]
        self._decoded[key] = kept
        if len(self._decoded) * kept[0].nbytes > DECODED_BYTES:
            del self._decoded[next(iter(self._decoded))]
        return kept[0], [box.moved(*kept[1:]) for box in self.store.labels[key].boxes]

    def erase(self, predicate: Predicate) -> int:
        count = self.store.erase(predicate)
        self._drop_stale()
        return count

    def note_loss(self, key: str, loss: float) -> None:
        if key in self.store.labels and np.isfinite(loss):
            self._losses[key] = loss

    def _drop_stale(self) -> None:
        for notes in (self._decoded, self._losses, self._uses):
            for key in notes.keys() - self.store.labels.keys():
                del notes[key]

    def _choose_eviction(self, labels: dict[str, Labels]) -> str:
        """Of a few older frames, the one whose classes are commonest: old scenes thin out slowly,
        and the only frames of a rare class or condition stay."""
        names = {
            key: {*(box.name for box in positives(one.boxes)), f"in {one.condition}"}
            for key, one in labels.items()
        }
        frames_with = Counter(name for found in names.values() for name in found)
        older = list(labels)[: max(1, len(labels) * 3 // 4)]
        sampled = [older[index] for index in self._rng.permutation(len(older))[:8]]
        return max(sampled, key=lambda key: min(frames_with[name] for name in names[key]))
