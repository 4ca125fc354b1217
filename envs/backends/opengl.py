"""Letting envpool's MuJoCo draw on Linux. To be imported before envpool.

Its wheel brings renamed copies of EGL and OpenGL, which MuJoCo does not find, and MuJoCo then ends
the whole process. The system's libraries take their place if they are loaded first.
"""

import ctypes
import sys


def _load() -> bool:
    if sys.platform != "linux":
        return True
    if "envpool" in sys.modules:
        return False
    try:
        for name in ("libEGL.so.1", "libOpenGL.so.0"):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    except OSError:
        return False
    return True


MUJOCO_CAN_DRAW = _load()
