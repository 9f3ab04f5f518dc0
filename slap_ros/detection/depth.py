"""From a box in the colour image and a depth image of the same view, to a 3D box."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from slap_ros import SlapError
from slap_ros.core.boxes import Box, expanded
from slap_ros.core.detections import Detections, corners

MIN_VALID = 0.05  # share of a region's pixels that must have a depth
SAMPLES = 64  # along each side of a box, at most


@dataclass(frozen=True)
class CameraModel:
    size: tuple[int, int]  # of the colour image
    matrix: np.ndarray  # 3 x 3
    distortion: np.ndarray
    fisheye: bool = False

    def check(self, boxes: Detections, depth: np.ndarray) -> None:
        """Refuse what would give wrong positions without a sign of it."""
        width, height = self.size
        if (corners(boxes)[:, 2:] > (width + 1, height + 1)).any():
            raise SlapError(f"The camera info is for {width}x{height}, not for the colour image.")
        if abs(depth.shape[1] / depth.shape[0] / (width / height) - 1) > 0.02:
            raise SlapError(
                f"A depth image of {depth.shape[1]}x{depth.shape[0]} cannot show the same view as "
                f"a colour image of {width}x{height}. Use one that is registered to the colour."
            )

    def rays(self, points: np.ndarray) -> np.ndarray:
        """X and Y at a depth of 1. The intrinsics count from the centre of the first pixel."""
        undistort = cv2.fisheye.undistortPoints if self.fisheye else cv2.undistortPoints
        return np.asarray(undistort(points[:, None] - 0.5, self.matrix, self.distortion))[:, 0]


@dataclass(frozen=True)
class Box3D:
    """In metres, in the optical frame: X right, Y down, Z ahead."""

    centre: tuple[float, float, float]
    size: tuple[float, float, float]


def locate(box: Box, depth: np.ndarray, camera: CameraModel) -> Box3D | None:
    """What the camera sees of the object. None where the depth image has a hole."""
    whole = corners([box])
    everywhere, middle = (
        _depths(xyxy[0], depth, camera) for xyxy in (whole, expanded(whole, -0.25))
    )
    if not len(sure := middle if len(middle) else everywhere):
        return None
    # Below the median: a thin object may fill under half of even the middle of its box.
    distance = _ranked(sure, 0.35)[0]

    x0, y0, x1, y1 = box.xyxy
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    left, right, top, bottom = (
        camera.rays(np.array([[x0, y], [x1, y], [x, y0], [x, y1]])) * distance
    )
    width, height = float(right[0] - left[0]), float(bottom[1] - top[1])

    # What lies further off than the object is wide is background, or something in front of it.
    reach = max(min(width, height) / 2, 0.02 * distance)
    own = np.append(everywhere[np.abs(everywhere - distance) <= reach], distance)
    near, far = _ranked(own, 0.05, 0.95)
    centre = float(left[0] + right[0]) / 2, float(top[1] + bottom[1]) / 2, (near + far) / 2
    return Box3D(centre, (width, height, max(far - near, 0.01)))


def _ranked(values: np.ndarray, *shares: float) -> list[float]:
    """The nearest quantiles. On so few values, np.quantile's checks take longer than the work."""
    ranks = [round(share * (len(values) - 1)) for share in shares]
    return list(np.partition(values, ranks)[ranks].tolist())


def _depths(xyxy: np.ndarray, depth: np.ndarray, camera: CameraModel) -> np.ndarray:
    """The valid depths in a region of the colour image, or none if there are too few."""
    scales = depth.shape[1] / camera.size[0], depth.shape[0] / camera.size[1]
    x0, y0, x1, y1 = (max(at * s, 0) for at, s in zip(xyxy.tolist(), scales * 2, strict=True))
    region = depth[int(y0) : math.ceil(y1), int(x0) : math.ceil(x1)]
    region = region[:: 1 + len(region) // SAMPLES, :: 1 + region.shape[1] // SAMPLES]
    valid = region[np.isfinite(region) & (region > 0)]
    return np.asarray(valid if len(valid) >= MIN_VALID * region.size else valid[:0])
