"""Whether a tensor becomes a NumPy array, and a tensor again."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from typing import Any

from .. import child, with_torch


def gather(request: dict[str, Any]) -> child.Result | None:
    """None without NumPy."""
    return with_torch.call(round_trip) if importlib.util.find_spec("numpy") else None


def round_trip() -> str:
    torch, numpy = sys.modules["torch"], importlib.import_module("numpy")
    values = torch.from_numpy(torch.tensor([1.0, 2.0]).numpy() * 2).tolist()
    if values != [2.0, 4.0]:
        raise ValueError(f"[1.0, 2.0], doubled as an array, came back as {values}")
    return str(numpy.__version__)
