"""The folders that sit at the top of a checkout and inside the package in a wheel."""

from pathlib import Path
from typing import Literal

PACKAGE = Path(__file__).resolve().parent.parent
SCHEMA = PACKAGE / "matrix/data/matrix.schema.json"


def bundled(name: Literal["templates", "workloads"]) -> Path:
    installed = PACKAGE / "_bundled" / name
    return installed if installed.is_dir() else PACKAGE.parent.parent / name
