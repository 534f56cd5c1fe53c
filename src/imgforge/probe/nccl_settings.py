"""NCCL's rules for where a setting comes from and what a plugin is called."""

from __future__ import annotations

import os
import pwd
from contextlib import suppress
from pathlib import Path
from typing import Mapping, Sequence

ENVIRONMENT = "the environment"


def config_files(env: Mapping[str, str], version: Sequence[int] | None) -> list[str]:
    """Strongest first. NCCL takes the home folder from the user database, not from HOME."""
    files = []
    if env.get("NCCL_CONF_FILE") and (version is None or tuple(version) >= (2, 23)):
        files.append(env["NCCL_CONF_FILE"])
    else:
        with suppress(KeyError):
            files.append(os.path.join(pwd.getpwuid(os.getuid()).pw_dir, ".nccl.conf"))
    return [*files, "/etc/nccl.conf"]


def merge(env: Mapping[str, str], files: Sequence[str]) -> dict[str, dict[str, str]]:
    """Each variable's value and source. The first to set one wins, and nothing is trimmed."""
    settings = {name: {"value": value, "source": ENVIRONMENT} for name, value in env.items()}
    for file in files:
        with suppress(OSError):
            for line in Path(file).read_bytes().decode(errors="replace").split("\n"):
                name, equals, value = line.partition("=")
                if equals and not name.startswith("#"):
                    settings.setdefault(name, {"value": value, "source": file})
    return settings


def plugin_names(setting: str, version: Sequence[int] | None) -> list[str]:
    """The names that NCCL gives the loader, in order, for a value of NCCL_NET_PLUGIN."""
    release = tuple(version or (2, 27))
    if not setting:
        return ["libnccl-net.so"]
    if setting.lower() == "none":
        return []
    if release < (2, 21):
        return [f"libnccl-net-{setting}.so"]
    wanted = setting.split(",") if release >= (2, 27) else [setting]
    return [name for each in wanted if each for name in (each, f"libnccl-net-{each}.so")]
