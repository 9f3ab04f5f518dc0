"""The pseudo-labeler node."""

import logging
import time
from typing import Any

from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu
from slap_msgs.msg import PseudoLabels, Sample, TrainingStatus

from slap_ros.core.clocks import Instant
from slap_ros.nodes.support import convert
from slap_ros.nodes.support.base import Mailbox, Throttle, latched
from slap_ros.nodes.support.learner import LearnerNode
from slap_ros.nodes.support.subscription import AdaptiveSubscription
from slap_ros.sources.fields import MOTION_TYPES, turning

log = logging.getLogger(__name__)
BACKLOG = 64  # samples; when the teachers fall further behind, the oldest are dropped
REST = 4  # times the time worked, while the trainer has more frames than it can get through
FRESH = 0.5  # seconds for which a motion reading holds


class PseudoLabelerNode(LearnerNode):
    def __init__(self) -> None:
        super().__init__("pseudo_labeler")
        self._samples: Mailbox[tuple[Any, Instant, tuple[float, float] | None]] = Mailbox(BACKLOG)
        self._turning, self._turning_at = (0.0, 0.0), -FRESH
        self._trainer_is_behind = self._trainer_is_paused = False
        self._may_report = Throttle(15)
        self.create_subscription(TrainingStatus, "training_status", self._on_status, latched())
        # Kept for an augmenter or a trainer that starts late.
        self._labels = self.create_publisher(PseudoLabels, "pseudo_labels", latched(32))
        if self.settings.learn:
            self.create_subscription(Sample, "samples", self._on_sample, BACKLOG)
        if topic := self.settings.motion.topic:
            types = dict(zip(MOTION_TYPES, (Odometry, Imu), strict=True))
            AdaptiveSubscription(self, topic, types, self._on_motion)

    def start(self) -> None:
        from slap_ros.labeling.stage import LabelerStage

        self._stage = LabelerStage(self.settings, self.workdir)

    def turn(self) -> None:
        stage = self._stage
        stage.retention.poll()
        item = self._samples.get(timeout=3)
        start = time.monotonic()
        if not item or self._trainer_is_paused:  # then labels would only be thrown away
            return
        if frame := stage.add(convert.sample_in(*item[:2]), item[2]):
            self._labels.publish(convert.labels_out(frame))
            if self._may_report():
                counts = (stage.counts[key] for key in ("train", "held_out", "samples"))
                log.info("Labelled %d training and %d validation frames, of %d samples.", *counts)
        if self._trainer_is_behind:
            time.sleep((time.monotonic() - start) * REST)

    def _on_status(self, message: Any) -> None:
        self._trainer_is_behind = message.steps_to_go > self.settings.gate.every_steps / 2
        self._trainer_is_paused = message.state.startswith("paused")

    def _on_sample(self, message: Any) -> None:
        fresh = time.monotonic() - self._turning_at < FRESH
        self._samples.put((message, Instant.of(message.captured), self._turning if fresh else None))

    def _on_motion(self, message: Any) -> None:
        self._turning, self._turning_at = turning(message), time.monotonic()
