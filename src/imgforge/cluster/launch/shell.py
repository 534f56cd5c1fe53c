"""Words for bash."""

import shlex
from collections.abc import Iterable

SHEBANG = "#!/usr/bin/env bash"


class Code(str):
    """A word of our own that the shell is meant to expand."""


def line(words: Iterable[str]) -> str:
    return " ".join(word if isinstance(word, Code) else _quoted(word) for word in words)


def continued(*groups: Iterable[str]) -> str:
    """One command, with each group on a line of its own."""
    return " \\\n  ".join(filter(None, map(line, groups)))


def _quoted(word: str) -> str:
    """Control codes are spelt out: a terminal would obey them, and sbatch refuses CR LF."""
    if word.isprintable():
        return shlex.quote(word)
    spelt = (
        c if c.isprintable() and c not in "\\'" else "".join(f"\\x{b:02x}" for b in c.encode())
        for c in word
    )
    return f"$'{''.join(spelt)}'"
