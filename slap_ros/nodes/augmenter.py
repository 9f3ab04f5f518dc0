"""The augmenter node."""

import logging
from typing import Any

from slap_msgs.msg import FrameScores, PseudoLabels, ScoringRequest, TrainingBatch, TrainingFeedback

from slap_ros.nodes.support import convert
from slap_ros.nodes.support.base import Mailbox, latched
from slap_ros.nodes.support.learner import LearnerNode
from slap_ros.storage.budgets import WriteQuota

log = logging.getLogger(__name__)
WRITE_SHARE = 0.2  # of the day's; the trainer has the rest


class AugmenterNode(LearnerNode):
    def __init__(self) -> None:
        super().__init__("augmenter")
        self._inbox: Mailbox[Any] = Mailbox(128)
        self._batches = self.create_publisher(TrainingBatch, "training_batches", 4)
        self._requests = self.create_publisher(ScoringRequest, "scoring_requests", 4)
        self.create_subscription(FrameScores, "frame_scores", self._inbox.put, 4)
        self.create_subscription(PseudoLabels, "pseudo_labels", self._inbox.put, latched(32))
        self.create_subscription(TrainingFeedback, "training_feedback", self._inbox.put, 4)

    def start(self) -> None:
        from slap_ros.augmentation.stage import AugmenterStage

        self._stage = AugmenterStage(self.settings, self.workdir)
        self._quota = WriteQuota(
            self.workdir, self.workdir.augmenter, self.settings.budget, WRITE_SHARE
        )
        privacy = self.settings.privacy
        log.info(
            "Camera frames are stored %s, for up to %g days. `slap forget` deletes them.",
            "in memory only" if privacy.in_memory else f"in {self.workdir.root}",
            privacy.keep_days,
        )

    def turn(self) -> None:
        self._stage.retention.poll()
        self._stage.take_answers()
        message = self._inbox.get(timeout=1)
        while message is not None:
            if isinstance(message, TrainingFeedback):
                self._stage.take_feedback(convert.feedback_in(message))
            elif isinstance(message, FrameScores):
                self._stage.take_scores(convert.frame_scores_in(message))
            elif not message.held_out:
                self.store(convert.labels_in(message), self._stage.add, self._quota)
            message = self._inbox.get()
        while request := self._stage.next_scoring_request():
            self._requests.publish(convert.scoring_request_out(request))
        while batch := self._stage.next_batch():
            self._batches.publish(convert.batch_out(batch))
