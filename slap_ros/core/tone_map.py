"""From 16 bits to 8. No message says how many of the 16 a camera uses, or for what."""

from collections import deque

import cv2
import numpy as np

HISTORY = 300  # frames
SMOOTHED = 30  # frames over which a thermal camera's range is averaged
SAMPLES = 213  # along the longer side


class ToneMap:
    """For one camera. It goes by recent frames, so that the scale does not flicker.

    A sensor's 10, 12, 14 or 16 bits become the top 8. A grey camera that only ever uses a narrow
    band far above zero, as a thermal one does, has that band stretched.
    """

    def __init__(self) -> None:
        self._ranges: deque[tuple[float, float]] = deque(maxlen=HISTORY)
        self._mode: object = None

    def __call__(self, pixels: np.ndarray, encoding: str) -> np.ndarray:
        """`pixels` are uint16, as rows x columns x 1 or 3, and came in that `encoding`."""
        low, high = _range(pixels)
        # A flat frame, as while a thermal camera's shutter is closed, says nothing of the scale.
        if high > low:
            if (encoding, pixels.shape) != self._mode or self._is_of_another_scale(low, high):
                self._mode = encoding, pixels.shape
                self._ranges.clear()
            self._ranges.append((low, high))
        lows, highs = np.array(self._ranges or [(low, high)]).T
        bits = _bits(highs.max())
        span = (highs - lows).mean()
        is_narrow_band = span < lows.min() / 3 or span < min(lows.min(), 2**bits / 8)
        if pixels.shape[2] > 1 or not is_narrow_band:
            gain = 2.0 ** (8 - bits)  # the offset makes it round down, as a shift would
            return np.atleast_3d(cv2.convertScaleAbs(pixels, alpha=gain, beta=(gain - 1) / 2))
        low, high = lows[-SMOOTHED:].mean(), highs[-SMOOTHED:].mean()
        gain = 255 / max(high - low, 255)  # or the noise behind a lens cap would fill the range
        return np.atleast_3d(cv2.convertScaleAbs(cv2.subtract(pixels, float(low)), alpha=gain))

    def _is_of_another_scale(self, low: float, high: float) -> bool:
        """As when the camera has been set to other bits, which would leave it nearly black."""
        highest = max(remembered for _, remembered in self._ranges)
        return low > highest or _bits(highest) - _bits(high) >= 4


def _bits(value: float) -> int:
    return next(bits for bits in (10, 12, 14, 16) if value < 2**bits)


def _range(pixels: np.ndarray) -> tuple[float, float]:
    """Without stuck pixels and lines, and without a small source that is far above the rest."""
    step = max(3, max(pixels.shape) // SAMPLES)
    top, left = ((side - 1) % step // 2 for side in pixels.shape[:2])
    sample = cv2.medianBlur(np.ascontiguousarray(pixels[top::step, left::step]), 3)
    inner = sample[1:-1, 1:-1]  # at the border, the filter would count a line twice
    low, most, high = np.quantile(inner if inner.size else sample, [0, 0.99, 1])
    return float(low), float(min(high, most + max(most - low, low / 10)))
