"""Builds through a command-line client, because the SDK cannot drive BuildKit."""

import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from imgforge.engine.builders import build_command, build_environment
from imgforge.engine.client import Engine, ImageInfo
from imgforge.engine.mounts import keyed_dockerfile
from imgforge.engine.stopping import stop_build
from imgforge.model.errors import ImageError, ServiceError
from imgforge.model.progress import Progress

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


def build(engine: Engine, job: Build, progress: Progress) -> ImageInfo:
    run_build(engine, job, progress)
    if image := engine.inspect(job.name):
        return image
    raise ServiceError(f"the engine does not hold {job.name} after its build")


def run_build(engine: Engine, job: Build, progress: Progress) -> None:
    files = [f"--output=type=local,dest={job.output}"]
    command = [
        *build_command(engine, makes_image=job.output is None),
        f"--network={'host' if job.network else 'none'}",
        f"--platform={job.platform}",
        *(files if job.output else [f"--tag={job.name}"]),
        *(f"--label={key}={value}" for key, value in job.labels.items()),
    ]
    with tempfile.TemporaryDirectory(prefix="imgforge-") as scratch:
        if engine.is_podman:
            dockerfile = Path(scratch, "Dockerfile")
            dockerfile.write_text(keyed_dockerfile(job.context), encoding="utf-8")
            command.append(f"--file={dockerfile}")
        exit_code, tail = _stream([*command, str(job.context)], job.log, progress)
    if exit_code == 0:
        return
    if exit_code is None:
        raise ServiceError(f"the build of {job.name} ran out of time", fix=f"read {job.log}")
    kind = ImageError if any(words in tail for words in _STEP_FAILED) else ServiceError
    raise kind(f"the build of {job.name} failed", cause=tail, fix=f"the whole log is in {job.log}")


def _stream(command: list[str], log: Path, progress: Progress) -> tuple[int | None, str]:
    tail: deque[str] = deque(maxlen=25)
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        log.open("w", encoding="utf-8", buffering=1) as file,
        subprocess.Popen(
            command,
            env=build_environment(),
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
            stop_build(process)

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
