"""Wheels with metadata alone, which stand for the base's packages while uv resolves."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version


def stub_version(version: str) -> str:
    """NGC's 2.3.0a0+40ec155 is torch 2.3 to its users, but no resolver lets it meet `>=2.3`."""
    parsed = Version(version)
    return f"{parsed.base_version}+base" if parsed.is_prerelease else str(parsed)


def write_stub(folder: Path, name: str, version: str, requires: Iterable[str] = ()) -> Path:
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path
