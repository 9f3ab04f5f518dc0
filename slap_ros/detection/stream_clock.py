"""A camera stream's own time, and which of its frames are due as samples."""


class StreamClock:
    """Follows the stamps while they change, backwards too, so that a looped recording repeats its
    times. While they stand still, as when they are all 0, it follows the frames' arrival."""

    def __init__(self, sample_rate: float) -> None:
        self.time = self.stamp = 0.0
        self._period = 0.99 / sample_rate  # 30 fps stamps rounded down must still make 5 a second
        self._last: tuple[float, float] | None = None
        self._sampled: float | None = None

    def tick(self, stamp: float, arrival: float) -> None:
        if self._last is None or stamp != self._last[0]:
            self.time = stamp
        else:
            self.time += arrival - self._last[1]
        self._last, self.stamp = (stamp, arrival), stamp

    def take_sample(self) -> bool:
        """Whether a sample is due now. If so, it counts as taken."""
        if self._sampled is not None and 0 <= self.time - self._sampled < self._period:
            return False
        self._sampled = self.time
        return True
