"""The four stages in lock-step. Nothing depends on wall time, so a run repeats exactly."""

import logging
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from slap_ros.augmentation.stage import AugmenterStage
from slap_ros.core.messages import REPLAY, Batch, Feedback, LabelledFrame, SampleId
from slap_ros.core.settings.schema import Settings
from slap_ros.detection.mounting import Mounting
from slap_ros.detection.serving import ModelServer
from slap_ros.detection.stage import DetectorStage
from slap_ros.labeling.stage import LabelerStage
from slap_ros.sources.source import Frame, Source
from slap_ros.storage.versions import ModelStore
from slap_ros.storage.workdir import Workdir
from slap_ros.training.stage import TrainerStage

if TYPE_CHECKING:
    from slap_ros.replay.conditions import ReplayMonitor

log = logging.getLogger(__name__)


def _monitor(settings: Settings, workdir: Workdir, stack: ExitStack) -> "ReplayMonitor | None":
    if not settings.conditions.examples:
        return None
    from slap_ros.replay.conditions import ReplayMonitor  # which takes seconds

    stack.callback((monitor := ReplayMonitor(settings, workdir)).stage.close)
    return monitor


class Replay:
    def __init__(self, settings: Settings, workdir: Workdir) -> None:
        self.settings, self.mounting = settings, Mounting.of_recording(settings)
        self._stamp: float | None = None
        with ExitStack() as stack:
            read_chunk = ModelStore(workdir.trainer).read_chunk
            self.monitor = _monitor(settings, workdir, stack)
            self.server = ModelServer(settings, workdir, read_chunk, lambda: self._stamp)
            stack.callback(self.server.close)
            self.augmenter = AugmenterStage(settings, workdir)
            stack.callback(self.augmenter.close)
            self.trainer = TrainerStage(settings, workdir, self.server.zero, lambda: self._stamp)
            stack.callback(self.trainer.close)
            self.labeler = LabelerStage(settings, workdir, self.server.zero)
            stack.callback(self.labeler.close)
            self.close = stack.pop_all().close
        self._promote()
        self.on_frame: Callable[[Frame], None] = lambda frame: None
        self.on_step: Callable[[Batch], None] = lambda batch: None
        self.on_erasure: Callable[[], None] = lambda: None

    def play(self, source: Source, run: str, after: int = 0) -> None:
        """Learn from a source, leaving out its frames up to position `after`."""
        detector = DetectorStage(self.server, source.identity, self.mounting)
        for frame in source:
            self._stamp = frame.stamp
            self._tidy()

            # Only frames that become samples matter to learning, so only they are decoded.
            detector.clock.tick(frame.stamp, frame.recorded)
            if detector.clock.take_sample() and frame.position > after and self.settings.learn:
                if (image := frame.image()) is None:
                    self.labeler.counts["undecodable"] += 1
                    continue

                # Detect, as the robot would have.
                identity = SampleId(REPLAY, frame.frame_id, run, frame.position)
                sample = detector.sample(identity, detector.detect(image))
                if self.monitor:
                    sample = replace(sample, condition=self.monitor.name(image, sample.times))

                # Label the sample, if it is worth it, and take a step for each new frame.
                if labelled := self.labeler.add(sample, frame.turning):
                    self._learn_from(labelled)
            self.on_frame(frame)

        # Use up the batches that the frames have earned, and judge the result.
        if (advice := self.trainer.advice).cause:
            log.info("%s", advice)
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
        self._tidy()
        self.augmenter.take_feedback(Feedback([], []))
        if not self.trainer.can_train:
            return False
        while request := self.augmenter.next_scoring_request():
            self.augmenter.take_scores(self.trainer.score(request))
        if not (batch := self.augmenter.next_batch()):
            return False
        self.augmenter.take_feedback(self.trainer.step(batch))
        if math.isfinite(self.trainer.loss):
            self.on_step(batch)
        return True

    def _tidy(self) -> None:
        """See to what a person has asked for meanwhile, and to frames that have expired."""
        self.server.poll()
        self.augmenter.take_answers()
        for stage in (self.labeler, self.augmenter, self.trainer):
            if stage.retention.poll():
                self.on_erasure()
        if self.monitor:
            self.monitor.stage.retention.poll()

    def _review(self, final: bool = False) -> None:
        while verdict := self.trainer.review(final):
            if verdict.changes_best:
                self._promote()

    def _promote(self) -> None:
        self.server.want(self.trainer.best.version)
