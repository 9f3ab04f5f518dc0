"""Starts the nodes that `slap_ros.core.launch_plan` lists."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown, TimerAction
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from slap_ros.core.launch_plan import ARGUMENTS, RESTART_SECONDS, LaunchPlan, Restarts, make_plan


def node(plan: LaunchPlan, name: str, restarts: Restarts) -> Node:
    def on_exit(event, context):
        if context.is_shutdown:
            return None
        action, message = restarts.after_exit(name, event.returncode)
        if message:
            get_logger("slap_ros").error(message)
        if action == "restart":
            return TimerAction(period=RESTART_SECONDS, actions=[node(plan, name, restarts)])
        return Shutdown(reason=message) if action == "stop" else None

    # Typed, or a workdir named 2024 would be read as a number.
    parameters = {
        key: ParameterValue(value, value_type=type(value))
        for key, value in plan.nodes[name].items()
    }
    return Node(
        package="slap_ros",
        executable=name,
        namespace=plan.namespace,
        parameters=[parameters],
        remappings=list(plan.remappings.items()),
        output="screen",
        on_exit=on_exit,
    )


def start(context) -> list[Node]:
    plan = make_plan({name: context.launch_configurations[name] for name in ARGUMENTS})
    restarts = Restarts(plan)
    actions = [node(plan, name, restarts) for name in plan.nodes]
    if plan.rviz:
        actions.append(Node(package="rviz2", executable="rviz2", arguments=plan.rviz_arguments))
    return actions


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=one.default, description=one.description)
        for name, one in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
