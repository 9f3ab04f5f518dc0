"""An object detector that gets better on the robot, from its own camera.

This file and `core/launch_plan.py` use the standard library alone: `ros2 launch` imports them
with the system's Python, which may not see the virtual environment that the nodes run in.
"""

import os

__version__ = "0.4.0"

# These libraries call home unless told otherwise before they are imported.
os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    DISABLE_SAFETENSORS_CONVERSION="1",
    USE_HUB_KERNELS="NO",
)


class SlapError(Exception):
    """A fault that the user can mend. It is shown as its message, with no traceback."""
