"""The optional topic that says when the battery is too low to learn."""

from typing import Any

from sensor_msgs.msg import BatteryState
from std_msgs.msg import Bool

from slap_ros.nodes.support.base import SlapNode
from slap_ros.nodes.support.subscription import AdaptiveSubscription
from slap_ros.storage.budgets import battery_is_low

_TYPES = {"sensor_msgs/msg/BatteryState": BatteryState, "std_msgs/msg/Bool": Bool}


class Battery:
    def __init__(self, node: SlapNode, quiet: bool = False) -> None:
        self.is_low = False
        self._least = node.settings.budget.least_charge
        if topic := node.settings.budget.battery_topic:
            AdaptiveSubscription(node, topic, _TYPES, self._on_reading, quiet=quiet)

    def _on_reading(self, message: Any) -> None:
        if isinstance(message, Bool):
            self.is_low = message.data
        else:
            charging = message.power_supply_status == BatteryState.POWER_SUPPLY_STATUS_CHARGING
            self.is_low = battery_is_low(message.percentage, charging, self.is_low, self._least)
