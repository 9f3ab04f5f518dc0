"""How fast the picture moves, from the robot's turning or else from optical flow."""

import math

import cv2
import numpy as np

from slap_ros.core.messages import Velocity

FLOW_SIZE = 128  # longer side of the images that flow is measured on


def from_turning(pitch_rate: float, yaw_rate: float, field_of_view: float) -> Velocity:
    """For an upright camera. Turning left moves the picture right; dipping moves it up."""
    width = math.radians(field_of_view)
    return yaw_rate / width, -pitch_rate / width


def from_flow(before: np.ndarray, now: np.ndarray, seconds: float) -> Velocity:
    """The typical speed, along the axis that most of the picture moves on. Its sign is arbitrary.

    Driving forwards spreads the picture both ways, so the plain mean of the flow would be zero.
    """
    if before.shape != now.shape or not 0 < seconds <= 2:
        return 0.0, 0.0
    flow = np.zeros((*now.shape, 2), np.float32)
    vectors = cv2.calcOpticalFlowFarneback(before, now, flow, 0.5, 3, 13, 3, 5, 1.1, 0)
    vectors = vectors.reshape(-1, 2)
    axis = np.linalg.eigh(vectors.T @ vectors)[1][:, -1]
    x, y = axis * np.median(np.hypot(*vectors.T)) / now.shape[1] / seconds
    return float(x), float(y)
