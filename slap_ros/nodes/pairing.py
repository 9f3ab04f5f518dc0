"""Pairs a camera's images with the detections that come a little later."""

from collections.abc import Callable
from typing import Any

from message_filters import ApproximateTimeSynchronizer, SimpleFilter, TimeSynchronizer

from slap_ros.sources.fields import seconds

WAITING = 30  # images that are kept for their detections


class Pairing:
    """With no `slop`, stamps must be equal."""

    def __init__(self, on_pair: Callable[[Any, Any], None], slop: float = 0) -> None:
        self._on_pair, self._slop, self._stamp = on_pair, slop, 0.0
        self._start()

    def add_image(self, message: Any) -> None:
        # A synchronizer drops its smallest stamp, so after a loop it would pair nothing again.
        before, self._stamp = self._stamp, seconds(message.header.stamp)
        if self._stamp < before:
            self._start()
        self._inputs[0].signalMessage(message)

    def add_detections(self, message: Any) -> None:
        self._inputs[1].signalMessage(message)

    def _start(self) -> None:
        self._inputs = [SimpleFilter(), SimpleFilter()]
        if self._slop:
            synchronizer = ApproximateTimeSynchronizer(self._inputs, WAITING, self._slop)
        else:
            synchronizer = TimeSynchronizer(self._inputs, WAITING)
        synchronizer.registerCallback(self._on_pair)
