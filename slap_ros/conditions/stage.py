"""The condition monitor: from one or two cameras' images to the probability of each condition."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slap_ros.conditions.cameras import CameraFrame, CameraState
from slap_ros.conditions.classifier import Classifier
from slap_ros.conditions.embedding import Embedder
from slap_ros.conditions.examples import embed_examples, list_examples
from slap_ros.core.messages import Times
from slap_ros.core.settings.schema import Settings
from slap_ros.models.runtime.devices import pick_device
from slap_ros.storage.embeddings import PairMemory
from slap_ros.storage.retention import Predicate, RetentionPolicy
from slap_ros.storage.workdir import Workdir

STALE = 60.0  # seconds for which a picture that no longer changes will do, if there is no other
RETRAIN = 20, 0.2  # new pairs between trainings: at least this many, and this share of all


@dataclass(frozen=True)
class Observation:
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
        self.retention = RetentionPolicy(workdir, folder, privacy, self._erase)
        self._views = [CameraState() for _ in range(views)]
        self.train()

    def see(self, camera_frames: Sequence[CameraFrame | None], now: float) -> Observation:
        present = {
            index: camera_frame for index, camera_frame in enumerate(camera_frames) if camera_frame
        }
        for index, camera_frame in present.items():
            self._views[index].take(camera_frame, now)
        faults = [
            v.fault if s else "silent" for v, s in zip(self._views, camera_frames, strict=True)
        ]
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
        return Observation(embeddings, tuple(used), faults, is_whole)

    def read(self, observation: Observation) -> dict[str, float]:
        """Likeliest first. Empty if no view can be used."""
        if not observation.used:
            return {}
        probabilities = self._probabilities(observation)
        return {
            self._examples.names[i]: float(probabilities[i]) for i in np.argsort(-probabilities)
        }

    def remember(self, observation: Observation, times: Times) -> None:
        if (
            observation.is_whole
            and self._settings.learn
            and (admitted := self.retention.admit(times))
        ):
            label = int(self._probabilities(observation).argmax())
            self._untaught += self.pairs.add(observation.embeddings, label, admitted)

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

    def _probabilities(self, observation: Observation) -> np.ndarray:
        return np.asarray(
            self._classifier.probabilities(observation.embeddings[:, None], observation.used)[0]
        )

    def _erase(self, predicate: Predicate) -> int:
        count = self.pairs.erase(predicate)
        self._untaught += count
        return count
