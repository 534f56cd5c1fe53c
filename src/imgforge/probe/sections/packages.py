"""The installed Python distributions."""

from __future__ import annotations

import platform
import sys
from typing import Any

from ..distributions import installed


def gather(request: dict[str, Any]) -> dict[str, Any]:
    return {
        "python": platform.python_version(),
        "executable": sys.executable,
        "versions": {name: found.version for name, found in installed().items()},
    }
