"""The detector's ear to the condition monitor, so that each sample says what it was taken in."""

import time
from typing import Any

from vision_msgs.msg import Classification

from slap_ros.core.messages import named_condition
from slap_ros.nodes.support.base import SlapNode


class ConditionLink:
    def __init__(self, node: SlapNode) -> None:
        own = node.settings.conditions
        self._lasts = 10 + 3 * max(own.period, own.max_gap)  # seconds
        self._name, self._until = "", 0.0
        node.create_subscription(Classification, "condition", self._on_answer, 1)

    @property
    def name(self) -> str:
        return self._name if time.monotonic() < self._until else ""

    def _on_answer(self, message: Any) -> None:
        self._name = named_condition({one.class_id: one.score for one in message.results})
        self._until = time.monotonic() + self._lasts
