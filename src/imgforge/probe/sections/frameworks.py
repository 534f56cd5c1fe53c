"""Tries what jobs use of each installed framework. The request holds the table."""

from __future__ import annotations

import importlib
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .. import child, with_torch
from ..distributions import installed
from .imports import TIMEOUT, after_torch

_OPENING = re.compile(r"(?:from|import(?: torch,)?) (\w+)")


class PlaceholderError(Exception):
    """A framework that has switched off its torch part still exports the names."""


def gather(request: dict[str, Any]) -> list[dict[str, Any]]:
    present = installed()

    def attempt(row: dict[str, Any]) -> dict[str, Any] | None:
        owners = [name for name in row["distributions"] if name in present]
        uses = [use for use in row["uses"] if set(use.get("with", ())) <= present.keys()]
        if not (owners and uses):
            return None
        shared = after_torch(owners[0], present[owners[0]], first_import(uses[0]), request)
        run = child.call if "problem" in with_torch.imported() else shared
        result = run(try_in_order, uses, timeout=TIMEOUT)
        if result.get("value"):
            result = {**result.pop("value"), "output": result["output"]}
        return {"owners": owners, "uses": [use["name"] for use in uses], "result": result}

    with ThreadPoolExecutor(4) as pool:
        return [found for found in pool.map(attempt, request.get("frameworks", [])) if found]


def first_import(use: dict[str, Any]) -> str:
    """The module that a use begins with, torch aside. Empty if it begins otherwise."""
    if "run" not in use:
        return str(use["name"]).partition(":")[0]
    opening = _OPENING.match(use["run"])
    return opening[1] if opening else ""


def try_in_order(uses: list[dict[str, Any]]) -> child.Result | None:
    """The first failure. After one, a half-imported package would only give misleading errors."""
    for use in uses:
        try:
            if "run" in use:
                exec(use["run"], {})
            else:
                _reach(use["name"])
        except Exception as error:
            return {**child.raised(error), "use": use["name"], "fix": use.get("fix")}
    return None


def _reach(name: str) -> None:
    module, _, attribute = name.partition(":")
    found = importlib.import_module(module)
    # Hugging Face's placeholders, of every generation, are classes of this metaclass.
    if attribute and type(getattr(found, attribute)).__name__ == "DummyObject":
        raise PlaceholderError(f"{attribute} is a dummy, which raises an error when it is used")
