"""What an editor, a paste or a merge leaves in YAML that makes the parser fail."""

import re
from collections.abc import Sequence


def fix_for_slip(lines: Sequence[str], line: int) -> str | None:
    """For an error on that line, counted from 1. It quotes nothing: a file may hold secrets."""
    source = lines[line - 1] if line <= len(lines) else ""
    if "\t" in source[: len(source) - len(source.lstrip())]:
        return "indent with spaces, not tabs"
    if source.startswith("```") or lines[0].startswith("```"):
        return "delete the ``` lines, which belong to Markdown"
    if any(near.startswith("<<<<<<< ") for near in lines):
        return "resolve the merge conflict that begins with <<<<<<<"
    if any(re.search(r"\w\uff1a", near) for near in lines[max(line - 2, 0) : line]):
        return "replace the full-width colon (U+FF1A) here or just above with ': '"
    if any(re.search(r"^ *\xa0|:\xa0", near) for near in lines[max(line - 3, 0) : line]):
        return "replace the no-break space (U+00A0) here or just above with a plain space"
    return None
