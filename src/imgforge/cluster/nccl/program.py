"""The command that carries the `collectives` workload's program into any image with torch."""

import base64
import json
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from imgforge.model.bundled import bundled

# Each comes after those that it imports, and the last is run.
_MODULES = {
    "demo": "common/demo/__init__.py",
    **{f"demo.{n}": f"common/demo/{n}.py" for n in ("results", "ranks", "engines", "loop")},
    "table": "collectives/collectives/table.py",
    "bandwidth": "collectives/collectives/bandwidth.py",
}
_START = (
    "import base64,json,sys,zlib;"
    "p=json.loads(zlib.decompress(base64.b64decode(sys.argv[1])));exec(p['starter']);main(p)"
)


def command(python: str, plan: Mapping[str, object]) -> list[str]:
    """`plan` is for `starter.main`."""
    packed = zlib.compress(json.dumps({**plan, **_sources()}).encode())
    return [python, "-c", _START, base64.b64encode(packed).decode()]


@cache
def _sources() -> dict[str, object]:
    folder = bundled("workloads")
    return {
        "starter": Path(__file__).with_name("starter.py").read_text(encoding="utf-8"),
        "modules": [(n, (folder / f).read_text(encoding="utf-8")) for n, f in _MODULES.items()],
    }
