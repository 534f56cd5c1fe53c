"""Wheels with metadata alone, which stand for the base's packages while uv resolves."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from imgforge.model.limits import is_snapshot


def stub_version(version: str) -> str:
    """NGC's 2.3.0a0+40ec155 is torch 2.3 to its users, but no resolver lets it meet `>=2.3`."""
    parsed = Version(version)
    return f"{parsed.base_version}+base" if is_snapshot(parsed) else str(parsed)


def write_stub(folder: Path, name: str, version: str, requires: Iterable[str], tag: str) -> Path:
    """With the best tag and a build number, it wins over an index's wheel of the same version."""
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    path = folder / f"{stem}-9999-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path
