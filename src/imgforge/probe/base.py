"""What a resolver has to know of a base's Python. Run as `python -m probe.base FILE`."""

from __future__ import annotations

import json
import platform
import sys

from .distributions import installed


def describe() -> dict[str, object]:
    return {
        "version": platform.python_version(),
        "executable": sys.executable,
        "distributions": {
            name: {"version": found.version, "requires": found.requires or []}
            for name, found in installed().items()
        },
    }


if __name__ == "__main__":
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump(describe(), file)
