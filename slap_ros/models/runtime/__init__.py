"""Running a network: the engines, conversion to OpenVINO, and INT8."""
