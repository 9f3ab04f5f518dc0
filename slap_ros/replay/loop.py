"""The four stages in lock-step. Nothing depends on wall time, so a run repeats exactly."""

import math
from collections.abc import Callable
from contextlib import ExitStack

from slap_ros.augmentation.stage import AugmenterStage
from slap_ros.config import Settings
from slap_ros.detection.clock import StreamClock
from slap_ros.detection.serving import ModelServer
from slap_ros.detection.stage import DetectorStage, make_sample
from slap_ros.labeling.stage import LabelerStage
from slap_ros.messages import Batch, Feedback, LabelledFrame, SampleId
from slap_ros.models.store import ModelStore
from slap_ros.sources.source import Frame, Source
from slap_ros.training.stage import TrainerStage
from slap_ros.workdir import Workdir


class Replay:
    def __init__(self, settings: Settings, workdir: Workdir) -> None:
        self.settings = settings
        with ExitStack() as stack:
            self.server = ModelServer(settings, workdir, ModelStore(workdir.trainer).read_chunk)
            stack.callback(self.server.close)
            self.augmenter = AugmenterStage(settings, workdir)
            stack.callback(self.augmenter.close)
            self.trainer = TrainerStage(settings, workdir, self.server.zero)
            stack.callback(self.trainer.close)
            self.labeler = LabelerStage(settings, workdir, self.server.zero)
            stack.callback(self.labeler.close)
            self.close = stack.pop_all().close
        self._promote()
        self.on_frame: Callable[[Frame], None] = lambda frame: None
        self.on_step: Callable[[Batch], None] = lambda batch: None

    def play(self, source: Source, run: str, after: int = 0) -> None:
        """Learn from a source, leaving out its frames up to position `after`."""
        detector = DetectorStage(self.settings, self.server)
        clock = StreamClock(self.settings.labeling.sample_rate)
        for frame in source:
            # Only frames that become samples matter to learning, so only they are decoded.
            clock.tick(frame.stamp, frame.recorded)
            if clock.take_sample() and frame.position > after and self.settings.learn:
                if (image := frame.image()) is None:
                    self.labeler.counts["undecodable"] += 1
                    continue

                # Detect, as the robot would have.
                identity = SampleId("replay", frame.frame_id, run, frame.position)
                sample = make_sample(identity, clock.time, image, detector.detect(image))

                # Label the sample, if it is worth it, and take a step for each new frame.
                for labelled in self.labeler.add(sample, frame.turning):
                    self._learn_from(labelled)
            self.on_frame(frame)

        # Use up the batches that the frames have earned, and judge the result.
        for labelled in self.labeler.flush():
            self._learn_from(labelled)
        while self._step():
            self._review()
        self._review(final=True)

    def _learn_from(self, frame: LabelledFrame) -> None:
        self.augmenter.add(frame)
        self.trainer.add(frame)
        if frame.labels.split == "train":
            self._step()
        self._review()

    def _step(self) -> bool:
        self.augmenter.take_feedback(Feedback([], []))
        if not self.trainer.can_train or (batch := self.augmenter.next_batch()) is None:
            return False
        self.augmenter.take_feedback(self.trainer.step(batch))
        if math.isfinite(self.trainer.loss):
            self.on_step(batch)
        return True

    def _review(self, final: bool = False) -> None:
        while self.trainer.review(final):
            self._promote()

    def _promote(self) -> None:
        if self.settings.promote == "auto":
            self.server.want(self.trainer.best.version)
