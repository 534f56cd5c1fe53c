"""The installed Python distributions."""

from __future__ import annotations

import os
import platform
import sys
from typing import Any

from ..distributions import installed


def gather(request: dict[str, Any]) -> dict[str, Any]:
    present = installed()
    return {
        "python": platform.python_version(),
        "executable": sys.executable,
        "versions": {name: found.version for name, found in present.items()},
        "requires": {name: found.requires or [] for name, found in present.items()},
        "markers": markers(),
    }


def markers() -> dict[str, str]:
    """The values of PEP 508's environment markers."""
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": ".".join(map(str, sys.implementation.version[:3])),
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_release": platform.release(),
        "platform_system": platform.system(),
        "platform_version": platform.version(),
        "python_full_version": platform.python_version(),
        "python_version": ".".join(platform.python_version_tuple()[:2]),
        "sys_platform": sys.platform,
    }
