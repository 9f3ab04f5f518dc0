"""Sandbox stand-in for the three classes of ROS's message_filters that slap_ros calls."""

from collections.abc import Callable, Sequence
from typing import Any


class SimpleFilter:
    def __init__(self) -> None:
        self._listeners: list[tuple[Callable[..., None], tuple[Any, ...]]] = []

    def registerCallback(self, listener: Callable[..., None], *extra: Any) -> None:  # noqa: N802
        self._listeners.append((listener, extra))

    def signalMessage(self, *messages: Any) -> None:  # noqa: N802
        for listener, extra in self._listeners:
            listener(*messages, *extra)


class TimeSynchronizer(SimpleFilter):
    """Pairs equal stamps. As upstream, a full queue drops its smallest stamp, not its oldest."""

    def __init__(self, inputs: Sequence[SimpleFilter], queue_size: int) -> None:
        super().__init__()
        self._size, self._slop = queue_size, 1  # nanoseconds
        self._waiting: list[dict[int, Any]] = [{} for _ in inputs]
        for source, waiting in zip(inputs, self._waiting, strict=True):
            source.registerCallback(self._receive, waiting)

    def _receive(self, message: Any, waiting: dict[int, Any]) -> None:
        stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        waiting[stamp] = message
        if len(waiting) > self._size:
            del waiting[min(waiting)]
        if stamp not in waiting or not all(self._waiting):
            return
        nearest = [min(queue, key=lambda other: abs(other - stamp)) for queue in self._waiting]
        if max(nearest) - min(nearest) < self._slop:
            self.signalMessage(*map(dict.pop, self._waiting, nearest))


class ApproximateTimeSynchronizer(TimeSynchronizer):
    """As upstream, a message pairs at once with the nearest that waits, if that is near enough."""

    def __init__(self, inputs: Sequence[SimpleFilter], queue_size: int, slop: float) -> None:
        super().__init__(inputs, queue_size)
        self._slop = round(slop * 1e9)
