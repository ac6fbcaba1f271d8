"""Clouds, bags and messages, read and written without ROS."""
