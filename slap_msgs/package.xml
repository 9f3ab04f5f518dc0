<?xml version="1.0"?>
<package format="3">
  <name>slap_msgs</name>
  <version>0.4.0</version>
  <description>Messages and services between the slap_ros nodes.</description>
  <maintainer email="maintainers@slap-ros.invalid">slap_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <exec_depend>rosidl_default_runtime</exec_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
