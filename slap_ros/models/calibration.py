"""A correction for the error that a network makes on every box at one input shape.

A network that was trained on large inputs misplaces boxes on a small one by several pixels, in a
way that depends on how its feature grid lies on the image. Learnt into the weights, that error
takes most of the training and spoils other shapes. Twelve numbers per shape take it out instead.
"""

import numpy as np

Correction = list[list[float]]  # 3 x 4: the shift of each corner value, linear in the box's centre
Corrections = dict[str, Correction]  # by input shape


def shape_key(width: int, height: int) -> str:
    return f"{width}x{height}"


def _terms(boxes: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(boxes)), (boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5])


def fit_correction(found: np.ndarray, wanted: np.ndarray) -> Correction:
    """Ridge regression from matched corners, as fractions. Few pairs give a small correction."""
    terms = _terms(found)
    normal = terms.T @ terms + np.diag([3.0, 1.0, 1.0])
    correction: Correction = np.linalg.solve(normal, terms.T @ (wanted - found)).tolist()
    return correction


def corrected(boxes: np.ndarray, correction: Correction | None, sign: int = 1) -> np.ndarray:
    """With `sign` -1: what the network should say, for the correction to give `boxes`."""
    if correction is None:
        return boxes
    moved = boxes + sign * _terms(boxes) @ np.array(correction)
    # A box that is smaller than the correction must not turn inside out.
    moved[:, 2:] = np.maximum(moved[:, 2:], moved[:, :2] + (boxes[:, 2:] - boxes[:, :2]) / 4)
    return np.asarray(moved, np.float32)
