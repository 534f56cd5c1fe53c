"""Builds and imports a tiny extension, for the packages that compile code at run time."""

from __future__ import annotations

import glob
import importlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from .. import child
from ..distributions import installed

# By language: the variable that names the compiler, and what is looked for without it.
_COMPILERS = {"c": ("CC", ("gcc", "clang")), "c++": ("CXX", ("c++", "g++"))}
_SOURCE = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "probe_extension"};
PyMODINIT_FUNC PyInit_probe_extension(void) { return PyModule_Create(&module); }
"""


class ToolchainError(Exception):
    pass


def gather(request: dict[str, Any]) -> dict[str, Any]:
    """By installed distribution that has something left to compile."""
    present = installed()
    builds: dict[str, child.Result] = {}
    found = {}
    for name, row in request.get("toolchains", {}).items():
        if name not in present:
            continue
        site = glob.escape(str(present[name].locate_file("")))
        if "prebuilt" in row and glob.glob(f"{site}/{row['prebuilt']}"):
            continue
        if row["language"] not in builds:
            builds[row["language"]] = child.call(build, row["language"])
        found[name] = {
            "build": builds[row["language"]],
            "programs": [name for name in row.get("programs", ()) if not shutil.which(name)],
            "packages": [name for name in row.get("packages", ()) if name not in present],
        }
    return found


def build(language: str) -> str:
    variable, usual = _COMPILERS[language]
    compiler = shlex.split(os.environ.get(variable, "")) or list(filter(shutil.which, usual))[:1]
    if not compiler:
        raise ToolchainError(f"{variable} is not set, and PATH has no {' or '.join(usual)}")
    # Debian's default scheme points at /usr/local, where the headers are not.
    headers = sysconfig.get_path("include", "posix_prefix")
    with tempfile.TemporaryDirectory(prefix="probe-") as folder:
        Path(folder, "source").write_text(_SOURCE)
        arguments = ["-shared", "-fPIC", f"-I{headers}", "-x", language, "source"]
        command = [*compiler, *arguments, "-o", "probe_extension.so"]
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        if done.returncode:
            raise ToolchainError(f"{compiler[0]} exited with {done.returncode}: {done.stderr}")
        sys.path.insert(0, folder)
        importlib.import_module("probe_extension")
    return compiler[0]
