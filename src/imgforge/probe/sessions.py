"""Starts the probe again, in the same interpreter, as a cluster would start a rank."""

from __future__ import annotations

import os
import pwd
import re
import site
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Mapping

from . import child, main

DECOY = "imgforge_decoy"
_SSHD_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def as_over_ssh(*arguments: str) -> None:
    """With what sshd and PAM give a command. No shell's start-up file is read."""
    env = {"PATH": _SSHD_PATH}
    with suppress(KeyError):
        user = pwd.getpwuid(os.getuid())
        env.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
    with suppress(OSError):
        env.update(pam_environment(Path("/etc/environment").read_text(errors="replace")))
    _restart(env, arguments)


def with_a_home(*arguments: str) -> None:
    """With a home folder that holds a package, as after `pip install --user` on the host."""
    home = tempfile.mkdtemp(prefix="home-")
    own = os.path.expanduser("~").rstrip("/")
    if site.USER_SITE and site.USER_SITE.startswith(f"{own}/.local/"):
        packages = Path(home + site.USER_SITE[len(own) :])
        packages.mkdir(parents=True)
        (packages / f"{DECOY}.py").touch()
    _restart({**os.environ, "HOME": home}, arguments)


def pam_environment(text: str) -> dict[str, str]:
    """A `#` ends a line even within quotes, and nothing is expanded."""
    pairs = re.findall(r"(?m)^[ \t]*(?:export )?(\w+)=([^#\n\0]*)", text)
    return {name: re.sub(r"""^["'](.*?)["']?$""", r"\1", value) for name, value in pairs}


def _restart(env: Mapping[str, str], arguments: tuple[str, ...]) -> None:
    os.execve(sys.executable, child.python(main.main, *arguments), env)
