"""Builds through a command-line client, because the SDK cannot drive BuildKit."""

import os
import re
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from imgforge.engine.client import Engine, ImageInfo
from imgforge.model.errors import ImageError, ServiceError
from imgforge.model.progress import Progress

BUILD_TIMEOUT = 4 * 3600
_STEP_FAILED = ("executor failed running", "did not complete successfully")


@dataclass(frozen=True)
class Build:
    context: Path  # holds the Dockerfile
    name: str
    platform: str
    labels: Mapping[str, str]
    log: Path
    network: bool = False
    output: Path | None = None  # write the last stage's files here, and make no image


def build(engine: Engine, job: Build, progress: Progress) -> ImageInfo:
    run_build(engine, job, progress)
    if image := engine.inspect(job.name):
        return image
    raise ServiceError(f"the engine does not hold {job.name} after its build")


def run_build(engine: Engine, job: Build, progress: Progress) -> None:
    files = [f"--output=type=local,dest={job.output}"]
    command = [
        *(word for word in _builder() if not (job.output and word == "--load")),
        "--progress=plain",
        f"--network={'host' if job.network else 'none'}",
        f"--platform={job.platform}",
        *(files if job.output else [f"--tag={job.name}"]),
        *(f"--label={key}={value}" for key, value in job.labels.items()),
        str(job.context),
    ]
    exit_code, tail = _stream(command, job.log, progress)
    if exit_code == 0:
        return
    if exit_code is None:
        raise ServiceError(f"the build of {job.name} ran out of time", fix=f"read {job.log}")
    kind = ImageError if any(words in tail for words in _STEP_FAILED) else ServiceError
    raise kind(f"the build of {job.name} failed", cause=tail, fix=f"the whole log is in {job.log}")


def _stream(command: list[str], log: Path, progress: Progress) -> tuple[int | None, str]:
    # Attestations would turn the image into an index, which some runtimes cannot pull.
    env = {**os.environ, "DOCKER_BUILDKIT": "1", "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
    tail: deque[str] = deque(maxlen=25)
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        log.open("w", encoding="utf-8", buffering=1) as file,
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
    ):
        expired = threading.Event()

        def stop() -> None:
            expired.set()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(BUILD_TIMEOUT, stop)
        timer.daemon = True
        timer.start()
        try:
            for line in process.stdout or ():
                file.write(line)
                if line.strip():
                    tail.append(line.rstrip()[:400])
                    progress.detail(tail[-1])
            process.wait()
        except BaseException:
            stop()
            raise
        finally:
            timer.cancel()
    return None if expired.is_set() else process.returncode, "\n".join(tail)


@cache
def _builder() -> tuple[str, ...]:
    """The first client on PATH that can. Up to Docker 20.10 it needs no buildx plugin."""
    for docker in _on_path("docker"):
        if _answer(docker, "buildx", "version"):
            # The builder named after the context is the engine itself, whichever is selected.
            context = _answer(docker, "context", "show") or "default"
            return (docker, "buildx", "build", f"--builder={context}", "--load")
        if re.match(r"Docker version 20\.10\.", _answer(docker, "--version")):
            return (docker, "build")
    for buildx in _on_path("docker-buildx"):
        return (buildx, "build", "--builder=default", "--load")
    raise ServiceError(
        "no `docker` command on PATH can build with BuildKit",
        fix="install Docker's buildx plugin (the package is docker-buildx or docker-buildx-plugin)",
    )


def _on_path(name: str) -> list[str]:
    candidates = (os.path.join(folder, name) for folder in os.get_exec_path())
    return [path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)]


def _answer(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""
