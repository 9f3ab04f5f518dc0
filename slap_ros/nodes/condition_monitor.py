"""The condition_monitor node."""

import logging
import threading
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from vision_msgs.msg import Classification, ObjectHypothesis

from slap_ros.conditions.cameras import CameraFrame
from slap_ros.core.clocks import Instant
from slap_ros.core.decoding import DecodeError
from slap_ros.core.messages import Times
from slap_ros.detection.health import CameraHealth, Status
from slap_ros.nodes.support.base import Mailbox, SlapNode
from slap_ros.nodes.support.camera import CameraSubscription
from slap_ros.nodes.support.diagnostics import Diagnostics
from slap_ros.nodes.support.pairing import Pairing
from slap_ros.sources.fields import seconds
from slap_ros.storage.detector_state import ServingState

log = logging.getLogger(__name__)
WAITING = 10  # images of each camera that are kept for a partner


@dataclass(frozen=True)
class _NumberedImage:
    header: Any
    message: Any
    number: int


class ConditionMonitorNode(SlapNode):
    def __init__(self) -> None:
        super().__init__("condition_monitor")
        self._own = self.settings.conditions
        if not self._own.examples:  # the launch starts it in case a config file names them
            return
        listed = [
            name.strip() for name in self.options["condition_images"].split(",") if name.strip()
        ]
        topics = (listed or [f"{prefix}image" for prefix in self.cameras])[:2]
        self._pairs: Mailbox[tuple[_NumberedImage, ...]] = Mailbox(1)
        self._singles: list[Mailbox[_NumberedImage]] = [Mailbox(1) for _ in topics]
        self._pairing = Pairing(lambda *pair: self._pairs.put(pair), self._own.max_gap, WAITING)
        self._health = [CameraHealth() for _ in topics]
        self._faults, self._values = [""] * len(topics), {"state": "loading"}
        self._cameras = [
            CameraSubscription(self, topic, partial(self._on_image, view))
            for view, topic in enumerate(topics)
        ]
        self._topics = [camera.topic for camera in self._cameras]
        self._answers = self.create_publisher(Classification, "condition", 10)
        Diagnostics(self, lambda: {"condition": self._diagnose()})

    def work(self) -> None:
        if not self._own.examples:
            return
        from slap_ros.conditions.stage import ConditionStage

        self._stage = ConditionStage(self.settings, self.workdir, len(self._topics))
        log.info("Watching %s, with %d pairs.", " and ".join(self._topics), len(self._stage.pairs))
        self._due = threading.Event()
        self.in_background(self._train)
        while True:
            start = time.monotonic()
            self._turn()
            while (left := start + self._own.period - time.monotonic()) > 0:
                time.sleep(min(left, 1))
                self._stage.retention.poll()
            self._stage.retention.poll()

    def _on_image(self, view: int, message: Any) -> None:
        self._health[view].arrived(time.monotonic())
        arrival = _NumberedImage(message.header, message, self._health[view].received)
        self._singles[view].put(arrival)
        if len(self._singles) > 1:
            self._pairing.add(view, arrival)

    def _turn(self) -> None:
        stage, pair, singles = self._stage, self._pairs.get(), [one.get() for one in self._singles]
        arrivals = list(pair or singles)
        if not (newest := max(filter(None, arrivals), key=_stamp, default=None)):
            return
        # Two images that did not pair may be of different weather, so only the newer one counts.
        unpaired = len(arrivals) > 1 and all(arrivals) and not pair
        chosen = [one if one is newest or not unpaired else None for one in arrivals]
        observation = stage.see(
            [*map(self._camera_frame, range(len(chosen)), chosen)], time.monotonic()
        )
        if probabilities := stage.read(observation):
            results = [
                ObjectHypothesis(class_id=name, score=p) for name, p in probabilities.items()
            ]
            self._answers.publish(Classification(header=newest.header, results=results))
        if ServingState.read(self.workdir).learning:
            stage.remember(observation, Times(_stamp(newest), time.time(), Instant.now()))
        if stage.is_due:
            self._due.set()
        self._faults = [
            "out of step with the other, by over 'conditions.max_gap'"
            if fault == "silent" and unpaired
            else fault * (fault != "silent")  # its health tells silence from a slow camera
            for fault in observation.faults
        ]
        self._values = {
            "condition": next(iter(probabilities), ""),
            "answering from": " and ".join(self._topics[view] for view in observation.used),
            "pairs remembered": str(len(stage.pairs)),
        }

    def _camera_frame(self, view: int, arrival: _NumberedImage | None) -> CameraFrame | None:
        if not arrival:
            return None
        try:
            camera_frame = CameraFrame(self._cameras[view].decode(arrival.message), arrival.number)
        except DecodeError as error:
            self._health[view].undecodable(str(error))
            return None
        self._health[view].processed(now := time.monotonic(), now, blank=False)
        return camera_frame

    def _train(self) -> None:
        while self._due.wait():
            self._stage.train()
            self._due.clear()

    def _diagnose(self) -> Status:
        faults, now = {}, time.monotonic()
        for topic, health, fault in zip(self._topics, self._health, self._faults, strict=True):
            if (status := health.status(now)).level == "ERROR":
                faults[topic] = f"{topic}: {status.message}"
            elif fault:
                faults[topic] = f"{topic}: The camera is {fault}."
        sound, values = [one for one in self._topics if one not in faults], dict(self._values)
        if not faults:
            loading = "state" in values
            return Status(
                "WARN" if loading else "OK", "Loading." if loading else "Answering.", {**values}
            )
        rest = f"Answering from {sound[0]} alone, and learning nothing." if sound else ""
        return Status("WARN" if sound else "ERROR", " ".join([*faults.values(), rest]), {**values})


def _stamp(arrival: _NumberedImage) -> float:
    return seconds(arrival.header.stamp)
