"""A mirror's copy of uv, which imgforge locks along with the wheels that it installs."""

import tempfile
import zipfile
from functools import cache
from importlib import metadata
from pathlib import Path

from uv import find_uv_bin

from tests.standins.wheels import write_wheel


@cache
def _wheel():
    """This environment's real uv, packed again."""
    version = metadata.version("uv")
    with tempfile.TemporaryDirectory() as folder:
        path = write_wheel(Path(folder), "uv", version)
        with zipfile.ZipFile(path, "a") as wheel:
            entry = zipfile.ZipInfo(f"uv-{version}.data/scripts/uv")
            wheel.writestr(entry, Path(find_uv_bin()).read_bytes())
        return path.name, path.read_bytes()


def add_installer(index):
    index.publish("uv", *_wheel())
