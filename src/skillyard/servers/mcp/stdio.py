"""The protocol on this process's standard input and output."""

import asyncio
import io
import os
import re
import select
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache
from typing import Any, BinaryIO, NamedTuple, cast

import mcp_types as types
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.stdio import stdio_server

from skillyard.providers import Toolbox
from skillyard.runtime import Runtime
from skillyard.servers.mcp.server import UserServer
from skillyard.skills import jsonvalue
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import SkillLimitError

_LINES_AHEAD = 4
_SETTLING_SECONDS = 0.02
# Without the id, a client would wait for ever. It stands before the parameters or after them.
_ID = rb'"id":\s*(0|[1-9]\d*|"[\w.:-]*")'
_LEADING_ID, _TRAILING_ID = re.compile(rb"\s*\{[^{]*?" + _ID), re.compile(_ID + rb"[^}]*\}\s*\Z")


class _TooLong(NamedTuple):
    request_id: int | str | None


async def serve_stdio(runtime: Runtime, user_id: str | None = None) -> None:
    """Serves until the client closes the input. From here on, all else that is printed goes to stderr."""
    server = UserServer(runtime, Toolbox(runtime), user_id)
    wire = _Wire(runtime, user_id)
    server.middleware.append(wire.count)
    try:
        # The SDK's own streams cross to a thread three times for each call, and cannot be cancelled.
        async with stdio_server(cast(Any, wire.lines()), cast(Any, wire)) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    except* ConnectionError:
        pass  # The client has gone.
    finally:
        await server.rounds.close()


@cache
def claim_streams() -> tuple[int, int]:
    """Private copies of the input and output. Skills and children get an empty input, and stderr."""
    copies = os.dup(0), os.dup(1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return copies


class _Wire:
    def __init__(self, runtime: Runtime, user_id: str | None) -> None:
        self._config, self._executor, self._user_id = runtime.config, runtime.executor, user_id
        self._input, self._output = claim_streams()
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[bytes | _TooLong] = asyncio.Queue()
        self._room = threading.Semaphore(_LINES_AHEAD)
        self._writing = asyncio.Lock()
        self._running = 0

    async def count(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        ends_by_itself = ctx.request_id is not None and ctx.method != "subscriptions/listen"
        self._running += ends_by_itself
        try:
            return await call_next(ctx)
        finally:
            self._running -= ends_by_itself

    async def lines(self) -> AsyncIterator[str]:
        threading.Thread(target=self._read, name="skillyard-mcp-input", daemon=True).start()
        while (line := await self._lines.get()) != b"":
            self._room.release()
            if isinstance(line, _TooLong):
                await self._refuse(line)
            elif not line.isspace():
                yield line.decode("utf-8-sig", "replace")
        # The SDK drops what is running when the input ends, which would leave a shell pipe with no answer.
        deadline = self._loop.time() + self._config.drain_seconds
        await asyncio.sleep(_SETTLING_SECONDS)
        while (self._running or self._writing.locked()) and self._loop.time() < deadline:
            await asyncio.sleep(_SETTLING_SECONDS)

    async def write(self, text: str) -> None:
        data = text.encode()
        async with self._writing:
            if len(data) <= getattr(select, "PIPE_BUF", 0) and select.select((), [self._output], (), 0)[1]:
                os.write(self._output, data)
            else:
                await asyncio.to_thread(self._write_all, data)

    async def flush(self) -> None:
        """Nothing is held back."""

    def _write_all(self, data: bytes) -> None:
        with open(self._output, "wb", closefd=False) as output:
            output.write(data)

    def _read(self) -> None:
        """Gives each line, and at last an empty one."""
        limit = int(self._config.max_request_mb * MEGABYTE)
        source = io.BufferedReader(io.FileIO(self._input, closefd=False), 1 << 16)
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError):
                while self._room.acquire() and (line := source.readline(limit + 1)):
                    item = line if len(line) <= limit else _skip_rest(line, source)
                    self._loop.call_soon_threadsafe(self._lines.put_nowait, item)
            self._loop.call_soon_threadsafe(self._lines.put_nowait, b"")

    async def _refuse(self, line: _TooLong) -> None:
        message = (
            f"The message is larger than {self._config.max_request_mb:g} MB. "
            "Pass the data as a file's path, or raise max_request_mb."
        )
        self._executor.note_refusal(None, self._user_id, SkillLimitError(message))
        error = {"code": types.INVALID_REQUEST, "message": message}
        reply = {"jsonrpc": "2.0", "id": line.request_id, "error": error}
        await self.write(f"{jsonvalue.as_json(reply)}\n")


def _skip_rest(line: bytes, source: BinaryIO) -> _TooLong:
    head, tail = line[:200], line[-200:]
    while line and not line.endswith(b"\n"):
        line = source.readline(1 << 16)
        tail = (tail + line)[-200:]
    found = _LEADING_ID.match(head) or _TRAILING_ID.search(tail)
    return _TooLong(jsonvalue.decode(found[1]) if found else None)
