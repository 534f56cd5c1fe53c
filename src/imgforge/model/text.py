"""Makes text from outside safe to show."""

import re

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without a terminal's control codes."""
    return _ESCAPES.sub("", text)
