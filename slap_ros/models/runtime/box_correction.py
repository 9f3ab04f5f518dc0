"""The box correction that versions from work folders of formats 1 and 2 are served with."""

import numpy as np

from slap_ros.storage.versions import Correction


def shape_key(width: int, height: int) -> str:
    return f"{width}x{height}"


def corrected(boxes: np.ndarray, correction: Correction | None) -> np.ndarray:
    if correction is None:
        return boxes
    terms = np.column_stack([np.ones(len(boxes)), (boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5])
    moved = boxes + terms @ np.array(correction)
    # A box that is smaller than the correction must not turn inside out.
    moved[:, 2:] = np.maximum(moved[:, 2:], moved[:, :2] + (boxes[:, 2:] - boxes[:, :2]) / 4)
    return np.asarray(moved, np.float32)
