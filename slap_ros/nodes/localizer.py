"""The localizer node: from detections and depth to 3D boxes, while someone listens."""

import logging
from functools import partial
from typing import Any

from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from slap_ros import SlapError
from slap_ros.detection.depth import locate
from slap_ros.nodes.support import convert_3d
from slap_ros.nodes.support.base import SlapNode, Throttle
from slap_ros.nodes.support.convert import detections_in
from slap_ros.nodes.support.pairing import WAITING, Pairing
from slap_ros.nodes.support.subscription import DETECTIONS, IMAGES, AdaptiveSubscription
from slap_ros.sources.depth import decode_depth

log = logging.getLogger(__name__)
_INFO = {"sensor_msgs/msg/CameraInfo": CameraInfo}


class _CameraLocalizer:
    def __init__(self, node: SlapNode, prefix: str) -> None:
        self._info: Any = None
        self._unpaired, self._may_warn = 0, Throttle(30)
        self._is_rectified = "rect" in node.resolve_topic_name(f"{prefix}image").split("_")
        self._boxes_3d = node.create_publisher(Detection3DArray, f"{prefix}detections_3d", 10)
        self._markers = node.create_publisher(MarkerArray, f"{prefix}markers", 10)
        self._pairing = Pairing(self._on_pair, node.settings.depth_slop)
        watched = self._is_watched
        self._depth = AdaptiveSubscription(
            node, f"{prefix}depth", IMAGES, partial(self._pairing.add, 0), watched, depth=5
        )
        AdaptiveSubscription(node, f"{prefix}camera_info", _INFO, self._on_info, watched)
        AdaptiveSubscription(
            node,
            f"{prefix}detections",
            DETECTIONS,
            self._on_detections,
            watched,
            quiet=True,
            depth=10,
        )

    def _is_watched(self) -> bool:
        return any(one.get_subscription_count() for one in (self._boxes_3d, self._markers))

    def _on_info(self, message: Any) -> None:
        self._info = message

    def _on_detections(self, message: Any) -> None:
        self._unpaired += 1
        self._pairing.add(1, message)
        if self._unpaired > WAITING:
            self._warn("No depth image has a stamp within 'depth_slop' of the detections'.")

    def _on_pair(self, depth: Any, detections: Any) -> None:
        self._unpaired = 0
        if self._info is None:
            return
        try:
            boxes, metres = detections_in(detections), decode_depth(depth)
            camera = convert_3d.camera_model_in(self._info, self._is_rectified)
            camera.check(boxes, metres)
        except SlapError as error:
            self._warn(str(error))
            return
        found = [(box, box_3d) for box in boxes if (box_3d := locate(box, metres, camera))]
        header = detections.header
        header.frame_id = self._info.header.frame_id or header.frame_id  # the optical frame
        self._boxes_3d.publish(convert_3d.detections_out(header, found))
        if self._markers.get_subscription_count():
            self._markers.publish(convert_3d.markers_out(header, found))

    def _warn(self, cause: str) -> None:
        if self._may_warn():
            log.warning("No 3D boxes from %s. %s", self._depth.topic, cause)


class LocalizerNode(SlapNode):
    def __init__(self) -> None:
        super().__init__("localizer")
        self._views = [_CameraLocalizer(self, prefix) for prefix in self.cameras]
