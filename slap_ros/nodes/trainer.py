"""The trainer node."""

import logging
import time
import zlib
from contextlib import suppress
from typing import Any

from slap_msgs.msg import (
    FrameScores,
    PseudoLabels,
    ScoringRequest,
    TrainingBatch,
    TrainingFeedback,
    TrainingStatus,
)
from slap_msgs.srv import GetModel, UpdateModel
from std_msgs.msg import UInt32

from slap_ros.core.messages import Feedback
from slap_ros.models.runtime.devices import uses_cpu
from slap_ros.nodes.support import convert
from slap_ros.nodes.support.base import Mailbox, Throttle, latched
from slap_ros.nodes.support.battery import Battery
from slap_ros.nodes.support.learner import LearnerNode
from slap_ros.storage.budgets import WriteQuota
from slap_ros.storage.versions import ModelStore, VersionError
from slap_ros.training.advice import Advice

log = logging.getLogger(__name__)
WRITE_SHARE = 0.8  # of the day's, with the detector's copy of each version
REPORT_SECONDS = 30
DRY_SECONDS = 10  # without a batch, after which a recording is taken to be over


class TrainerNode(LearnerNode):
    def __init__(self) -> None:
        super().__init__("trainer")
        self._frames: Mailbox[Any] = Mailbox(128)
        self._work: Mailbox[Any] = Mailbox(8)  # batches and scoring requests
        self._versions = ModelStore(self.workdir.trainer)
        self._feedback = self.create_publisher(TrainingFeedback, "training_feedback", 4)
        self._scores = self.create_publisher(FrameScores, "frame_scores", 4)
        self._status_out = self.create_publisher(TrainingStatus, "training_status", latched())
        self._wanted = self.create_publisher(UInt32, "wanted_version", latched())
        self._update_model = self.create_client(UpdateModel, "update_model")
        self._call: Any = None
        self._battery = Battery(self, quiet=True)
        self._decision, self._advice, self._told = "", Advice(), ("", "")
        self._may_log, self._may_tell = Throttle(15), Throttle(0.5)
        self._may_report = Throttle(REPORT_SECONDS)
        self.create_subscription(PseudoLabels, "pseudo_labels", self._frames.put, latched(32))
        self.create_subscription(TrainingBatch, "training_batches", self._work.put, 4)
        self.create_subscription(ScoringRequest, "scoring_requests", self._work.put, 4)
        self.create_service(GetModel, "get_model", self._on_get_model)

    def start(self) -> None:
        self._status_out.publish(TrainingStatus(state="starting"))
        from slap_ros.reporting.live import LiveReport
        from slap_ros.training.stage import TrainerStage

        self._stage = TrainerStage(self.settings, self.workdir, ros_time=self.ros_time)
        self._report = LiveReport(self.settings, self.workdir, self._stage)
        self._quota = WriteQuota(
            self.workdir, self.workdir.trainer, self.settings.budget, WRITE_SHARE
        )
        # A GPU has no idle priority: processes take turns on it, so training leaves some out.
        self._rest = 0 if uses_cpu(self.settings) else 1 / self.settings.training.gpu_share - 1
        self._announced = self._stage.best
        self._trained_at = self._advised_at = time.monotonic()
        if self.settings.promote == "auto":
            self._wanted.publish(UInt32(data=self._stage.best.version))

    def turn(self) -> None:
        stage = self._stage
        stage.retention.poll()
        self._announce_best()
        while frame := self._frames.get():
            self.store(convert.labels_in(frame), stage.add, self._quota)
        low = "the battery is low" * self._battery.is_low
        if cause := low or self._quota.shortage(stage.versions.cost):
            self.pause_for(cause)
            time.sleep(1)
            return
        if time.monotonic() - self._advised_at > REPORT_SECONDS:
            self._advise()
        idle = f"waiting for {stage.waiting_for}" if stage.waiting_for else "resting"
        self._tell("training" if self._train() else idle)
        # A short recording earns too few steps for a candidate to come due.
        is_dry = time.monotonic() - self._trained_at > DRY_SECONDS
        if verdict := stage.review(final=is_dry and not stage.state.candidates):
            self._decision = str(verdict)
            self._quota.spend(stage.bytes_written_for(verdict), files=10)
            self._advise()

    def pause_for(self, cause: str) -> None:
        super().pause_for(cause)
        self._tell(f"paused: {cause}")

    def _train(self) -> bool:
        stage = self._stage
        if not (message := self._work.get(timeout=1)):
            if stage.can_train:
                self._feedback.publish(convert.feedback_out(Feedback([], [])))
            return False
        start = time.monotonic()
        if isinstance(message, ScoringRequest):
            scores = stage.score(convert.scoring_request_in(message))
            self._scores.publish(convert.frame_scores_out(scores))
        else:
            self._feedback.publish(convert.feedback_out(stage.step(convert.batch_in(message))))
            self._report.note_step()
        self._trained_at = time.monotonic()
        if self._may_log():
            log.info("Step %d, loss %.2f.", stage.state.steps, stage.loss)
        time.sleep((time.monotonic() - start) * self._rest)
        return True

    def _advise(self) -> None:
        advice, self._advised_at = self._stage.advice, time.monotonic()
        if advice.cause and advice.cause != self._advice.cause:
            log.info("%s", advice)
        self._advice = advice

    def _tell(self, state: str) -> None:
        stage, news = self._stage, (state, self._decision) != self._told
        self._told = state, self._decision
        if news or self._may_tell():
            status = TrainingStatus(
                state=state,
                steps=stage.state.steps,
                steps_to_go=stage.steps_to_go,
                loss=stage.loss,
                held_out_frames=len(stage.held_out.labels),
                best_version=stage.best.version,
                last_decision=self._decision,
                advice=str(self._advice),
            )
            self._status_out.publish(status)
        if self._may_report() and not self._quota.shortage():
            with suppress(OSError):  # what else is written will show that
                self._quota.spend(self._report.update(state, self._advice), files=0)

    def _announce_best(self) -> None:
        if (best := self._stage.best) is self._announced:
            return
        self._announced, self._may_report = best, Throttle(REPORT_SECONDS)
        if self.settings.promote == "auto":
            self._promote(best.version)

    def _promote(self, version: int) -> None:
        def answered(call: Any) -> None:
            log.info("The detector says: %s", call.result().message)

        if self._call and not self._call.done():
            self._update_model.remove_pending_request(self._call)
        if self._update_model.service_is_ready():
            request = UpdateModel.Request(version=version, automatic=True)
            self._call = self._update_model.call_async(request)
            self._call.add_done_callback(answered)
        self._wanted.publish(UInt32(data=version))  # for a detector that is down, or starts late

    def _on_get_model(self, request: Any, response: Any) -> Any:
        try:
            data = self._versions.read_chunk(request.version, request.file, request.offset)
        except (VersionError, OSError) as error:
            response.message = str(error)
            return response
        response.success, response.crc32 = True, zlib.crc32(data)
        response.data = convert.byte_field(data)
        return response
