"""Whether torch imports, and what it was built for."""

from __future__ import annotations

import sys
from typing import Any

from .. import libraries, with_torch


def gather(request: dict[str, Any]) -> dict[str, Any]:
    return {"import": with_torch.imported(), "build": with_torch.call(describe)}


def describe() -> dict[str, Any]:
    torch = sys.modules["torch"]
    return {
        "file": torch.__file__,
        "cuda": getattr(getattr(torch, "version", None), "cuda", None),
        "mapped": libraries.mapped(),
    }
