"""Watch a bag go through the node: ros2 launch point_perception replay.launch.py bag:=my_drive

The arguments of perception.launch.py apply too. To keep a result for every cloud, use `point-perception run`.
"""

from pathlib import Path

import yaml
from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.conditions import IfCondition
from launch.event_handlers import OnProcessExit, OnProcessIO
from launch.launch_description_sources import PythonLaunchDescriptionSource


def cloud_topic(bag: Path) -> str:
    """The one PointCloud2 topic that the bag's metadata lists."""
    metadata = (bag if bag.is_dir() else bag.parent) / "metadata.yaml"
    if not metadata.is_file():
        raise FileNotFoundError(f"there is no {metadata} to find the topic in: name it with input:=TOPIC")
    entries = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["topics_with_message_count"]
    topics = [entry["topic_metadata"] for entry in entries if entry["message_count"]]
    clouds = [topic["name"] for topic in topics if topic["type"] == "sensor_msgs/msg/PointCloud2"]
    if not clouds:
        raise ValueError(f"{bag} holds no PointCloud2; raw packets need the sensor's driver first")
    if len(clouds) > 1:
        raise ValueError(f"{bag} holds several clouds: choose one of {', '.join(clouds)} with input:=TOPIC")
    return clouds[0]


def processes(context):
    given = context.launch_configurations
    bag = Path(given["bag"]).expanduser()
    if not bag.exists():
        raise FileNotFoundError(f"bag: there is no {bag}")
    play = ["ros2", "bag", "play", str(bag), "--rate", given["rate"], "--clock"]
    play += ["--loop"] if IfCondition(given["loop"]).evaluate(context) else []
    waiting = [play]

    def play_once_ready(event):
        """Warming up, or building engines, may take longer than the bag."""
        if not waiting or b"ready for clouds" not in event.text:
            return None
        profile = {name: value for name, value in event.env.items() if name.endswith("_DEFAULT_PROFILES_FILE")}
        return ExecuteProcess(cmd=waiting.pop(), additional_env=profile, output="screen")

    def stop_on_failure(event, _):
        return Shutdown(reason=f"{event.process_name} failed") if event.returncode and not context.is_shutdown else None

    perception = PythonLaunchDescriptionSource(str(Path(__file__).with_name("perception.launch.py")))
    arguments = {"input": given["input"] or cloud_topic(bag), "use_sim_time": "true"}
    return [
        RegisterEventHandler(OnProcessIO(on_stdout=play_once_ready, on_stderr=play_once_ready)),
        RegisterEventHandler(OnProcessExit(on_exit=stop_on_failure)),
        IncludeLaunchDescription(perception, launch_arguments=arguments.items()),
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A ROS 2 bag."),
            DeclareLaunchArgument("input", default_value="", description="The PointCloud2 topic, if it has several."),
            DeclareLaunchArgument("rate", default_value="1.0", description="Playing speed."),
            DeclareLaunchArgument("loop", default_value="false", description="Start again at the end."),
            DeclareLaunchArgument("rviz", default_value="true", description="Show the results in RViz."),
            OpaqueFunction(function=processes),
        ]
    )
