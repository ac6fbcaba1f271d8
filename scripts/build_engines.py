#!/usr/bin/env python3
"""Builds TensorRT engines into this checkout's engines/. Takes the options of `point-perception build-engines`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "ros2_ws" / "src" / "point_perception"))
    from point_perception.cli.app import main

    main(["build-engines", "--beside-manifests", *sys.argv[1:]])
