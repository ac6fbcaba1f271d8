<?xml version="1.0"?>
<package format="3">
  <name>point_perception</name>
  <version>0.4.0</version>
  <description>LiDAR perception: 3D boxes from 3DSSD and a label per point from PointNet++</description>
  <maintainer email="maintainers@example.invalid">Point Perception maintainers</maintainer>
  <license>Apache-2.0</license>
  <!-- The shipped weights. -->
  <license>CC-BY-NC-SA-4.0</license>

  <!-- Python libraries come from pip, through the repository's scripts/setup: see docs/install.md. -->
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>sensor_msgs_py</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
