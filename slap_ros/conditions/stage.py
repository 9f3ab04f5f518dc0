"""The condition monitor: from one or two cameras' images to the probability of each condition."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slap_ros.conditions.classifier import Classifier
from slap_ros.conditions.embedding import Embedder
from slap_ros.conditions.examples import embed_examples, list_examples
from slap_ros.conditions.pairs import PairMemory
from slap_ros.conditions.views import Shot, View
from slap_ros.config import Settings
from slap_ros.forgetting import Doomed, Keeper
from slap_ros.messages import Times
from slap_ros.models.devices import pick_device
from slap_ros.workdir import Workdir

STALE = 60.0  # seconds for which a picture that no longer changes will do, if there is no other
RETRAIN = 20, 0.2  # new pairs between trainings: at least this many, and this share of all


@dataclass(frozen=True)
class Sight:
    embeddings: np.ndarray  # views x features; zeros for a view that is not used
    used: tuple[int, ...]
    faults: list[str]  # of each view: "", "silent", "covered" or "frozen"
    is_whole: bool  # every view is sound and new, so that it may be learnt from


class ConditionStage:
    def __init__(self, settings: Settings, workdir: Workdir, views: int) -> None:
        self._settings, own, folder = settings, settings.conditions, workdir.condition_monitor
        files = list_examples(Path(own.examples), views)
        self._claim = workdir.claim(folder)
        self._embed = Embedder(own.model, pick_device(settings))
        model = hashlib.sha256(own.model.encode()).hexdigest()[:12]
        self._examples = embed_examples(files, self._embed, folder / f"examples-{model}")
        self._shape = views, self._examples.embeddings.shape[2]
        path, privacy = folder / f"pairs-{model}-{views}.npy", settings.privacy
        self.pairs = PairMemory(path, self._shape, own.max_pairs, privacy.in_memory)
        self.keeper = Keeper(workdir, folder, privacy, self._erase)
        self._views = [View() for _ in range(views)]
        self.train()

    def see(self, shots: Sequence[Shot | None], now: float) -> Sight:
        present = {index: shot for index, shot in enumerate(shots) if shot}
        for index, shot in present.items():
            self._views[index].take(shot, now)
        faults = [v.fault if s else "silent" for v, s in zip(self._views, shots, strict=True)]
        used = [index for index in present if not faults[index]] or [
            index
            for index in present
            if faults[index] == "frozen" and now - self._views[index].changed_at < STALE
        ]
        embeddings = np.zeros(self._shape, np.float16)
        for index in used:
            view = self._views[index]
            if view.embedding is None:
                view.embedding = self._embed(present[index].image)
            embeddings[index] = view.embedding
        is_whole = not any(faults) and all(view.is_new for view in self._views)
        return Sight(embeddings, tuple(used), faults, is_whole)

    def read(self, sight: Sight) -> dict[str, float]:
        """Likeliest first. Empty if no view can be used."""
        if not sight.used:
            return {}
        chances = self._chances(sight)
        return {self._examples.names[i]: float(chances[i]) for i in np.argsort(-chances)}

    def remember(self, sight: Sight, times: Times) -> None:
        if sight.is_whole and self._settings.learn and (admitted := self.keeper.admit(times)):
            label = int(self._chances(sight).argmax())
            self._untaught += self.pairs.add(sight.embeddings, label, admitted)

    @property
    def is_due(self) -> bool:
        """Whether training again is worth its time."""
        return self._untaught >= max(RETRAIN[0], RETRAIN[1] * len(self.pairs))

    def train(self) -> None:
        """Afresh, so that no mistake outlives the pairs that caused it. Another thread may read."""
        self._untaught = 0
        examples, method = self._examples, self._settings.conditions.method
        self._classifier = Classifier(
            examples.embeddings, examples.labels, self.pairs.embeddings, method, self._settings.seed
        )

    def close(self) -> None:
        self._claim.release()

    def _chances(self, sight: Sight) -> np.ndarray:
        return np.asarray(self._classifier.chances(sight.embeddings[:, None], sight.used)[0])

    def _erase(self, doomed: Doomed) -> int:
        count = self.pairs.erase(doomed)
        self._untaught += count
        return count
