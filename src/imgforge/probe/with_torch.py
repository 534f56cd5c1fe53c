"""Calls a function in a process that has imported torch.

One server imports torch once and forks for each call, so calls are as isolated as `child.call`'s
and cost milliseconds. Results are those of `child.call`, with one more problem: "no-torch".
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

from . import child

IMPORT_TIMEOUT = 300
_POLL = 0.02
_lock = threading.Lock()


def imported() -> child.Result:
    """What became of `import torch`."""
    if importlib.util.find_spec("torch") is None:
        return {"problem": "no-torch", "detail": "torch is not installed", "output": ""}
    with _lock:
        return _server().started


def call(function: Callable[..., Any], *arguments: Any, timeout: float = 60) -> child.Result:
    started = imported()
    if "problem" in started:
        return {**started, "problem": "no-torch"}
    server = _server()
    with child.SLOTS, child.task(function, arguments) as folder:
        with _lock:
            os.write(server.calls, json.dumps([folder, timeout]).encode() + b"\n")
        if not server.wait_for(Path(folder, "status"), timeout + 30):
            return child.collect(folder, server.process.poll(), timeout)
        return child.collect(folder, json.loads(Path(folder, "status").read_text()), timeout)


def call_if_possible(function: Callable[..., Any], *arguments: Any) -> child.Result:
    """As `call`, but in a plain interpreter where torch is absent or broken."""
    runner = child.call if "problem" in imported() else call
    return runner(function, *arguments)


def stop() -> None:
    if _server.cache_info().currsize:
        _server().stop()
        _server.cache_clear()


class _Server:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="probe-")
        folder = self._folder.name
        reading, self.calls = os.pipe()
        with open(f"{folder}/output", "wb") as output:
            self.process = subprocess.Popen(
                child.python(serve, folder, str(reading)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[reading],
                start_new_session=True,
            )
        os.close(reading)
        self.wait_for(Path(folder, "result"), IMPORT_TIMEOUT)
        self.started = child.collect(folder, self.process.poll(), IMPORT_TIMEOUT)

    def wait_for(self, file: Path, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while not file.exists() and self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(_POLL)
        return file.exists()

    def stop(self) -> None:
        os.close(self.calls)
        child.kill_group(self.process.pid)
        self.process.wait()
        self._folder.cleanup()


@functools.lru_cache(maxsize=None)
def _server() -> _Server:
    return _Server()


def serve(folder: str, calls: str) -> None:
    try:
        torch = importlib.import_module("torch")
        child.write_json(f"{folder}/result", {"value": str(torch.__version__)})
    except BaseException as error:
        child.write_json(f"{folder}/result", child.raised(error))
        return
    sys.stdout.flush()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in os.fdopen(int(calls)):
        if os.fork() == 0:
            try:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _supervise(*json.loads(line))
            finally:
                os._exit(0)


def _supervise(folder: str, timeout: float) -> None:
    worker = os.fork()
    if worker == 0:
        os.setsid()
        output = os.open(f"{folder}/output", os.O_WRONLY | os.O_CREAT, 0o600)
        os.dup2(output, 1)
        os.dup2(output, 2)
        child.perform(folder)
    status = None
    deadline = time.monotonic() + timeout
    while status is None and time.monotonic() < deadline:
        time.sleep(_POLL)
        ended, code = os.waitpid(worker, os.WNOHANG)
        if ended:
            status = -os.WTERMSIG(code) if os.WIFSIGNALED(code) else os.WEXITSTATUS(code)
    child.kill_group(worker)
    with suppress(ChildProcessError):
        os.waitpid(worker, 0)
    child.write_json(f"{folder}/status", status)
