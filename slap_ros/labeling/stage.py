"""The pseudo-labeler stage: from samples to labelled frames."""

import logging
import statistics
from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np

from slap_ros.core.boxes import Box, positives
from slap_ros.core.decoding import decode_bytes
from slap_ros.core.images import fit, is_blank
from slap_ros.core.messages import LabelledFrame, Labels, Sample, Velocity
from slap_ros.core.settings.schema import Settings
from slap_ros.labeling import motion
from slap_ros.labeling.linking import Linker
from slap_ros.labeling.selection import FrameCandidate, Selector
from slap_ros.labeling.splits import Signature, SplitAssignment, Splitter
from slap_ros.labeling.stillness import Stillness
from slap_ros.labeling.teachers.domain import Domain
from slap_ros.labeling.teachers.factory import load_committee
from slap_ros.labeling.teachers.scene import HISTORY_LENGTH, GreyFrame, Scene
from slap_ros.storage.retention import Predicate, RetentionPolicy
from slap_ros.storage.thumbnails import ThumbnailStore
from slap_ros.storage.versions import Version
from slap_ros.storage.workdir import Workdir

log = logging.getLogger(__name__)
MAX_STREAMS = 32
BLIND_RUN = 10  # frames without labels after which we say so


@dataclass
class _Stream:
    selector: Selector
    stillness: Stillness
    last: tuple[Sample, np.ndarray] | None = None  # with its image for optical flow
    last_held_out: int = -1
    linker: Linker = field(default_factory=Linker)
    history: deque[GreyFrame] = field(default_factory=lambda: deque(maxlen=HISTORY_LENGTH))
    last_vote: tuple[float, list[Box]] | None = None
    intervals: deque[float] = field(default_factory=lambda: deque(maxlen=5))  # between frames
    domain: Domain = field(default_factory=Domain)


class LabelerStage:
    def __init__(self, settings: Settings, workdir: Workdir, zero: Version | None = None) -> None:
        self._settings = settings
        self._claim = workdir.claim(workdir.pseudo_labeler)
        self._views = ThumbnailStore(workdir.pseudo_labeler, settings.privacy.in_memory)
        self._splitter = Splitter(self._views, settings.labeling.block_seconds)
        self.retention = RetentionPolicy(
            workdir, workdir.pseudo_labeler, settings.privacy, self._erase
        )
        self.committee = load_committee(settings, workdir.pseudo_labeler / "teachers", zero)
        self._streams: dict[tuple[str, str, str], _Stream] = {}
        self._blind_run = 0
        self.counts: Counter[str] = Counter()

    def add(
        self, sample: Sample, turning: tuple[float, float] | None = None
    ) -> LabelledFrame | None:
        """The sample with its labels, if it is worth labelling."""
        if not (times := self.retention.admit(sample.times)):
            return None
        self._views.note(times)
        self.counts["samples"] += 1

        # Leave out what shows nothing, or nothing new.
        image = decode_bytes(sample.jpeg)
        if is_blank(image):
            self._note_blind("blank")
            return None
        stream = self._stream(sample)
        grey = self._grey_frame(stream, sample, image).grey
        if stream.stillness.is_parked(grey, sample.detections):
            self.counts["seen_before"] += 1
            return None

        # Assign it to the training set or the validation set, or to the gap between them.
        signature = Signature.of(grey)
        assignment = self._splitter.assign(sample, signature, self._interval(stream, sample))
        velocity = self._velocity(stream, sample, grey, turning)
        if assignment.split is None:
            self.counts["in_gap"] += 1
            return None
        if self._is_known(stream, assignment, signature):
            self.counts["seen_before"] += 1
            return None

        # Label one sample of each stretch.
        candidate = FrameCandidate(sample, signature, assignment)
        if not stream.selector.is_due(candidate):
            return None
        return self._label(stream, candidate, image, velocity)

    def close(self) -> None:
        self._claim.release()

    def _erase(self, predicate: Predicate) -> int:
        if count := self._views.erase(predicate):
            self._streams.clear()  # with the pictures that they remember
            self.committee.forget()
        return count

    def _stream(self, sample: Sample) -> _Stream:
        stream = self._streams.pop(sample.id.stream, None) or _Stream(
            Selector(self._settings), Stillness(self._settings.threshold)
        )
        self._streams[sample.id.stream] = stream
        if len(self._streams) > MAX_STREAMS:
            del self._streams[next(iter(self._streams))]
        return stream

    def _grey_frame(self, stream: _Stream, sample: Sample, image: np.ndarray) -> GreyFrame:
        grey_frame = GreyFrame.of(sample.time, image)
        if stream.history and sample.time < stream.history[-1].time:
            stream.history.clear()
        if self.committee.needs_history:
            stream.history.append(grey_frame)
        return grey_frame

    def _interval(self, stream: _Stream, sample: Sample) -> float:
        """The time between the samples that are offered, whether or not we keep up with them."""
        last = stream.last[0] if stream.last else sample
        if (frames := sample.id.sequence - last.id.sequence) > 0 and sample.time > last.time:
            stream.intervals.append((sample.time - last.time) / frames)
        between_frames = statistics.median_low(stream.intervals or [0.0])
        return max(between_frames, 1 / self._settings.labeling.sample_rate)

    def _velocity(
        self,
        stream: _Stream,
        sample: Sample,
        grey: np.ndarray,
        turning: tuple[float, float] | None,
    ) -> Velocity:
        small = fit(grey, motion.FLOW_SIZE)
        last, stream.last = stream.last, (sample, small)
        if turning:
            return motion.from_turning(*turning, self._settings.motion.field_of_view)
        return motion.from_flow(last[1], small, sample.time - last[0].time) if last else (0.0, 0.0)

    def _is_known(self, stream: _Stream, assignment: SplitAssignment, signature: Signature) -> bool:
        # A held-out view that comes round again is labelled again: the gate needs what is recent.
        came_round = assignment.split == "held_out" and assignment.view != stream.last_held_out
        return not came_round and self._splitter.is_labelled(assignment, signature)

    def _label(
        self, stream: _Stream, candidate: FrameCandidate, image: np.ndarray, velocity: Velocity
    ) -> LabelledFrame | None:
        sample, assignment = candidate.sample, candidate.assignment
        split, history = assignment.split, tuple(stream.history)
        assert split
        self._splitter.mark_labelled(assignment, candidate.signature)
        if is_held_out := split == "held_out":
            stream.last_held_out = assignment.view
        scene = Scene(image, sample.time, history, stream.last_vote, is_held_out, stream.domain)
        boxes = self.committee.label(scene)
        stream.last_vote = sample.time, boxes
        stream.selector.note(candidate, boxes)
        # An empty frame teaches background, unless the teachers may just be unable to see.
        if not positives(boxes) and stream.domain.is_foreign:
            self._note_blind("blind")
            return None
        self._blind_run = 0
        self.counts[split] += 1
        self.counts["empty"] += not positives(boxes)
        labels = Labels(
            sample.id,
            split,
            assignment.block,
            stream.linker.link(boxes, sample),
            velocity,
            sample.times,
            sample.condition,
            view=stream.domain.view,
        )
        return LabelledFrame(labels, sample.jpeg)

    def _note_blind(self, why: str) -> None:
        self.counts[why] += 1
        self._blind_run += 1
        if self._blind_run == BLIND_RUN:
            cause = (
                "The camera shows nothing" if why == "blank" else "The teachers are sure of nothing"
            )
            log.warning("%s in this scene, so nothing is learnt from it.", cause)
