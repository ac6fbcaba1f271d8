"""The node on a live sensor: ros2 launch point_perception perception.launch.py input:=/velodyne_points"""

import os
from pathlib import Path

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch_ros.actions import Node

CONFIG = get_package_share_path("point_perception") / "config"
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # Before and after the rename.
TEXT_PARAMETERS = ("detector", "segmenter", "backend", "output_frame")
SWITCH_PARAMETERS = {
    "use_sim_time": "Take the time from /clock.",
    "autostart": "False waits for a lifecycle manager.",
    "build_engines_only": "Build the TensorRT engines for these parameters, then exit.",
}


def default_profile() -> str:
    """Our Fast DDS profile, unless the user has set up transports: ours would replace or, on Humble, widen them."""
    theirs = (
        any(os.environ.get(name) for name in (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"))
        or os.environ.get("ROS_LOCALHOST_ONLY") == "1"
        or any(Path(f"DEFAULT_{name}_PROFILES.xml").exists() for name in ("FASTRTPS", "FASTDDS"))
    )
    return "none" if theirs else str(CONFIG / "fastdds.xml")


def processes(context):
    given = context.launch_configurations
    if not Path(given["params_file"]).is_file():  # launch would only warn, and start the node on its defaults.
        raise FileNotFoundError(f"params_file: there is no file {given['params_file']}")
    # An argument that is left empty must not hide the parameter file's value.
    overrides = {name: given[name] for name in TEXT_PARAMETERS if given[name]}
    overrides |= {name: IfCondition(given[name]).evaluate(context) for name in SWITCH_PARAMETERS if given[name]}
    common = {
        "package": "point_perception",
        "namespace": given["namespace"] or None,
        "additional_env": {}
        if given["dds_profile"] == "none"
        else dict.fromkeys(PROFILE_VARIABLES, given["dds_profile"]),
        "output": "screen",
    }
    node = Node(
        executable="point_perception",
        name="point_perception",
        parameters=[given["params_file"], overrides] if overrides else [given["params_file"]],
        remappings=[("~/input", given["input"])],
        **common,
    )
    rviz = Node(
        executable="point_perception_rviz",
        arguments=["--display-config", str(CONFIG / "perception.rviz")],
        parameters=[{"use_sim_time": overrides.get("use_sim_time", False)}],
        condition=IfCondition(given["rviz"]),
        **common,
    )
    return [node] if overrides.get("build_engines_only") else [node, rviz]


def generate_launch_description():
    arguments = {
        "input": ("points", "The PointCloud2 topic."),
        "namespace": ("", "A namespace for the node and its topics: one per sensor."),
        "params_file": (str(CONFIG / "perception.yaml"), "The node's parameters."),
        "rviz": ("false", "Show the results in RViz."),
        "dds_profile": (default_profile(), "A Fast DDS profile for these processes, or 'none'."),
    }
    arguments |= {name: ("", f"Overrides the parameter {name}.") for name in TEXT_PARAMETERS}
    arguments |= {name: ("", description) for name, description in SWITCH_PARAMETERS.items()}
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=processes)])
