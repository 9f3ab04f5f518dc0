"""The detector node."""

import itertools
import logging
import time
from dataclasses import replace
from typing import Any

from rclpy.lifecycle import LifecycleNodeMixin, TransitionCallbackReturn
from slap_msgs.msg import Sample
from std_srvs.srv import SetBool

from slap_ros import SlapError
from slap_ros.core.settings.schema import LIVE
from slap_ros.core.text import list_values
from slap_ros.detection.health import Status, disk_status, model_status
from slap_ros.detection.mounting import Mounting
from slap_ros.detection.serving import ModelServer
from slap_ros.detection.stage import DetectorStage
from slap_ros.models.runtime.devices import uses_cpu
from slap_ros.nodes.support import convert, parameters
from slap_ros.nodes.support.base import Mailbox, SlapNode
from slap_ros.nodes.support.battery import Battery
from slap_ros.nodes.support.condition_link import ConditionLink
from slap_ros.nodes.support.diagnostics import Diagnostics, LearnerWatch
from slap_ros.nodes.support.feed import Arrival, Feed
from slap_ros.nodes.support.model_link import ModelLink
from slap_ros.storage.budgets import Pacer
from slap_ros.storage.erasure import expire
from slap_ros.storage.folder_clock import FolderClock

log = logging.getLogger(__name__)
STAND_IN_PERIODS = 10  # expiry periods between two looks at the stores of learners that do not run


class DetectorNode(LifecycleNodeMixin, SlapNode):
    def __init__(self) -> None:
        SlapNode.__init__(self, "detector", LIVE)
        LifecycleNodeMixin.__init__(self)
        self._server: ModelServer | None = None
        self._state, self._enabled = "unconfigured", True
        self._mountings = Mounting.of_cameras(self.settings, [one[:-1] for one in self.cameras])
        self._newest: Mailbox[Arrival] = Mailbox(len(self.cameras))
        self._feeds = [Feed(self, one, self._newest, self._is_detecting) for one in self.cameras]
        self._samples = self.create_publisher(Sample, "samples", 10)
        self._link, self._battery = ModelLink(self), Battery(self)
        self._learner, self._condition = LearnerWatch(self), ConditionLink(self)
        self._diagnostics = Diagnostics(self, self._diagnose)
        self._loaded = self.create_guard_condition(self._on_loaded)
        parameters.on_change(self, LIVE, self._on_parameters)

    def work(self) -> None:
        log.info("Loading %s. The work folder is %s.", self.settings.model, self.workdir.root)
        if kept := self.launch.kept:
            log.info("From the work folder's earlier runs: %s.", list_values(kept))
        server = ModelServer(self.settings, self.workdir, self._link.read_chunk, self.ros_time)
        for feed, mounting in zip(self._feeds, self._mountings, strict=True):
            feed.stage = DetectorStage(server, feed.topic, mounting)
        self.store_settings()
        self._server = server
        self._loaded.trigger()
        self.in_background(lambda: self._link.serve(server))
        self.in_background(self._expire_frames)

        pacer = Pacer(self.settings.cpu_share if uses_cpu(self.settings) else 1)
        while True:
            if not (arrival := self._newest.get(timeout=1)) or not self._is_detecting():
                continue
            start = time.monotonic()
            offering = not self._holds_back() and self._samples.get_subscription_count() > 0
            if sample := arrival.feed.process(arrival, offering):
                self._samples.publish(
                    convert.sample_out(replace(sample, condition=self._condition.name))
                )
            if offering:  # an idle-priority learner gets nothing from a detector that never rests
                time.sleep(pacer.rest(start, time.monotonic()))

    def on_configure(self, state: Any) -> Any:
        return self._enter("inactive")

    def on_activate(self, state: Any) -> Any:
        return self._enter("active")

    def on_deactivate(self, state: Any) -> Any:
        return self._enter("inactive")

    def on_cleanup(self, state: Any) -> Any:
        return self._enter("unconfigured")

    def on_shutdown(self, state: Any) -> Any:
        return self._enter("finalized")

    def _enter(self, state: str) -> Any:
        self._state = state
        return TransitionCallbackReturn.SUCCESS

    def _on_loaded(self) -> None:
        assert self._server
        # Offered only now, when there is a state on disk to keep the answer in.
        self.create_service(SetBool, "enable", self._on_enable)
        self.create_service(SetBool, "enable_learning", self._on_enable_learning)
        if self.settings.autostart and self._state == "unconfigured":
            self.trigger_configure()
            self.trigger_activate()
        state = self._server.state
        pin = "" if state.pinned is None else f", but version {state.pinned} is pinned"
        log.info("Version %d serves. Promotion is %s%s.", state.version, self.settings.promote, pin)
        log.info(self._holds_back() or "Camera frames go to the learner, while one listens.")

    def _on_enable(self, request: Any, response: Any) -> Any:
        self._enabled = request.data
        response.success, response.message = (
            True,
            f"Detection is {'on' if request.data else 'off'}.",
        )
        return response

    def _on_enable_learning(self, request: Any, response: Any) -> Any:
        assert self._server
        try:
            self._server.allow_learning(request.data)
            response.success = self.settings.learn or not request.data
            response.message = self._holds_back() or "Learning is on."
        except OSError as error:
            response.message = f"That holds only until a restart, as it cannot be saved: {error}"
        return response

    def _on_parameters(self, values: dict[str, Any]) -> None:
        if not self._server:
            raise SlapError("The model is still loading.")
        self._server.change(values)
        log.info("Changed: %s", values)

    def _is_detecting(self) -> bool:
        return bool(self._server) and self._enabled and self._state == "active"

    def _holds_back(self) -> str:
        """Why no frame is offered to the learner, or ""."""
        if not self.settings.learn:
            return "Learning is off: learn is false."
        if self._server and not self._server.state.learning:
            return "Learning is off, until enable_learning turns it on."
        return "Learning is paused: the battery is low." if self._battery.is_low else ""

    def _diagnose(self) -> dict[str, Status]:
        idle = "" if self._is_detecting() else "Detection is not active, or not enabled."
        now, paused = time.monotonic(), self._diagnostics.time_is_paused
        cameras = {
            f"camera {feed.topic}": feed.health.status(now, idle, paused) for feed in self._feeds
        }
        return cameras | {
            "model": model_status(self._server),
            "learner": self._learner.status(self._holds_back()),
            "disk": disk_status(self.workdir.root, self.settings.budget),
        }

    def _expire_frames(self) -> None:
        """Where a learner does not run, the frames of earlier runs would stay for ever."""
        clock, privacy = FolderClock(self.workdir), self.settings.privacy
        # A learner that is starting is left to take its folder first.
        has_learner = self.settings.learn and self.options["role"] == "all"
        for turn in itertools.count(has_learner):
            clock.now()  # so that this boot counts, however short it is
            if turn % STAND_IN_PERIODS == 0:
                expire(self.workdir, privacy)
            time.sleep(privacy.expiry_period)
