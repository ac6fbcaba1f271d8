#!/usr/bin/env python3
"""Turn a KITTI or SemanticKITTI folder into a ROS 2 bag with truth, for `point-perception evaluate`."""

import argparse
import shlex
import sys
from pathlib import Path

from point_perception.errors import PerceptionError
from point_perception.evaluation.dataset_bag import dataset_to_bag


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data set's folder")
    parser.add_argument("--out", type=Path, required=True, help="the bag to make")
    parser.add_argument("--split", help="as for evaluate; default: val")
    arguments = parser.parse_args()
    try:
        topic = dataset_to_bag(arguments.data, arguments.out, arguments.split)
    except (PerceptionError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Score it with: point-perception evaluate --truth {topic} --out report {shlex.quote(str(arguments.out))}")


if __name__ == "__main__":
    main()
