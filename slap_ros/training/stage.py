"""The trainer stage: steps, candidates, and the version that the gate wants served."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from slap_ros.core.messages import Batch, Feedback, FrameScores, LabelledFrame, ScoringRequest
from slap_ros.core.settings.schema import Settings
from slap_ros.evaluation.evaluator import Evaluator
from slap_ros.models.loading import version_zero, wanted_of
from slap_ros.models.predictor import Predictor
from slap_ros.models.registry import family_of
from slap_ros.models.settings import non_default_values
from slap_ros.sources.datasets import read_labelled_for
from slap_ros.storage import journal, provenance
from slap_ros.storage.annotations import AnswerStore
from slap_ros.storage.frames import FrameStore
from slap_ros.storage.report_images import erase_photos
from slap_ros.storage.retention import Predicate, RetentionPolicy
from slap_ros.storage.trainer_state import TrainerState, decision_log
from slap_ros.storage.versions import Manifest, ModelStore, Version, VersionError
from slap_ros.storage.workdir import Workdir
from slap_ros.training.advice import Advice, diagnose, too_little_footage
from slap_ros.training.candidates import Candidates
from slap_ros.training.checkpoint import Checkpoint
from slap_ros.training.gate import Gate, Verdict
from slap_ros.training.scoring_pass import score_frame
from slap_ros.training.student import Student

log = logging.getLogger(__name__)
MAX_OVERLAP = 0.6  # for an adapter that names none: training draws several boxes to each object
RECENT_FRAMES = 32  # training frames that are kept for INT8 and the gradient projection
FIRST_FRAMES = 4  # training frames needed before the first step
EARLY_CANDIDATES = 3  # that come at short intervals, so that a first gain comes soon
PROJECTION_STEPS = 1000  # after which the projection is fitted again, as the scene may have changed


class TrainerStage:
    def __init__(
        self,
        settings: Settings,
        workdir: Workdir,
        zero: Version | None = None,
        ros_time: Callable[[], float | None] = lambda: None,
    ) -> None:
        self._settings, self._workdir, self._ros_time = settings, workdir, ros_time
        self._claim = workdir.claim(workdir.trainer)
        self.store = ModelStore(workdir.trainer)
        zero = version_zero(self.store, settings, zero)
        wanted = wanted_of(zero.manifest, settings)
        # The augmenter trains on this folder, but does not know the model's classes.
        read_labelled_for(settings.training.labelled_data, wanted)
        limits = settings.gate
        store = partial(FrameStore, in_memory=settings.privacy.in_memory)
        answers = AnswerStore(workdir.answers)
        self.held_out = store(
            workdir.held_out_frames, limits.max_frames, limits.max_megabytes, answers=answers
        )
        self._recent = store(workdir.calibration_frames, RECENT_FRAMES, limits.max_megabytes)
        self.retention = RetentionPolicy(workdir, workdir.trainer, settings.privacy, self._erase)
        self._guard = read_labelled_for(limits.guard_data, wanted)
        self.state = TrainerState.read(workdir)
        self.versions = Candidates(settings, self.store, zero, self.state.best)
        self._checkpoint = Checkpoint(settings, workdir.trainer, wanted)
        self._is_copy = settings.student_spec == settings.model
        self.steps_to_go = 0
        self._checked_block = self._refusal = ""
        self.loss = math.nan
        if family_of(settings.student_spec).from_scratch and not settings.classes:
            log.warning(
                "A lean student serves only once it has learnt every class in 'classes', and that "
                "is empty, which means all %d. Name those that you need.",
                len(wanted),
            )
        self._restart_student()

    @property
    def zero(self) -> Evaluator:
        return self.versions.zero

    @property
    def best(self) -> Evaluator:
        return self.versions.best

    def add(self, frame: LabelledFrame) -> None:
        if admitted := self.retention.admit_frame(frame):
            (self.held_out if frame.labels.split == "held_out" else self._recent).add(admitted)

    @property
    def can_train(self) -> bool:
        return len(self._recent.labels) >= FIRST_FRAMES

    def new_gate(self) -> Gate:
        return Gate(self._settings, self.held_out, self._guard)

    def step(self, batch: Batch) -> Feedback:
        if self._student_steps % PROJECTION_STEPS == 0 and (frames := [*self._recent_images()]):
            self.student.fit_projection(frames)
        losses = self.student.step(batch)
        for origin in batch.origins:
            provenance.note(self.state.trained_on, origin)
        self.state.steps += 1
        self._student_steps += 1
        self._unjudged += 1
        self.steps_to_go = batch.remaining
        self.loss = float(np.mean(losses))
        if not math.isfinite(self.loss):
            log.warning("The student has diverged. It restarts from version %d.", self.best.version)
            self._restart_student()
        return Feedback(batch.keys, losses)

    def score(self, request: ScoringRequest) -> FrameScores:
        student = Predictor.of(self._manifest(), self.student.run_ema, self.student.learns)
        return score_frame(student, request)

    def review(self, final: bool = False) -> Verdict | None:
        """Go back, or judge a candidate, if either is due. `final`: no more batches will come."""
        if self.held_out.take_answers():
            self._checked_block = ""  # they may show that version 0 is the better
        if not (gate := self.new_gate()).ready:
            return None
        verdict = self._recheck(gate)
        if not verdict and self.can_train:
            verdict = self._quantize_zero(gate) or (
                self._judge(gate, final) if self._candidate_due(final) else None
            )
        if verdict:
            log.info("%s", verdict)
            self.state.best = self.best.version
            self._save()
            self._record(verdict)
            self.store.prune(self._settings.keep_versions, {self.best.version})
            if verdict.diverged or (verdict.outcome == "returned" and self._is_copy):
                self._restart_student()
        return verdict

    @property
    def waiting_for(self) -> str:
        """What keeps the trainer from its next candidate, if more than steps."""
        if not self.can_train:
            return f"training frames ({len(self._recent.labels)} of {FIRST_FRAMES})"
        if not (gate := self.new_gate()).ready:
            return f"validation blocks ({gate.blocks} of {self._settings.gate.min_blocks})"
        return ""

    @property
    def advice(self) -> Advice:
        """Why nothing has been gained, and what to do. Empty if there is a gain, or may yet be."""
        if self.best.version:
            return Advice()
        if self.waiting_for:
            return too_little_footage(self.waiting_for)
        scores = self.new_gate().scores(self.versions.baseline)
        return diagnose(self.held_out.labels.values(), scores, self._refusal)

    def bytes_written_for(self, verdict: Verdict) -> int:
        return self.versions.cost_of(verdict) + self._checkpoint.size

    def close(self) -> None:
        self._save()
        self._claim.release()

    def _record(self, verdict: Verdict) -> None:
        entry: dict[str, Any] = {"ros_time": self._ros_time(), "step": self.state.steps}
        entry |= asdict(verdict) | {"settings": non_default_values(self._settings)}
        if verdict.outcome != "returned":
            made = self.versions.last_made
            entry["sha256"] = {name: file.sha256 for name, file in made.files.items()}
            entry["trained_on"] = made.record.get("trained_on", [])
        journal.append(decision_log(self._workdir), entry)

    def _erase(self, predicate: Predicate) -> int:
        count = self.held_out.erase(predicate) + self._recent.erase(predicate)
        erase_photos(self._workdir.report, predicate, count)
        return count

    def _candidate_due(self, final: bool) -> bool:
        every = self._settings.gate.every_steps
        if final:
            return self._unjudged > 0
        if self._is_copy and not self.best.version and self.state.candidates < EARLY_CANDIDATES:
            return self._unjudged >= every / 4
        if self.steps_to_go == 0:
            return self._unjudged >= every / 2
        # When the batches are about to run out, the candidate at their end is the one to judge:
        # it could hardly beat one from just before by a clear margin.
        return self._unjudged >= (every if self.steps_to_go >= every else 2 * every)

    def _judge(self, gate: Gate, final: bool) -> Verdict:
        self._unjudged = 0
        self.state.candidates += 1
        self._save()
        # A small student may be all that a board can run, so its last state is there to be pinned.
        keep = (final or self.steps_to_go == 0) and not self._is_copy
        network = self.student.ema
        verdict = self.versions.offer(gate, network, self._manifest(), self._recent_images(), keep)
        self._refusal = verdict.reason * (verdict.outcome == "refused")
        if not verdict.diverged:
            self._checkpoint.keep(network)
        return verdict

    def _manifest(self) -> Manifest:
        traits: dict[str, Any] = {"max_overlap": MAX_OVERLAP, **self.student.traits}
        return Manifest(
            version=self.state.candidates,
            spec=self._settings.student_spec,
            input_size=self._settings.input_size,
            steps=self.state.steps,
            record={
                "trained_on": [time_range.for_record() for time_range in self.state.trained_on]
            },
            **traits,
        )

    def _quantize_zero(self, gate: Gate) -> Verdict | None:
        if self.state.int8_judged or not self.versions.can_quantize_zero:
            return None
        self.state.int8_judged = True
        return self.versions.quantize_zero(gate, self._recent_images())

    def _recheck(self, gate: Gate) -> Verdict | None:
        latest = next(reversed(self.held_out.labels.values())).block
        if latest == self._checked_block:
            return None
        self._checked_block = latest
        verdict = gate.recheck(self.best, self.zero)
        if verdict:
            self.versions.best = self.zero
        return verdict

    def _recent_images(self) -> Iterator[np.ndarray]:
        images = map(self._recent.image, list(self._recent.labels)[-16:])
        return (image for image in images if image is not None)

    def _restart_student(self) -> None:
        try:
            version = self.store.open(self.best.version)
        except VersionError as error:
            log.warning("%s The student restarts from version 0.", error)
            version = version_zero(self.store, self._settings)
        if self._is_copy and version.manifest.version == 0:
            self.state.trained_on.clear()
        self.student = Student(self._checkpoint.start(version), self._settings)
        self._student_steps = self._unjudged = 0

    def _save(self) -> None:
        self.state.write(self._workdir)
