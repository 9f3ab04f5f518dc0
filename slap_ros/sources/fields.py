"""Values out of ROS messages, which look the same from rclpy and from rosbags."""

from typing import Any

MOTION_TYPES = ("nav_msgs/msg/Odometry", "sensor_msgs/msg/Imu")


def seconds(stamp: Any) -> float:
    return float(stamp.sec + stamp.nanosec / 1e9)


def turning(message: Any) -> tuple[float, float]:
    """Pitch and yaw rate, in rad/s, from an `Odometry` or an `Imu`."""
    rates = message.twist.twist.angular if hasattr(message, "twist") else message.angular_velocity
    return float(rates.y), float(rates.z)
