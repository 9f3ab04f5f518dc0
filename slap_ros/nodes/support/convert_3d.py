"""Between 3D boxes and ROS's messages."""

from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, Vector3
from std_msgs.msg import ColorRGBA
from vision_msgs.msg import Detection3D, Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from slap_ros import SlapError
from slap_ros.core.boxes import Box
from slap_ros.detection.depth import Box3D, CameraModel
from slap_ros.nodes.support.convert import hypothesis_out
from slap_ros.reporting.drawing import caption, colour_of

TEXT_HEIGHT = 0.12  # metres


def camera_model_in(info: Any, rectified: bool) -> CameraModel:
    matrix = (np.reshape(info.p, (3, 4))[:, :3] if rectified else np.reshape(info.k, (3, 3))).copy()
    if not (
        np.isfinite(matrix).all() and matrix[0, 0] > 0 < matrix[1, 1] and info.width * info.height
    ):
        raise SlapError("The camera info holds no intrinsics.")
    # It describes the whole sensor, of which the image may be a binned window.
    window, binning = info.roi, np.array([info.binning_x or 1, info.binning_y or 1])
    matrix[:2, 2] -= window.x_offset, window.y_offset
    matrix[:2] /= binning[:, None]
    width, height = np.array([window.width or info.width, window.height or info.height]) // binning
    fisheye = info.distortion_model == "equidistant" and not rectified
    distortion = np.zeros(4 if fisheye else 14)
    given = [] if rectified else info.d[: len(distortion)]
    distortion[: len(given)] = given
    return CameraModel((int(width), int(height)), matrix, distortion, fisheye)


def _pose(x: float, y: float, z: float) -> Any:
    return Pose(position=Point(x=x, y=y, z=z))


def _vector(x: float, y: float, z: float) -> Any:
    return Vector3(x=x, y=y, z=z)


def detections_out(header: Any, found: list[tuple[Box, Box3D]]) -> Any:
    detections = []
    for box, box_3d in found:
        detection = Detection3D(header=header, results=[hypothesis_out(box)], id=str(box.track))
        detection.bbox.center = detection.results[0].pose.pose = _pose(*box_3d.centre)
        detection.bbox.size = _vector(*box_3d.size)
        detections.append(detection)
    return Detection3DArray(header=header, detections=detections)


def markers_out(header: Any, found: list[tuple[Box, Box3D]]) -> Any:
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for number, (box, box_3d) in enumerate(found):
        (x, y, z), (red, green, blue) = box_3d.centre, colour_of(box.name)
        cube = Marker(header=header, ns="boxes", id=number, type=Marker.CUBE)
        cube.pose, cube.scale = _pose(x, y, z), _vector(*box_3d.size)
        cube.color = ColorRGBA(r=red, g=green, b=blue, a=0.4)
        label = Marker(header=header, ns="labels", id=number, type=Marker.TEXT_VIEW_FACING)
        label.pose = _pose(x, y - box_3d.size[1] / 2 - TEXT_HEIGHT, z)
        label.text, label.scale.z = caption(box), TEXT_HEIGHT
        label.color = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
        markers += [cube, label]
    for marker in markers:
        marker.lifetime.sec = 2  # so that they do not outstay a camera that has stopped
    return MarkerArray(markers=markers)
