"""The trainer node."""

import logging
import time
import zlib
from typing import Any

from slap_msgs.msg import PseudoLabels, TrainingBatch, TrainingFeedback, TrainingStatus
from slap_msgs.srv import GetModel, UpdateModel
from std_msgs.msg import UInt32

from slap_ros.messages import Feedback
from slap_ros.models.devices import uses_cpu
from slap_ros.models.store import ModelStore, VersionError
from slap_ros.nodes import convert
from slap_ros.nodes.base import Every, Mailbox, SlapNode, latched

log = logging.getLogger(__name__)


class Trainer(SlapNode):
    def __init__(self) -> None:
        super().__init__("trainer")
        self._frames: Mailbox[Any] = Mailbox(128)
        self._batches: Mailbox[Any] = Mailbox(8)
        self._store = ModelStore(self.workdir.trainer)
        self._feedback = self.create_publisher(TrainingFeedback, "training_feedback", 4)
        self._status_out = self.create_publisher(TrainingStatus, "training_status", latched())
        self._wanted = self.create_publisher(UInt32, "wanted_version", latched())
        self._update_model = self.create_client(UpdateModel, "update_model")
        self._call: Any = None
        self.create_subscription(PseudoLabels, "pseudo_labels", self._frames.put, latched(32))
        self.create_subscription(TrainingBatch, "training_batches", self._batches.put, 4)
        self.create_service(GetModel, "get_model", self._on_get_model)

    def work(self) -> None:
        self._status_out.publish(TrainingStatus(state="starting"))
        from slap_ros.training.stage import TrainerStage

        stage = TrainerStage(self.settings, self.workdir)
        automatic = self.settings.promote == "auto"
        if automatic:
            self._wanted.publish(UInt32(data=stage.best.version))
        # A GPU has no idle priority: processes take turns on it, so training leaves some out.
        rest = 0 if uses_cpu(self.settings) else 1 / self.settings.training.gpu_share - 1
        decision, may_report = "", Every(15)
        while True:
            while frame := self._frames.get():
                stage.add(convert.labels_in(frame))
            if batch := self._batches.get(timeout=1):
                start = time.monotonic()
                self._feedback.publish(convert.feedback_out(stage.step(convert.batch_in(batch))))
                time.sleep((time.monotonic() - start) * rest)
                if may_report():
                    log.info("Step %d, loss %.2f.", stage.state.steps, stage.loss)
            elif stage.can_train:
                self._feedback.publish(convert.feedback_out(Feedback([], [])))

            if verdict := stage.review():
                decision = str(verdict)
                changes = verdict.outcome in ("accepted", "returned", "quantized")
                if changes and automatic:
                    self._promote(stage.best.version)
                elif changes:
                    log.info("To serve it, run: slap models --use %d", verdict.version)
            idle = f"waiting for {stage.waiting_for}" if stage.waiting_for else "resting"
            self._status_out.publish(
                TrainingStatus(
                    state="training" if batch else idle,
                    steps=stage.state.steps,
                    steps_to_go=stage.steps_to_go,
                    loss=stage.loss,
                    held_out_frames=len(stage.held_out.labels),
                    best_version=stage.best.version,
                    last_decision=decision,
                )
            )

    def _promote(self, version: int) -> None:
        def answered(call: Any) -> None:
            log.info("The detector says: %s", call.result().message)

        if self._call and not self._call.done():
            self._update_model.remove_pending_request(self._call)
        if self._update_model.service_is_ready():
            self._call = self._update_model.call_async(UpdateModel.Request(version=version))
            self._call.add_done_callback(answered)
        self._wanted.publish(UInt32(data=version))  # for a detector that is down, or starts late

    def _on_get_model(self, request: Any, response: Any) -> Any:
        try:
            data = self._store.read_chunk(request.version, request.file, request.offset)
        except (VersionError, OSError) as error:
            response.message = str(error)
            return response
        response.success, response.crc32 = True, zlib.crc32(data)
        response.data = convert.byte_field(data)
        return response
