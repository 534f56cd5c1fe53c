"""Which distribution this is."""

from __future__ import annotations

import re
from pathlib import Path


def os_release() -> tuple[str, str]:
    """Its ID and version, such as debian and 12. Both are empty where it does not say."""
    try:
        text = Path("/etc/os-release").read_text(errors="replace")
    except OSError:
        return "", ""
    release = dict(re.findall(r'^(\w+)="?([^"\n]*)', text, re.MULTILINE))
    return release.get("ID", "linux"), release.get("VERSION_ID", "")
