"""Every setting, defined once for ROS parameters, config files, `--set` and the reference."""
