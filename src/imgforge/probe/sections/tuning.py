"""The compiler switches that compiled modules record, where they tie a module to a kind of CPU."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from ..binaries import shared_objects
from ..elf import Elf, ElfError

# setuptools passes -g, so a module built in the image names its switches until it is stripped.
_SECTIONS = (".GCC.command.line", ".debug_str")
_SEARCH_LIMIT = 16 << 20
_PRODUCER = re.compile(rb"GNU (?:C|Fortran)[+\d]* \d[^\0]*")
_NATIVE = re.compile(rb"--param[ =]l1-cache-size=")  # GCC adds it as it expands -march=native
_WIDE = re.compile(rb"-march=(x86-64-v4|\S+-avx512|cascadelake|icelake\S*|\S+rapids)|-mavx512f\b")
_MARCH = re.compile(rb"-march=\S+")


def gather(request: dict[str, Any]) -> dict[str, Any]:
    tuned, recorded = [], 0
    for file in shared_objects():
        with suppress(ElfError), Elf(file.path) as elf:
            units: list[bytes] = []
            for start, size in filter(None, map(elf.section, _SECTIONS)):
                if size <= _SEARCH_LIMIT:
                    units += _PRODUCER.findall(elf.data[start : start + size])
            recorded += bool(units)
            if switches := tie(units):
                tuned.append({**file._asdict(), "switches": switches})
    return {"tuned": tuned, "recorded": recorded}


def tie(units: list[bytes]) -> str | None:
    """A library that chooses its code at run time has units without AVX-512 too."""
    for unit in filter(_NATIVE.search, units):
        chosen = _MARCH.search(unit)
        if chosen and b" -mno-" in unit:  # -mtune=native alone lists no instruction sets
            return f"-march=native, taken as {chosen[0].decode(errors='replace')}"
    wide = [found[0] for found in map(_WIDE.search, units) if found]
    return wide[0].decode(errors="replace") if wide and len(wide) == len(units) else None
