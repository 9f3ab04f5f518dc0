"""What runs a network."""

from collections.abc import Callable

import numpy as np

Engine = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From one uint8 RGB image to corners (Q, 4) and scores (Q, C)."""
