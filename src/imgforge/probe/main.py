"""Gathers the requested sections side by side into one JSON file."""

from __future__ import annotations

import importlib
import json
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import child, with_torch


def main(request_file: str, inventory_file: str) -> None:
    """The file is rewritten after each section, so a probe that is killed leaves what it had."""
    child.collect_seldom()
    request = json.loads(Path(request_file).read_text(encoding="utf-8"))
    inventory: dict[str, dict[str, Any]] = {"sections": {}, "failures": {}}
    lock = threading.Lock()

    def gather(name: str) -> None:
        try:
            module = importlib.import_module(f".sections.{name}", __package__)
            kind, value = "sections", module.gather(request)
            json.dumps(value)
        except Exception:
            kind, value = "failures", traceback.format_exc(limit=-3)
        with lock:
            inventory[kind][name] = value
            child.write_json(inventory_file, inventory)

    child.write_json(inventory_file, inventory)
    try:
        with ThreadPoolExecutor(max(1, len(request["sections"]))) as pool:
            list(pool.map(gather, request["sections"]))
    finally:
        with_torch.stop()
