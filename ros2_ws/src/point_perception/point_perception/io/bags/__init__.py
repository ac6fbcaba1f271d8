"""ROS 1 and ROS 2 bags, streamed without ROS. Files are read front to back, so a bag cut short gives all it holds."""
