"""One connection to an MCP server that the config names, and the secrets that it is given."""

import asyncio
import logging
import os
import re
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Annotated, Any

import anyio
import httpx2
import mcp_types as types
import msgspec
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from skillyard.sandbox.process import describe_exit, kill_group
from skillyard.skills import jsonvalue
from skillyard.skills.config_variables import Variable
from skillyard.skills.definition import MEGABYTE

HIDDEN = "[hidden]"
MAX_MESSAGE_BYTES = 64 * MEGABYTE
_TOO_LARGE = f"it sent a message of over {MAX_MESSAGE_BYTES // MEGABYTE} MB."
_SHORTEST_SECRET = 8
"""To hide a value such as `1` or `info` would garble every result."""
_NO_SECRETS = re.compile(r"PATH|HOME|USER|SHELL|TMPDIR|TZ|LANG|LC_\w+")
_SECRET_NAME = re.compile(
    r"(?i)key|token|secret|pass|pwd|phrase|auth|cred|licen|cookie|session|hook|(\b|_)pat\b"
)
_PLAIN_WORDS = re.compile(r"(?=.*[a-z])(https?://)?(([a-z]{1,15}|\d{1,5})([/._@-]|:(?=\d+(/|$))|$))+")
"""Such as `production`, `eu-west-1` or a site's address, which results hold for good reasons."""
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_GRACE_SECONDS = 1

quiet_sdk = ContextVar("quiet_sdk", default=False)
"""The SDK logs what a server sent when it cannot read it, and that can hold a secret."""
for _name in list(logging.root.manager.loggerDict):
    if _name == "client" or _name.partition(".")[0] in ("mcp", "httpx2", "httpcore2"):
        logging.getLogger(_name).addFilter(lambda _: not quiet_sdk.get())


class ServerSettings(msgspec.Struct, forbid_unknown_fields=True):
    command: str = ""
    args: list[str] = []
    env: dict[str, str | Variable] = {}
    cwd: str | None = None
    url: str | Variable = ""
    headers: dict[str, str | Variable] = {}
    permissions: list[str] = []
    requires_confirmation: bool | list[str] = False
    cacheable: list[str] = []
    start_timeout: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 10

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either a command or a url")
        if self.headers if self.command else self.args or self.env or self.cwd:
            raise ValueError("args, env and cwd go with a command, and headers with a url")
        # A program may fill in a variable that it is given, and a shell one of its own.
        for name in set(_VARIABLE.findall(" ".join(self.args))) - self.env.keys():
            if name.isupper():
                raise ValueError(f"The variable {name} is not filled in within args. Pass it under env")


class Link:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._secrets: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self._stderr = b""
        self._last_words = ""

    def open(self, on_end: Callable[[], None]) -> Any:
        """A transport for the SDK's client. Raises ValueError for a variable that is not set."""
        settings, self._stderr, self._last_words = self._settings, b"", ""
        if settings.url:
            headers = self._filled(settings.headers)
            return self._over_http(self._filled({"url": settings.url})["url"], headers)
        return self._over_pipes(self._filled(settings.env), on_end)

    def hide(self, value: Any) -> Any:
        """A JSON value without the server's headers and variables."""
        if self._pattern is None:
            return value
        if isinstance(value, str):
            return self._pattern.sub(HIDDEN, value)
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.hide, value))
        return HIDDEN if type(value) is int and str(value) in self._secrets else value

    def explain(self, cause: str) -> str:
        # Hidden before it is cut, or the cut could leave half of a secret.
        said = self.hide(self._stderr.decode(errors="replace")).strip()[-500:]
        return (self._last_words or self.hide(cause)[:500]) + (f" Its stderr ends: {said}" if said else "")

    def _filled(self, written: Mapping[str, str | Variable]) -> dict[str, str]:
        filled = {}
        for key, stated in written.items():
            text = stated if isinstance(stated, str) else f"${{{stated.env}}}"
            names = _VARIABLE.findall(text) if isinstance(stated, str) else [stated.env]
            for name in set(names) - os.environ.keys():
                raise ValueError(f"its config names the variable {name}, which is not set. Set it")
            filled[key] = value = _VARIABLE.sub(lambda found: os.environ[found[1]], text).strip()
            if not _NO_SECRETS.fullmatch(key):
                token = re.sub(r"(?i)^(bearer|basic|token) +", "", value)
                parts = [os.environ[name].strip() for name in names if not _NO_SECRETS.fullmatch(name)]
                is_named_secret = any(map(_SECRET_NAME.search, (key, *names)))
                for secret in (token, *parts):
                    is_plain = _PLAIN_WORDS.fullmatch(secret) or os.path.exists(secret)
                    if len(secret) >= _SHORTEST_SECRET and (is_named_secret or not is_plain):
                        self._secrets |= {secret, jsonvalue.encode(secret).decode()[1:-1], repr(secret)[1:-1]}
        if self._secrets:
            self._pattern = re.compile("|".join(map(re.escape, sorted(self._secrets, key=len, reverse=True))))
        return filled

    @asynccontextmanager
    async def _over_http(self, url: str, headers: dict[str, str]) -> AsyncIterator[Any]:
        async def watch(response: httpx2.Response) -> None:
            # Neither the SDK nor httpx2 limits a reply that is no stream of events.
            response.aread = partial(_read_within_limit, response)  # type: ignore[method-assign]
            if (status := response.status_code) in (401, 403):
                self._last_words = f"it answered with the status {status}. Check its headers in the config."

        timeout = httpx2.Timeout(self._settings.start_timeout, read=None)  # Each call has its deadline.
        hooks = {"response": [watch]}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks=hooks) as http,
            streamable_http_client(url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _over_pipes(self, variables: dict[str, str], on_end: Callable[[], None]) -> AsyncIterator[Any]:
        """The SDK's transport adds variables of the host's, reads lines of any length and shares stderr."""
        settings, pipe = self._settings, asyncio.subprocess.PIPE
        command = os.path.expanduser(settings.command)
        if not os.path.dirname(command):
            command = shutil.which(command, path=variables.get("PATH")) or command
        process = await asyncio.create_subprocess_exec(
            command,
            *settings.args,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=variables,
            cwd=settings.cwd,
            limit=MAX_MESSAGE_BYTES,
            start_new_session=True,
        )
        assert process.stdin
        assert process.stdout
        assert process.stderr
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, unsent = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            with received, suppress(anyio.BrokenResourceError):
                try:
                    async for line in stdout:
                        with suppress(ValueError):  # Many servers print a banner.
                            message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                            await received.send(SessionMessage(message))
                except ValueError:
                    self._last_words = _TOO_LARGE
                else:
                    with suppress(TimeoutError):
                        status = await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
                        self._last_words = f"it {describe_exit(status)}."
                on_end()

        async def write() -> None:
            async for item in unsent:
                stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                with suppress(OSError):  # The reader reports its end.
                    await stdin.drain()

        async def overhear() -> None:
            while text := await stderr.read(1 << 16):
                self._stderr = (self._stderr + text)[-(1 << 16) :]

        pumps = [asyncio.create_task(pump()) for pump in (read, write, overhear)]
        try:
            yield incoming, outgoing
        finally:
            for pump in pumps:
                pump.cancel()
            for stream in (stdin, received, incoming, outgoing, unsent):
                stream.close()
            try:
                await asyncio.wait(pumps)
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
            finally:
                kill_group(process.pid)
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.communicate(), _GRACE_SECONDS)


async def _read_within_limit(response: httpx2.Response) -> bytes:
    body = bytearray()
    async with aclosing(response.aiter_bytes()) as parts:
        async for part in parts:
            body += part
            if len(body) > MAX_MESSAGE_BYTES:
                raise httpx2.StreamError(_TOO_LARGE)
    return bytes(body)
