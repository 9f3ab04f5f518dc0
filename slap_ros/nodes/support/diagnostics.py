"""A node's report on `/diagnostics`."""

import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from slap_msgs.msg import TrainingStatus

from slap_ros.detection.health import Status
from slap_ros.nodes.support.base import SlapNode, latched

STALE = 600  # seconds: a trainer at idle priority may need minutes for one gate decision


class Diagnostics:
    def __init__(self, node: SlapNode, gather: Callable[[], dict[str, Status]]) -> None:
        self._node, self._gather = node, gather
        self._clock = -1
        self.time_is_paused = False
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        node.every(1.0, self._publish)

    def _publish(self) -> None:
        now = self._node.get_clock().now()
        self.time_is_paused, self._clock = 0 < now.nanoseconds == self._clock, now.nanoseconds
        report = DiagnosticArray()
        report.header.stamp = now.to_msg()
        report.status = [
            DiagnosticStatus(
                level=getattr(DiagnosticStatus, status.level),
                name=f"{self._node.get_fully_qualified_name()}: {name}",
                message=status.message,
                hardware_id=self._node.get_namespace(),
                values=[KeyValue(key=k, value=str(v)) for k, v in status.values.items()],
            )
            for name, status in self._gather().items()
        ]
        self._publisher.publish(report)


class LearnerWatch:
    def __init__(self, node: SlapNode) -> None:
        self._node, self._heard_at = node, 0.0
        self._learner: Any = None
        self._status_in = node.create_subscription(
            TrainingStatus, "training_status", self._on_status, latched()
        )

    def status(self, held_back: str) -> Status:
        """`held_back` says why this robot offers no samples, if it offers none."""
        present = self._node.count_publishers(self._status_in.topic_name)
        if not (self._learner and present and time.monotonic() - self._heard_at < STALE):
            return Status("OK", held_back) if held_back else Status("WARN", "No trainer is heard.")
        state = self._learner.state
        names = ("state", "steps", "loss", "held_out_frames", "best_version", "last_decision")
        values = {name.replace("_", " "): getattr(self._learner, name) for name in names}
        message = held_back or f"The trainer is {state}. {self._learner.advice}".strip()
        return Status("WARN" if state.startswith("paused") else "OK", message, values)

    def _on_status(self, message: Any) -> None:
        self._learner, self._heard_at = message, time.monotonic()
