"""Pairs two topics' messages by their stamps."""

from collections.abc import Callable
from typing import Any

from message_filters import ApproximateTimeSynchronizer, SimpleFilter, TimeSynchronizer

from slap_ros.sources.fields import seconds

WAITING = 30  # images that are kept for their detections


class Pairing:
    """Side 0 is a camera's images. With no `slop`, stamps must be equal."""

    def __init__(
        self, on_pair: Callable[[Any, Any], object], slop: float = 0, waiting: int = WAITING
    ) -> None:
        self._on_pair, self._slop, self._waiting, self._stamp = on_pair, slop, waiting, 0.0
        self._start()

    def add(self, side: int, message: Any) -> None:
        # A synchronizer drops its smallest stamp, so after a loop it would pair nothing again.
        if side == 0:
            before, self._stamp = self._stamp, seconds(message.header.stamp)
            if self._stamp < before:
                self._start()
        self._inputs[side].signalMessage(message)

    def _start(self) -> None:
        self._inputs = [SimpleFilter(), SimpleFilter()]
        if self._slop:
            synchronizer = ApproximateTimeSynchronizer(self._inputs, self._waiting, self._slop)
        else:
            synchronizer = TimeSynchronizer(self._inputs, self._waiting)
        synchronizer.registerCallback(self._on_pair)
