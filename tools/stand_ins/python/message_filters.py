"""Sandbox stand-in for the two classes of ROS's message_filters that slap_ros calls."""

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
        self._size = queue_size
        self._waiting: list[dict[tuple[int, int], Any]] = [{} for _ in inputs]
        for source, waiting in zip(inputs, self._waiting, strict=True):
            source.registerCallback(self._receive, waiting)

    def _receive(self, message: Any, waiting: dict[tuple[int, int], Any]) -> None:
        stamp = message.header.stamp.sec, message.header.stamp.nanosec
        waiting[stamp] = message
        if len(waiting) > self._size:
            del waiting[min(waiting)]
        if all(stamp in queue for queue in self._waiting):
            self.signalMessage(*(queue.pop(stamp) for queue in self._waiting))
