"""Runs source builds, offline and in containers, and keeps each wheel under all that decides it."""

import itertools
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from imgforge.cache.atomic import write_atomically
from imgforge.engine.build import Build, run_build
from imgforge.lock.base import point_at_base
from imgforge.lock.declared import Metadata, parse_metadata
from imgforge.lock.session import Session
from imgforge.model.errors import ImageError
from imgforge.render.compilation import wheel_key
from imgforge.render.context import write_context
from imgforge.render.recipe import Recipe


def built_wheel(name: str, recipe: Recipe, session: Session) -> tuple[str, Path]:
    """The wheel's file name, and its place in the cache. Of two runs that want it, one waits."""
    store = session.store
    record = store.root / "wheels" / f"{wheel_key(recipe)}.json"
    record.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(record.with_suffix(".lock")):
        with suppress(FileNotFoundError, ValueError):
            file, sha256 = json.loads(record.read_bytes())
            if store.has(sha256):
                session.progress.say(f"reusing {file}, which was built before")
                return file, store.verified(sha256, file)
        session.progress.say(f"compiling {name} from source")
        with _run(name, recipe, session) as output:
            wheel = _result(name, output, r"[\w.+!-]+\.whl")
            file, sha256 = wheel.name, store.add_file(wheel).sha256
        write_atomically(record, json.dumps([file, sha256]))
        return file, store.path(sha256)


def built_metadata(name: str, recipe: Recipe, session: Session) -> Metadata:
    session.progress.say(f"asking {name} for its requirements, in a container")
    with _run(name, recipe, session) as output:
        return parse_metadata(_result(name, output, "METADATA").read_bytes())


@contextmanager
def _run(name: str, recipe: Recipe, session: Session) -> Iterator[Path]:
    log = session.store.root / "logs" / f"{name}-{recipe.fingerprint[:12]}.log"
    with _free_folder(session.store.root / "contexts") as folder:
        write_context(recipe, session.store, folder / "context")
        point_at_base(folder / "context", recipe.lock.base, recipe.lock.platform, session)
        job = Build(folder / "context", name, recipe.lock.platform, {}, log, output=folder / "out")
        run_build(session.engine, job, session.progress)
        yield folder / "out"


@contextmanager
def _free_folder(contexts: Path) -> Iterator[Path]:
    """From a path that it has seen, the engine copies only what changed, and so not torch again."""
    contexts.mkdir(parents=True, exist_ok=True)
    for number in itertools.count():
        folder = contexts / f"builder-{number}"
        lock = FileLock(folder.with_suffix(".lock"))
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
    try:
        shutil.rmtree(folder, ignore_errors=True)  # what a killed run left
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()


def _result(name: str, output: Path, pattern: str) -> Path:
    """The package's own code wrote this folder, so a link in it is not followed."""
    for path in output.iterdir():
        if re.fullmatch(pattern, path.name, re.ASCII) and path.is_file() and not path.is_symlink():
            return path
    raise ImageError(f"the build of {name} left no result")
