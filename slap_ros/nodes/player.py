"""The player node: a bag, a video or a folder of images, in place of a camera."""

import logging
import time
from pathlib import Path

from rclpy.time import Time
from sensor_msgs.msg import Image

from slap_ros import SlapError
from slap_ros.core.settings.parsing import parse_frames
from slap_ros.nodes.support.base import SlapNode
from slap_ros.nodes.support.convert import image_out
from slap_ros.sources.bags import Bag
from slap_ros.sources.opening import open_source

log = logging.getLogger(__name__)


class PlayerNode(SlapNode):
    def __init__(self) -> None:
        super().__init__("player")
        if not self.options["source"]:
            raise SlapError("The player needs the parameter 'source'.")
        path, topic = Path(self.options["source"]), self.options["topic"]
        self._source = open_source(path, topic, parse_frames(self.options["frames"]))
        self._images = self.create_publisher(Image, f"{self.cameras[0]}image", 2)

    def work(self) -> None:
        log.info("Waiting for a subscriber on %s.", self._images.topic_name)
        while not self._images.get_subscription_count():
            time.sleep(0.1)
        log.info("Playing %d frames of %s.", len(self._source), self._source.path)
        # Stamps repeat with each loop, as they do under `ros2 bag play --loop`.
        offset = 0 if isinstance(self._source, Bag) else time.time()
        self._play(offset)
        while str(self.options["loop"]).lower() == "true":
            time.sleep(0.1)
            self._play(offset)
        log.info("The source has ended.")
        time.sleep(1)  # for the last frame to be delivered

    def _play(self, offset: float) -> None:
        start = None
        for frame in self._source:
            if (image := frame.image()) is None:
                continue
            message = image_out(image, "rgb8")
            message.header.frame_id = frame.frame_id
            message.header.stamp = Time(seconds=frame.stamp + offset).to_msg()
            if start is None:
                start = time.monotonic() - frame.recorded
            time.sleep(max(0, start + frame.recorded - time.monotonic()))
            self._images.publish(message)
