"""The augmenter stage: keeps the training frames, and makes fresh hard batches of them."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from slap_ros.augmentation.effects import Effects, to_batch, to_images
from slap_ros.augmentation.geometry import View, random_view
from slap_ros.augmentation.memory import ReplayMemory
from slap_ros.augmentation.plan import draw_plan
from slap_ros.boxes import Box, positives
from slap_ros.config import Settings
from slap_ros.forgetting import Keeper
from slap_ros.images import fitted
from slap_ros.messages import Batch, Feedback, LabelledFrame, Origin, Velocity
from slap_ros.models.devices import pick_device
from slap_ros.sources.labelled import read_labelled
from slap_ros.workdir import Workdir, read_json, write_json

AHEAD = 2  # batches that may be on their way to the trainer
ZOOM = (0.8, 1.3)
TRIES = 3  # for a crop with an object in it
SAVE_EVERY = 20  # batches; a crash makes no more than these twice


@dataclass(frozen=True)
class _Drawn:
    key: str
    image: np.ndarray
    boxes: list[Box]
    velocity: Velocity = (0.0, 0.0)
    origin: Origin | None = None


class AugmenterStage:
    def __init__(self, settings: Settings, workdir: Workdir) -> None:
        self._settings = settings
        self._claim = workdir.claim(workdir.augmenter)
        self._state_path = workdir.augmenter / "state.json"
        state = read_json(self._state_path, {"views": 0, "batches": 0})
        self._views: int = state["views"]  # training images that the frames so far have earned
        self._batches: int = state["batches"]
        self._credit = 0
        self._rng = np.random.default_rng([settings.seed, self._batches])
        self._device = pick_device(settings)
        self._effects = Effects(int(self._rng.integers(2**31)), self._device)
        self.memory = ReplayMemory(
            workdir.training_frames, settings.augmentation, self._rng, settings.privacy.in_memory
        )
        self.keeper = Keeper(
            workdir, workdir.augmenter, settings.privacy.keep_days, self.memory.erase
        )
        own = settings.training.labelled_data
        self._own = read_labelled(Path(own)) if own else []

    def add(self, frame: LabelledFrame) -> None:
        wanted = frame.labels.split == "train" and self.keeper.admits(frame.labels.times)
        if wanted and self.memory.store.add(frame):
            each = self._settings.training.views_per_frame
            self._views = min(self._views + each, each * len(self.memory.store.labels))
            self._save()

    def take_feedback(self, feedback: Feedback) -> None:
        self._credit = min(self._credit + 1, AHEAD) if feedback.keys else AHEAD
        for key, loss in zip(feedback.keys, feedback.losses, strict=False):
            self.memory.note_loss(key, loss)

    def next_batch(self) -> Batch | None:
        """None while the trainer has enough, or the frames have been used enough."""
        size = self._settings.training.batch_size
        if not self._credit or self._views < size or not (drawn := self._draw(size)):
            return None
        self._credit -= 1
        self._views -= size
        self._batches += 1
        if self._batches % SAVE_EVERY == 0 or self._views < size:
            self._save()

        # A whole view has the shape that the camera's frames are served at. A crop is square.
        height, width = drawn[0].image.shape[:2]
        side, crop = self._settings.input_size, self._settings.augmentation.crop
        canvas = fitted(width, height, side) if crop == 1 else (round(side * crop),) * 2
        views, plans = [], []
        for one in drawn:
            view = self._view(one, canvas)
            x, y = one.velocity
            views.append(view)
            plans.append(draw_plan(self._settings, (-x if view.mirrored else x, y), self._rng))
        hard = self._effects.apply(
            to_batch([view.image for view in views], self._device),
            [plan.condition for plan in plans],
            torch.tensor([plan.level for plan in plans]),
            torch.tensor([plan.angle for plan in plans]),
            side,
        )
        keys, boxes = [one.key for one in drawn], [view.boxes for view in views]
        origins = [one.origin for one in drawn if one.origin]
        return Batch(keys, to_images(hard), boxes, self._views // size, origins)

    def close(self) -> None:
        self._save()
        self._claim.release()

    def _view(self, drawn: _Drawn, canvas: tuple[int, int]) -> View:
        zoom = math.exp(self._rng.uniform(*np.log(ZOOM))) * self._settings.input_size / max(canvas)
        for _ in range(TRIES):
            view = random_view(drawn.image, drawn.boxes, canvas, zoom, self._rng)
            if positives(view.boxes):
                break
        return view

    def _draw(self, count: int) -> list[_Drawn]:
        """Frames from the memory, then any from the user's own folder."""
        stored: list[_Drawn] = []
        own: list[_Drawn] = []
        store, longest = self.memory.store, round(self._settings.input_size * ZOOM[1])
        while len(stored) + len(own) < count and store.labels:
            if self._own and self._rng.random() < self._settings.training.labelled_share:
                example = self._own[self._rng.integers(len(self._own))]
                own.append(_Drawn("user", *example.load()))
            elif frame := self.memory.recall(key := self.memory.draw(), longest):
                labels = store.labels[key]
                stored.append(_Drawn(key, *frame, labels.velocity, labels.origin))
        return stored + own

    def _save(self) -> None:
        write_json(self._state_path, {"views": self._views, "batches": self._batches})
