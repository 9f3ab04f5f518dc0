"""The trainer stage: steps, candidates, and the version that the gate wants served."""

import logging
import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from slap_ros import journal
from slap_ros.config import Settings
from slap_ros.frames import FrameStore
from slap_ros.messages import Batch, Feedback, LabelledFrame
from slap_ros.models.registry import load_detector
from slap_ros.models.store import Manifest, ModelStore, Version, VersionError
from slap_ros.models.versions import load_predictor, load_weights, version_zero, write_version
from slap_ros.sources.labelled import check_classes
from slap_ros.training.calibrator import FRAMES, Calibrator
from slap_ros.training.exam import Examinee
from slap_ros.training.gate import Gate, Verdict
from slap_ros.training.records import TrainerState, decision_log
from slap_ros.training.student import Student
from slap_ros.workdir import Workdir

log = logging.getLogger(__name__)
MAX_OVERLAP = 0.6  # training draws several boxes to each object, so a student needs suppression
FIRST_FRAMES = 4  # training frames needed before the first step
RETENTION_STEPS = 1000  # after which retention is measured again, as the scene may have changed


class TrainerStage:
    def __init__(self, settings: Settings, workdir: Workdir) -> None:
        self._settings, self._workdir = settings, workdir
        self._claim = workdir.claim(workdir.trainer)
        self.store = ModelStore(workdir.trainer)
        self.zero = Examinee(0, load_predictor(version_zero(self.store, settings), settings))
        for folder in filter(None, (settings.training.labelled_data, settings.gate.guard_data)):
            check_classes(Path(folder), self.zero.predictor.wanted)
        limits = settings.gate
        self.held_out = FrameStore(workdir.held_out_frames, limits.max_frames, limits.max_megabytes)
        self._recent = FrameStore(workdir.trainer / "calibration", FRAMES, limits.max_megabytes)
        self._gate = Gate(settings, self.held_out)
        self.state = TrainerState.read(workdir)
        self.best = self._last_good()
        self._calibrator = Calibrator(self.zero.predictor, self.state.corrections)
        self._calibrated: set[str] = set()
        self.steps_to_go = 0
        self._checked_block = ""
        self.loss = math.nan
        self._restart_student()

    def add(self, frame: LabelledFrame) -> None:
        (self.held_out if frame.labels.split == "held_out" else self._recent).add(frame)

    @property
    def can_train(self) -> bool:
        return len(self._recent.labels) >= FIRST_FRAMES

    def step(self, batch: Batch) -> Feedback:
        self._calibrate()
        if self._student_steps % RETENTION_STEPS == 0 and (frames := self._recent_images()):
            self.student.measure_retention(frames)
        losses = self.student.step(batch, self._calibrator.corrections)
        self.state.steps += 1
        self._student_steps += 1
        self._unjudged += 1
        self.steps_to_go = batch.remaining
        self.loss = float(np.mean(losses))
        if not math.isfinite(self.loss):
            log.warning("The student has diverged. It restarts from version %d.", self.best.version)
            self._restart_student()
        return Feedback(batch.keys, losses)

    def review(self, final: bool = False) -> Verdict | None:
        """Go back, or judge a candidate, if either is due. `final`: no more batches will come."""
        if not self._gate.ready:
            return None
        verdict = self._recheck() or (self._judge() if self._candidate_due(final) else None)
        if verdict:
            log.info("%s", verdict)
            self.state.best = self.best.version
            self._save()
            journal.append(
                decision_log(self._workdir), {"step": self.state.steps, **asdict(verdict)}
            )
            self.store.prune(self._settings.keep_versions, {self.best.version})
            if verdict.diverged or verdict.outcome == "returned":
                self._restart_student()
        return verdict

    @property
    def waiting_for(self) -> str:
        """What keeps the trainer from its next candidate, if more than steps."""
        if not self.can_train:
            return f"training frames ({len(self._recent.labels)} of {FIRST_FRAMES})"
        if not self._gate.ready:
            return f"held-out blocks ({self._gate.blocks} of {self._settings.gate.min_blocks})"
        return ""

    def close(self) -> None:
        self._save()
        self._claim.release()

    def _candidate_due(self, final: bool) -> bool:
        every = self._settings.gate.every_steps
        if final:
            return self._unjudged > 0
        if self.state.candidates == 0 or self.steps_to_go == 0:
            return self._unjudged >= every / (5 if self.state.candidates == 0 else 2)
        # When the batches are about to run out, the candidate at their end is the one to judge:
        # it could hardly beat one from just before by a clear margin.
        return self._unjudged >= (every if self.steps_to_go >= every else 2 * every)

    def _judge(self) -> Verdict:
        self._unjudged = 0
        self.state.candidates += 1
        self._save()
        manifest = Manifest(
            version=self.state.candidates,
            spec=self._settings.student_spec,
            classes=self.student.classes,
            input_size=self._settings.input_size,
            corrections=self._calibrator.corrections,
            max_overlap=MAX_OVERLAP,
            steps=self.state.steps,
        )
        with self.store.draft() as folder:
            draft = write_version(folder, self.student.average, manifest, self._settings)
            candidate = Examinee(manifest.version, load_predictor(draft, self._settings))
            if shifts := self._gate.score_shifts(candidate, [self.best, self.zero]):
                draft = Version(folder, draft.manifest.model_copy(update={"score_shifts": shifts}))
                shifted = replace(candidate.predictor, score_shifts=shifts)
                candidate = Examinee(manifest.version, shifted)
            verdict = self._gate.judge(candidate, self.best, self.zero)
            if verdict.outcome == "accepted":
                self.store.commit(draft)
                self.best = candidate
        return verdict

    def _recheck(self) -> Verdict | None:
        latest = next(reversed(self.held_out.labels.values())).block
        if latest == self._checked_block:
            return None
        self._checked_block = latest
        verdict = self._gate.recheck(self.best, self.zero)
        if verdict:
            self.best = self.zero
            self._calibrator, self._calibrated = Calibrator(self.zero.predictor, {}), set()
        return verdict

    def _calibrate(self) -> None:
        if self._settings.student_spec != self._settings.model:
            return  # version 0's errors say nothing of another network's
        for key in [key for key in self._recent.labels if key not in self._calibrated]:
            if (image := self._recent.image(key)) is not None:
                self._calibrator.add(image, self._recent.labels[key].boxes)
        self._calibrated = set(self._recent.labels)

    def _recent_images(self) -> list[np.ndarray]:
        images = map(self._recent.image, list(self._recent.labels)[-16:])
        return [image for image in images if image is not None]

    def _last_good(self) -> Examinee:
        for number in reversed([n for n in self.store.numbers() if 0 < n <= self.state.best]):
            try:
                return Examinee(number, load_predictor(self.store.open(number), self._settings))
            except VersionError as error:
                log.warning("%s Falling back.", error)
        return self.zero

    def _restart_student(self) -> None:
        try:
            version = self.store.open(self.best.version)
        except VersionError as error:
            log.warning("%s The student restarts from version 0.", error)
            version = version_zero(self.store, self._settings)
        spec = self._settings.student_spec
        detector = load_weights(version) if version.manifest.spec == spec else load_detector(spec)
        self.student = Student(detector, self._settings)
        self._student_steps = self._unjudged = 0

    def _save(self) -> None:
        self.state.corrections = self._calibrator.settled
        self.state.write(self._workdir)
