"""Runs the host's own programs."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from imgforge.cache.network import redact
from imgforge.model.errors import ServiceError

TIMEOUT = 900


def run_tool(
    command: Sequence[str], *, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """The caller judges the exit code. `stderr` is safe to show."""
    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT,
            check=False,
        )
    except FileNotFoundError:
        raise ServiceError(
            f"{name} is not installed", fix=f"run `sudo apt-get install {name}`"
        ) from None
    except subprocess.TimeoutExpired:
        raise ServiceError(f"{name} did not finish in {TIMEOUT} s") from None
    done.stderr = redact(done.stderr)
    return done
