"""`python -m point_perception.ros` starts the node without launch."""

from point_perception.ros.main import main

main()
