"""What an image carries for the nodes that it runs on: the doctor, and the ordering of hosts."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from imgforge.model.bundled import PACKAGE, bundled
from imgforge.model.node_profile import for_node
from imgforge.model.spec import ImageSpec


def ships_node(spec: ImageSpec) -> bool:
    return bool(spec.cluster) or any(workload.name == "tools" for workload in spec.workloads)


def node_files() -> Iterator[tuple[str, Path, int]]:
    """Each one's path in the build context, its source and its mode."""
    for path in (PACKAGE / "__init__.py", *sorted(PACKAGE.glob("node/*.py"))):
        yield f"node/imgforge/{path.relative_to(PACKAGE).as_posix()}", path, 0o644
    yield "node/imgforge-doctor", bundled("templates") / "node/imgforge-doctor", 0o755


def node_profile(spec: ImageSpec) -> str:
    """One line of JSON. It has the image's variables, which are those that a job gets."""
    profile = for_node(spec.cluster and replace(spec.cluster, env=spec.env))
    # A builder could take << for the start of a here-document.
    return json.dumps(profile, sort_keys=True).replace("<", "\\u003c")
