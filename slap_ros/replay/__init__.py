"""The stages in lock-step with no ROS, and what is reported of a run."""
