"""The augmenter node."""

import logging
from typing import Any

from slap_msgs.msg import PseudoLabels, TrainingBatch, TrainingFeedback

from slap_ros.nodes import convert
from slap_ros.nodes.base import Mailbox, SlapNode, latched

log = logging.getLogger(__name__)


class Augmenter(SlapNode):
    def __init__(self) -> None:
        super().__init__("augmenter")
        self._inbox: Mailbox[Any] = Mailbox(128)
        self._batches = self.create_publisher(TrainingBatch, "training_batches", 4)
        self.create_subscription(PseudoLabels, "pseudo_labels", self._inbox.put, latched(32))
        self.create_subscription(TrainingFeedback, "training_feedback", self._inbox.put, 4)

    def work(self) -> None:
        from slap_ros.augmentation.stage import AugmenterStage

        stage = AugmenterStage(self.settings, self.workdir)
        limit = self.settings.augmentation.max_frames
        log.info("Up to %d camera frames are stored in %s.", limit, self.workdir.augmenter)
        while True:
            message = self._inbox.get(timeout=1)
            while message is not None:
                if isinstance(message, PseudoLabels):
                    stage.add(convert.labels_in(message))
                else:
                    stage.take_feedback(convert.feedback_in(message))
                message = self._inbox.get()
            while batch := stage.next_batch():
                self._batches.publish(convert.batch_out(batch))
