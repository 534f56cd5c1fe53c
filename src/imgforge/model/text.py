"""Makes text from outside safe to show."""

import re
import unicodedata

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)")
_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp", "Cn")


def printable(text: str) -> str:
    """One line, with no escape sequences, control codes or changes of direction."""
    if text.isprintable():
        return text
    text = re.sub(r"[\t\n\r]", " ", _ESCAPES.sub("", text))
    return "".join(c for c in text if unicodedata.category(c) not in _UNPRINTABLE)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
