"""Write tf2_msgs and vision_msgs, as far as the node uses them, into a folder for colcon to build."""

import sys
from pathlib import Path

from point_perception.io.messages import VISION_MSGS

PACKAGES = {"tf2_msgs": {"TFMessage": "geometry_msgs/TransformStamped[] transforms"}, "vision_msgs": VISION_MSGS}

MANIFEST = """<?xml version="1.0"?>
<package format="3">
  <name>{name}</name>
  <version>0.0.0</version>
  <description>A stand-in for tests.</description>
  <maintainer email="nobody@example.com">nobody</maintainer>
  <license>Apache-2.0</license>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""

BUILD = """cmake_minimum_required(VERSION 3.16)
project({name})
foreach(package ament_cmake rosidl_default_generators std_msgs geometry_msgs)
  find_package(${{package}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
"""

if __name__ == "__main__":
    for name, messages in PACKAGES.items():
        folder = Path(sys.argv[1]) / name
        (folder / "msg").mkdir(parents=True)
        for message, definition in messages.items():
            (folder / "msg" / f"{message}.msg").write_text(definition + "\n")
        (folder / "package.xml").write_text(MANIFEST.format(name=name))
        files = " ".join(f"msg/{message}.msg" for message in messages)
        (folder / "CMakeLists.txt").write_text(BUILD.format(name=name, files=files))
