"""Keeps each stand-in under a hash of its recipe, so that a later run reuses it."""

import hashlib
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from filelock import FileLock

from imgforge.engine.client import Engine

HERE = Path(__file__).parent
REPOSITORY = "localhost/imgforge-standin"
LABEL = "dev.imgforge.standin"
TIME_LIMIT = 800


@cache
def api():
    return Engine.connect().api


def architecture():
    """The engine's architecture as Debian names it."""
    return api().version()["Arch"]


def machine():
    """The engine's architecture as `uname -m` names it."""
    return {"amd64": "x86_64", "arm64": "aarch64"}[architecture()]


def folder():
    root = os.environ.get("IMGFORGE_CACHE") or Path.home() / ".cache/imgforge-tests"
    path = Path(root).absolute() / "standins"
    path.mkdir(parents=True, exist_ok=True)
    return path


def recipe_hash(*parts):
    """A short hash of strings, files and folders."""
    digest = hashlib.sha256(architecture().encode())
    for part in parts:
        if isinstance(part, str):
            digest.update(part.encode() + b"\0")
            continue
        for path in sorted(part.rglob("*")) if part.is_dir() else [part]:
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(path.name.encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()[:12]


def kept_image(name, key, build):
    """The image's name, once `build(repository, tag)` has made it in this run or an earlier one."""
    repository = f"{REPOSITORY}/{name}"
    image = f"{repository}:{key}"
    with FileLock(folder() / f"{name}.lock", timeout=TIME_LIMIT):
        tags = {tag for found in api().images(repository) for tag in found["RepoTags"] or ()}
        if image not in tags:
            build(repository, key)
        for tag in tags - {image}:
            if tag.startswith(f"{repository}:"):
                api().remove_image(tag, force=True)
    return image


def kept_file(name, key, relative_path, build):
    """The file's path, once `build()` has returned its bytes in this run or an earlier one."""
    current = folder() / name / key
    path = current / relative_path
    with FileLock(folder() / f"{name}.lock", timeout=TIME_LIMIT):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial")
            partial.write_bytes(build())
            partial.rename(path)
        for older in set(current.parent.iterdir()) - {current}:
            shutil.rmtree(older)
    return path


def run_on_host(*command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIME_LIMIT)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
