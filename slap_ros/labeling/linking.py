"""Tracks of labels, along which a person's answer spreads. In doubt, a new track begins."""

from dataclasses import dataclass, replace

import numpy as np

from slap_ros.core.association import associate, class_iou
from slap_ros.core.boxes import STATIONARY_IOU, Box
from slap_ros.core.messages import Sample

MAX_MISSES = 5  # labelled frames for which a track that is not seen lasts
SETTLED = 2  # times in place, after which a track is not given to something that passes by
LIVE_TRACK_SECONDS = 2.5  # seconds for which the live detector's track is trusted
MAX_GROWTH = 1.8  # of a box's area, from one labelled frame to the next


@dataclass
class _Track:
    box: Box
    live: int  # the live detector's track
    time: float
    in_place: int = 0
    misses: int = 0


class Linker:
    """For one camera."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []

    def link(self, labels: list[Box], sample: Sample) -> list[Box]:
        """A label goes on with a track that was in its place, or that the detector followed."""
        detected = associate(labels, sample.detections, 0.5)
        live = [
            sample.detections[detected[i]].track if i in detected else 0 for i in range(len(labels))
        ]
        is_followed = np.array(
            [
                [_follows(track, box, live_id, sample.time) for track in self._tracks]
                for box, live_id in zip(labels, live, strict=True)
            ]
        ).reshape(len(labels), len(self._tracks))
        pairs = associate(
            labels,
            [track.box for track in self._tracks],
            min_iou=np.where(is_followed, 0, STATIONARY_IOU),
            priority=lambda overlap: overlap * (overlap >= STATIONARY_IOU) + is_followed / 2,
        )

        tracks = []
        for index, box in enumerate(labels):
            # Unique in the stream, even across a restart of this stage.
            number, in_place = sample.id.sequence % 2**43 * 1000 + index % 1000, 0
            if index in pairs:
                old = self._tracks[pairs[index]]
                has_stayed = class_iou([box], [old.box])[0, 0] >= STATIONARY_IOU
                number, in_place = old.box.track, (old.in_place + 1) * has_stayed
            tracks.append(_Track(replace(box, track=number), live[index], sample.time, in_place))
        unseen = [
            replace(track, misses=track.misses + 1)
            for index, track in enumerate(self._tracks)
            if index not in pairs.values() and track.misses < MAX_MISSES * bool(track.in_place)
        ]
        self._tracks = tracks + unseen
        return [track.box for track in tracks]


def _follows(track: _Track, box: Box, live: int, time: float) -> bool:
    return (
        0 < live == track.live
        and box.name == track.box.name
        and track.in_place < SETTLED
        and 0 < time - track.time <= LIVE_TRACK_SECONDS
        and track.box.area / MAX_GROWTH < box.area < track.box.area * MAX_GROWTH
    )
