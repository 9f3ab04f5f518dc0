"""One thin file per node. No other package imports ROS."""
