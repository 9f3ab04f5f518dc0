"""The detector's side of the hot swap: `update_model`, `get_model`, and what is serving."""

import logging
import threading
import time
import zlib
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.task import Future
from slap_msgs.msg import TrainingStatus
from slap_msgs.srv import GetModel, UpdateModel
from std_msgs.msg import Header, UInt32
from vision_msgs.msg import LabelInfo, VisionClass, VisionInfo

from slap_ros.core.classes import derivable_classes
from slap_ros.detection.serving import ModelServer
from slap_ros.nodes.support.base import Mailbox, SlapNode, latched
from slap_ros.storage.versions import VersionError

log = logging.getLogger(__name__)

CHUNK_SECONDS = 20.0
RETRY_SECONDS = (2.0, 120.0)  # for a wanted version that did not arrive: at first, and at most


class ModelLink:
    """Versions load on this object's own thread, while the node's worker goes on detecting."""

    def __init__(self, node: SlapNode) -> None:
        self._node = node
        self._requests: Mailbox[tuple[Any, Future]] = Mailbox(1)
        self._wanted: Mailbox[int] = Mailbox(1)
        self._announced: object = None
        self._best: int | None = None  # the trainer's choice, under manual promotion
        self._unhinted: Mailbox[int] = Mailbox(1)
        self._vision_info = node.create_publisher(VisionInfo, "vision_info", latched())
        self._label_info = node.create_publisher(LabelInfo, "label_info", latched())
        self._get_model = node.create_client(GetModel, "get_model")
        # In a group of its own, so that requests wait their turn and nothing else waits for them.
        group = MutuallyExclusiveCallbackGroup()
        node.create_service(UpdateModel, "update_model", self._on_update, callback_group=group)
        if node.settings.promote == "auto":
            node.create_subscription(UInt32, "wanted_version", self._on_wanted, latched())
        else:
            node.create_subscription(TrainingStatus, "training_status", self._on_status, latched())

    def read_chunk(self, version: int, file: str, offset: int) -> bytes:
        if not self._get_model.wait_for_service(timeout_sec=2.0):
            raise VersionError(f"Version {version} is unknown here, and no trainer is running.")
        done = threading.Event()
        call = self._get_model.call_async(
            GetModel.Request(version=version, file=file, offset=offset)
        )
        call.add_done_callback(lambda _: done.set())
        if not done.wait(CHUNK_SECONDS):
            self._get_model.remove_pending_request(call)
            raise VersionError(f"The trainer stopped sending version {version}.")
        answer = call.result()
        if not answer.success:
            raise VersionError(answer.message)
        if zlib.crc32(answer.data) != answer.crc32:
            raise VersionError(f"Version {version} was corrupted on its way.")
        return bytes(answer.data)

    def serve(self, server: ModelServer) -> None:
        pause, retry_at = RETRY_SECONDS[0], float("inf")
        while True:
            self._announce(server)
            if request := self._requests.get(timeout=0.2):
                asked, answer = request
                outcome = (server.want if asked.automatic else server.update)(asked.version)
                self._announce(server)
                answer.set_result(outcome)
                self._node.executor.wake()
            if (wanted := self._wanted.get()) is not None:
                pause = RETRY_SECONDS[0]
            elif time.monotonic() > retry_at:
                wanted, pause = server.state.wanted, min(2 * pause, RETRY_SECONDS[1])
            if wanted is not None:
                settled = server.want(wanted)[0] or server.state.pinned is not None
                retry_at = float("inf") if settled else time.monotonic() + pause
            if (best := self._unhinted.get()) is not None and (hint := server.promotion_hint(best)):
                log.info("%s", hint)
            server.poll()

    async def _on_update(self, request: Any, response: Any) -> Any:
        answer = Future(executor=self._node.executor)
        self._requests.put((request, answer))
        await answer
        response.success, response.message = answer.result()
        return response

    def _on_wanted(self, message: Any) -> None:
        self._wanted.put(message.data)

    def _on_status(self, message: Any) -> None:
        if message.state != "starting" and message.best_version != self._best:
            self._best = message.best_version
            self._unhinted.put(message.best_version)

    def _announce(self, server: ModelServer) -> None:
        serving = server.current
        if serving is self._announced:
            return
        self._announced, manifest = serving, serving.manifest
        header = Header(stamp=self._node.get_clock().now().to_msg())
        derived = enumerate(derivable_classes(manifest.classes.values()), max(manifest.classes) + 1)
        classes = [
            VisionClass(class_id=number, class_name=name)
            for number, name in (*manifest.classes.items(), *derived)
            if name in serving.predictor.wanted
        ]
        threshold = server.settings.threshold
        self._label_info.publish(LabelInfo(header=header, class_map=classes, threshold=threshold))
        self._vision_info.publish(
            VisionInfo(
                header=header,
                method=manifest.spec,
                database_location=self._label_info.topic_name,
                database_version=manifest.version,
            )
        )
