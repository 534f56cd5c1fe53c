"""Builds through a command-line client, because the SDK cannot drive BuildKit."""

import subprocess
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from imgforge.cache.children import end, watched
from imgforge.cache.store import CHUNK
from imgforge.cache.temporary import temporary_folder
from imgforge.engine.archive import load
from imgforge.engine.builders import build_command, build_environment
from imgforge.engine.client import Engine, ImageInfo
from imgforge.engine.mounts import keyed_dockerfile
from imgforge.engine.remote import Builder
from imgforge.engine.shared_layers import cache_options, is_inline, push_inline
from imgforge.model.errors import ImageError, ServiceError
from imgforge.model.patience import FACTOR, allowed
from imgforge.model.progress import Progress
from imgforge.model.reference import Reference

BUILD_TIMEOUT = 4 * 3600
_STEP_FAILED = ("executor failed running", "did not complete successfully", "while running runtime")


@dataclass(frozen=True)
class Build:
    context: Path  # holds the Dockerfile
    name: str
    platform: str
    labels: Mapping[str, str]
    log: Path
    network: bool = False
    output: Path | None = None  # write the last stage's files here, and make no image
    builder: Builder | None = None  # None: the engine's own
    cache: Reference | None = None  # where its layers are shared


def build(engine: Engine, job: Build, progress: Progress) -> ImageInfo:
    run_build(engine, job, progress)
    image = engine.inspect(job.name)
    # Another run may have used the same name on a shared builder.
    if image is None or not job.labels.items() <= image.labels.items():
        raise ServiceError(f"the engine does not hold {job.name} after its build")
    if job.cache and is_inline(engine, job.builder):
        push_inline(engine, image, job.cache, progress)
    return image


def run_build(engine: Engine, job: Build, progress: Progress) -> None:
    builder, files = job.builder, [f"--output=type=local,dest={job.output}"]
    command = [
        *(builder.command() if builder else build_command(engine, makes_image=not job.output)),
        # On a builder, the host's network is a privilege that its owner would have to grant.
        f"--network={'none' if not job.network else 'default' if builder else 'host'}",
        f"--platform={job.platform}",
        *(files if job.output else [f"--tag={job.name}"]),
        *(f"--label={key}={value}" for key, value in job.labels.items()),
        *(cache_options(engine, builder, job.cache) if job.cache else ()),
    ]
    job.log.unlink(missing_ok=True)
    if builder and not job.output:
        _build_and_load(engine, job, builder, command, progress)
        return
    with temporary_folder() as scratch:
        if engine.is_podman and not builder:
            dockerfile = Path(scratch, "Dockerfile")
            dockerfile.write_text(keyed_dockerfile(job.context), encoding="utf-8")
            command.append(f"--file={dockerfile}")
        _run([*command, str(job.context)], job, progress)


def _build_and_load(
    engine: Engine, job: Build, builder: Builder, command: list[str], progress: Progress
) -> None:
    """Through an archive: --load reaches neither Podman nor, from another Docker, this one."""
    archive = job.context.with_suffix(".tar")  # /tmp may be too small
    try:
        if builder.is_engine:
            _run([*command, str(job.context)], job, progress)
            _run(builder.save_command(job.name, str(archive)), job, progress)
        else:
            _run(
                [*command, f"--output=type=docker,dest={archive}", str(job.context)], job, progress
            )
        progress.say(f"loading {job.name} from {builder.name}")
        with archive.open("rb") as file:
            load(engine, iter(lambda: file.read(CHUNK), b""))
    finally:
        archive.unlink(missing_ok=True)


def _run(command: list[str], job: Build, progress: Progress) -> None:
    env = job.builder.environment() if job.builder else build_environment()
    exit_code, tail = _stream(command, env, job.log, progress)
    if exit_code == 0:
        return
    if exit_code is None:
        fix = f"read {job.log}; if it was only slow, set {FACTOR}=2"
        raise ServiceError(f"the build of {job.name} ran out of time", fix=fix)
    kind = ImageError if any(words in tail for words in _STEP_FAILED) else ServiceError
    raise kind(f"the build of {job.name} failed", cause=tail, fix=f"the whole log is in {job.log}")


def _stream(
    command: list[str], env: Mapping[str, str], log: Path, progress: Progress
) -> tuple[int | None, str]:
    tail: deque[str] = deque(maxlen=25)
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        log.open("a", encoding="utf-8", buffering=1) as file,
        subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process,
        watched(process),
    ):
        expired = threading.Event()

        def stop() -> None:
            expired.set()
            end(process.pid)

        timer = threading.Timer(allowed(BUILD_TIMEOUT), stop)
        timer.daemon = True
        timer.start()
        try:
            for line in process.stdout or ():
                file.write(line)
                if line.strip():
                    tail.append(line.rstrip()[:400])
                    progress.detail(tail[-1])
            process.wait()
        finally:
            timer.cancel()
    return None if expired.is_set() else process.returncode, "\n".join(tail)
