"""What a person sees of a running call, all on stderr: its log, its progress and its questions."""

import asyncio
import os
import sys
import threading
from concurrent.futures import Future
from time import monotonic
from typing import Self

from skillyard.cli import output
from skillyard.skills.call import Call
from skillyard.skills.request import Progress

QUIET_SECONDS = 0.5
FRAME_SECONDS = 0.1
_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_CLEAR_LINE = "\r\x1b[K"


class Activity:
    def __init__(self, title: str) -> None:
        self._title = title
        self._started = monotonic()
        self._progress: Progress | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._drawn = False
        self._line_is_open = False
        self._asking = asyncio.Lock()

    def __enter__(self) -> Self:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            self._timer = asyncio.get_running_loop().call_later(QUIET_SECONDS, self._draw)
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        self._start_line()

    def progress(self, progress: Progress) -> None:
        self._progress = progress

    def log(self, text: str) -> None:
        if text:
            self._erase()
            output.write(sys.stderr, output.harmless(text))
            self._line_is_open = not text.endswith("\n")

    async def confirm(self, call: Call) -> bool:
        async with self._asking:
            self._start_line()
            for name, value in call.arguments.items():
                self.log(f"  {output.preview(name, value)}\n")
            self.log(f"Run {call.definition.name}? [y/N] ")
            answer = await _read_line()
            self._line_is_open = not answer.endswith(b"\n")
            return answer.strip().lower() in (b"y", b"yes")

    def _draw(self) -> None:
        from rich.cells import set_cell_size

        self._timer = asyncio.get_running_loop().call_later(FRAME_SECONDS, self._draw)
        if self._line_is_open:
            return
        seconds = monotonic() - self._started
        words = [_FRAMES[int(seconds / FRAME_SECONDS) % len(_FRAMES)], self._title, f"{seconds:.0f}s"]
        if self._progress:
            done, total, message = self._progress
            words += [f"{done:,.10g}/{total:,.10g} ({done / total:.0%})" if total else f"{done:,.10g}"]
            words += [message]
        # A line that wrapped could not be erased.
        width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        line = set_cell_size(output.one_line(" ".join(words)), width).rstrip()
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)
        self._drawn = True

    def _erase(self) -> None:
        if self._drawn:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
            self._drawn = False

    def _start_line(self) -> None:
        self._erase()
        if self._line_is_open:
            self.log("\n")


async def _read_line() -> bytes:
    """In a daemon thread, since Ctrl-C would wait for one of asyncio's own until the person pressed Enter."""
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()
    threading.Thread(target=lambda: line.set_result(os.read(sys.stdin.fileno(), 4096)), daemon=True).start()
    return await asyncio.wrap_future(line)
