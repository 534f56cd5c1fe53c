"""Progress on stderr: bars on a terminal, plain lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.console
import rich.filesize
import rich.progress

from imgforge.model.progress import Progress
from imgforge.model.text import printable, printable_lines

LOG_INTERVAL = 15


class Console(Progress):
    def __init__(self) -> None:
        self._console = rich.console.Console(stderr=True, soft_wrap=True)

    def say(self, line: str) -> None:
        self._console.out(printable_lines(line), highlight=False)

    def detail(self, line: str) -> None:
        self._console.out(f"  {printable(line)}", style="dim", highlight=False)

    @contextmanager
    def transfer(self, title: str, total: int | None) -> Iterator[Callable[[int], None]]:
        display = self._bar if sys.stderr.isatty() else self._lines
        with display(printable(title), total) as advance:
            yield advance

    @contextmanager
    def _bar(self, title: str, total: int | None) -> Iterator[Callable[[int], None]]:
        columns = (
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.DownloadColumn(),
            rich.progress.TransferSpeedColumn(),
            rich.progress.TimeRemainingColumn(),
        )
        with rich.progress.Progress(*columns, console=self._console) as bar:
            task = bar.add_task(title, total=total)
            yield lambda count: bar.advance(task, count)

    @contextmanager
    def _lines(self, title: str, total: int | None) -> Iterator[Callable[[int], None]]:
        size = rich.filesize.decimal
        self.say(title + (f" ({size(total)})" if total else ""))
        began = shown = time.monotonic()
        done = 0
        guard = threading.Lock()

        def advance(count: int) -> None:
            nonlocal done, shown
            with guard:
                done += count
                now = time.monotonic()
                if now - shown >= LOG_INTERVAL:
                    shown = now
                    self.detail(f"{size(done)} so far, {size(int(done / (now - began)))}/s")

        yield advance
