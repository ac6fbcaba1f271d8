# Every parameter, at its default. Copy this file and launch with params_file:=YOUR_COPY.
# `ros2 param describe /point_perception NAME` explains each; `auto` means that the node finds it out.
/**/point_perception:
  ros__parameters:
    # Read when the node is configured.
    detector: 3dssd-lite         # a name, a manifest, a checkpoint or none
    segmenter: pointnet2-lite
    backend: auto                # tensorrt, cuda, cpu
    precision: auto              # fp32, fp16, bf16

    # These may change while it runs.
    score_threshold: auto        # 0 to 1
    sensor_height: auto          # metres above the ground
    sensor_roll: auto            # degrees; 180 is upside down
    sensor_pitch: auto           # degrees; positive looks down
    intensity_field: auto
    intensity_scale: auto        # such as 255
    min_range: 1.0               # metres; nearer returns are the robot itself
    body_box: none               # or [-1.0, -0.9, -2.0, 3.0, 0.9, 0.0]: lowest x, y, z, then highest
    base_frame: auto
    output_frame: auto
    filter_out: [ground, unlabelled]
    input_reliability: auto      # reliable, best_effort
    input_timeout: 2.0           # seconds

    # Read at start.
    autostart: true
    build_engines_only: false
