"""The augmenter stage: keeps the training frames, and makes fresh hard batches of them."""

import numpy as np

from slap_ros.augmentation.effects import Effects, jitter_colours, to_images
from slap_ros.augmentation.geometry import Placement, random_placement, random_zoom, warp
from slap_ros.augmentation.memory import ReplayMemory
from slap_ros.augmentation.mining import MiningRounds
from slap_ros.augmentation.policy import draw_effect, effect_shares
from slap_ros.augmentation.sampler import BatchSampler, SampledFrame
from slap_ros.core.boxes import positives
from slap_ros.core.images import fitted
from slap_ros.core.messages import Batch, Feedback, FrameScores, LabelledFrame, ScoringRequest
from slap_ros.core.settings.schema import Settings
from slap_ros.core.teacher_views import enhance
from slap_ros.models.registry import family_of
from slap_ros.models.runtime.devices import pick_device
from slap_ros.storage.annotations import AnswerStore
from slap_ros.storage.files import read_json, write_json
from slap_ros.storage.retention import RetentionPolicy
from slap_ros.storage.workdir import Workdir

AHEAD = 2  # batches that may be on their way to the trainer
TRIES = 3  # for a crop with an object in it
SAVE_EVERY = 20  # batches; a crash makes no more than these twice


class AugmenterStage:
    def __init__(self, settings: Settings, workdir: Workdir) -> None:
        self._settings = settings
        self._claim = workdir.claim(workdir.augmenter)
        self._state_path = workdir.augmenter / "state.json"
        state = read_json(self._state_path, {"views": 0, "batches": 0})
        self._views: int = state["views"]  # training images that the frames so far have earned
        self._batches: int = state["batches"]
        self._answered: int = state.get("answered", 0)  # the last answer that has earned views
        self._credit = 0
        self._rng = np.random.default_rng([settings.seed, self._batches])
        self._device = pick_device(settings)
        self._effects = Effects(int(self._rng.integers(2**31)), self._device)
        self._answers, in_memory = AnswerStore(workdir.answers), settings.privacy.in_memory
        self.memory = ReplayMemory(
            workdir.training_frames, settings.augmentation, self._rng, in_memory, self._answers
        )
        self.mining = MiningRounds(settings.training, self.memory.store.labels)
        self.retention = RetentionPolicy(
            workdir, workdir.augmenter, settings.privacy, self.memory.erase
        )
        self._sampler = BatchSampler(settings, self.memory, self.mining, self._rng)

    def add(self, frame: LabelledFrame) -> None:
        admitted = frame.labels.split == "train" and self.retention.admit_frame(frame)
        if admitted and self.memory.store.add(admitted):
            self._earn(1)

    def take_answers(self) -> None:
        """A frame that a person's answer bears on is trained on as if it were new."""
        self.memory.store.take_answers()
        # It falls when an answer is taken back, and the next may then have any higher number.
        if self._answers.latest != self._answered:
            frames = self.memory.store.answered_since(self._answered)
            self._answered = self._answers.latest
            self._earn(frames)

    def take_feedback(self, feedback: Feedback) -> None:
        self._credit = min(self._credit + 1, AHEAD) if feedback.keys else AHEAD
        for key, loss in zip(feedback.keys, feedback.losses, strict=False):
            self.memory.note_loss(key, loss)

    def next_batch(self) -> Batch | None:
        """None while the trainer has enough to do, or the frames have been used enough."""
        size = self._settings.training.batch_size
        if not self._credit or self._views < size:
            return None
        if not (drawn := self._sampler.for_training(size, self._batches)):
            return None
        self._credit, self._views, self._batches = (
            self._credit - 1,
            self._views - size,
            self._batches + 1,
        )
        self.mining.begin_if_due(self._batches)
        if self._batches % SAVE_EVERY == 0 or self._views < size:
            self._save()
        return self._augmented(drawn, self._views // size)

    def next_scoring_request(self) -> ScoringRequest | None:
        """None unless a scoring pass is under way. Each takes a credit, as a batch does."""
        if self._credit and (request := self._sampler.for_scoring()):
            self._credit -= 1
            return request
        return None

    def take_scores(self, scores: FrameScores) -> None:
        self._credit = min(self._credit + 1, AHEAD)
        self.mining.note(scores)

    def close(self) -> None:
        self._save()
        self._claim.release()

    def _earn(self, frames: int) -> None:
        training = self._settings.training
        each, stored = training.views_per_frame, len(self.memory.store.labels)
        most = min(each * stored, training.max_backlog * training.batch_size)
        self._views = min(self._views + each * frames, most)
        self._save()

    def _augmented(self, drawn: list[SampledFrame], remaining: int) -> Batch:
        # A whole view has the shape that the camera's frames are served at. A crop is square.
        height, width = drawn[0].image.shape[:2]
        side, crop = self._settings.input_size, self._settings.augmentation.crop
        canvas = fitted(width, height, side) if crop == 1 else (round(side * crop),) * 2
        placements = [self._place(one, canvas) for one in drawn]
        placed = warp([one.image for one in drawn], placements, canvas, self._device)
        if self._settings.augmentation.enabled:
            placed = jitter_colours(placed, int(self._rng.integers(2**31)))
        easy = placed if family_of(self._settings.student_spec).may_be_distilled else None
        if easy is not None and any(one.view for one in drawn):
            enhanced = [enhance(one.image, one.view) for one in drawn]
            easy = warp(enhanced, placements, canvas, self._device)

        specs, shares = [], effect_shares(self.memory.conditions)
        for one, placement in zip(drawn, placements, strict=True):
            x, y = one.velocity
            velocity = -x if placement.mirrored else x, y
            specs.append(draw_effect(self._settings, velocity, self._rng, shares))
        return Batch(
            [one.key for one in drawn],
            to_images(self._effects.apply(placed, specs, side)),
            [placement.boxes for placement in placements],
            remaining,
            [one.origin for one in drawn if one.origin],
            easy=None if easy is None else to_images(easy),
            views=[one.view for one in drawn],
        )

    def _place(self, drawn: SampledFrame, canvas: tuple[int, int]) -> Placement:
        zoom = random_zoom(self._settings.augmentation.zoom, self._rng)
        zoom, aim = zoom * self._settings.input_size / max(canvas), drawn.hard_negative
        for _ in range(TRIES):
            placement = random_placement(drawn.image, drawn.boxes, canvas, zoom, self._rng, aim)
            if aim or positives(placement.boxes):
                break
        return placement

    def _save(self) -> None:
        state = {"views": self._views, "batches": self._batches, "answered": self._answered}
        write_json(self._state_path, state)
