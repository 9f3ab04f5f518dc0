"""Settings as ROS parameters: read at the start, described, and for a few, changed later."""

from collections.abc import Callable, Collection
from typing import Any

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node

from slap_ros import SlapError
from slap_ros.core.launch_plan import NODE_PARAMETERS
from slap_ros.core.settings.schema import allowed_range, fields, limits
from slap_ros.detection.stored_settings import LaunchSettings, launch_settings

_RCLPYS_OWN = ("use_sim_time", "start_type_description_service")


def read_parameters(node: Node, live: Collection[str]) -> LaunchSettings:
    """The settings, and the parameters that say where the node works. All are then declared with
    the values in force, for `ros2 param` to show."""
    given = {key: one.value for key, one in node.get_parameters_by_prefix("").items()}
    given = {key: value for key, value in given.items() if key not in _RCLPYS_OWN}
    for key in given:
        node.undeclare_parameter(key)
    launch = launch_settings(given)

    for key, one in NODE_PARAMETERS.items():
        allowed = ", ".join(one.choices) or "text"
        _declare(
            node, key, launch.options[key], _descriptor(one.description, allowed, read_only=True)
        )
    values = launch.settings.flat()
    for key, field in fields():
        _declare(node, key, values[key], _describe(field, read_only=key not in live))
    return launch


def on_change(node: Node, live: Collection[str], change: Callable[[dict[str, Any]], None]) -> None:
    """`change` refuses values by raising SlapError."""

    def validate(parameters: list[Any]) -> Any:
        try:
            if values := {one.name: one.value for one in parameters if one.name in live}:
                change(values)
        except SlapError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(validate)


def _declare(node: Node, key: str, value: Any, descriptor: Any) -> None:
    node.declare_parameter(key, value, descriptor, ignore_override=True)


def _descriptor(description: str | None, allowed: str, read_only: bool) -> Any:
    # Dynamically typed, so that 1 is taken where 1.0 is meant, and one name for a list.
    return ParameterDescriptor(
        description=description,
        additional_constraints=allowed,
        read_only=read_only,
        dynamic_typing=True,
    )


def _describe(field: FieldInfo, read_only: bool) -> Any:
    descriptor = _descriptor(field.description, allowed_range(field), read_only)
    if field.annotation is int:
        low, high = limits(field)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    elif field.annotation is float:
        low, high = map(float, limits(field))
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
