<?xml version="1.0"?>
<package format="3">
  <name>slap_ros</name>
  <version>0.4.0</version>
  <description>An object detector that gets better on the robot, from its own camera.</description>
  <maintainer email="maintainers@slap-ros.invalid">slap_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- The Python libraries come from pip (see requirements.txt): rosdep cannot install them on Ubuntu 24.04. -->
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>message_filters</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rviz2</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>slap_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
