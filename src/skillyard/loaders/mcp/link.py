"""One connection to an MCP server that the config names, and the secrets that it is given."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from skillyard.loaders.mcp.commands import GRACE_SECONDS, Command
from skillyard.loaders.mcp.settings import VARIABLE, ServerSettings, filled_in
from skillyard.sandbox.gateway.gateway import Gateway
from skillyard.skills.config_variables import Variable
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.hiding import NO_SECRETS, SECRET_NAME, SHORTEST_SECRET, Redactor, values_to_hide

MAX_MESSAGE_BYTES = 64 * MEGABYTE
_TOO_LARGE = f"it sent a message of over {MAX_MESSAGE_BYTES // MEGABYTE} MB."
_PLAIN_WORDS = re.compile(r"(?=.*[a-z])(https?://)?(([a-z]{1,15}|\d{1,5})([/._@-]|:(?=\d+(/|$))|$))+")
"""Such as `production`, `eu-west-1` or a site's address, which results hold for good reasons."""

quiet_sdk = ContextVar("quiet_sdk", default=False)
"""The SDK logs what a server sent when it cannot read it, and that can hold a secret."""
for _name in list(logging.root.manager.loggerDict):
    if _name == "client" or _name.partition(".")[0] in ("mcp", "httpx2", "httpcore2"):
        logging.getLogger(_name).addFilter(lambda _: not quiet_sdk.get())


class TransportOpener:
    """Opens the transport for each try of a `Connection`, and knows why the last one failed."""

    def __init__(self, settings: ServerSettings, command: Command | None, gateway: Gateway) -> None:
        self._settings, self._command, self._gateway = settings, command, gateway
        self._redactor = Redactor()
        self.hide = self._redactor.within
        """Gives a JSON value without the server's headers and variables."""
        self._stderr = b""
        self._last_words = ""

    def open(self, on_end: Callable[[], None]) -> Any:
        """A transport for the SDK's client. Raises ValueError for a variable that is not set."""
        settings, command, self._stderr, self._last_words = self._settings, self._command, b"", ""
        if command is None:
            url = self._filled({"url": settings.url}, {})["url"]
            return self._over_http(url, self._filled(settings.headers, {}))
        for value in values_to_hide(command.real_values()):
            self._redactor.add(value)
        stand_ins = command.stand_ins()
        args = [self._filled_argument(word, stand_ins) for word in settings.args]
        return self._over_pipes(command, args, self._filled(settings.env, stand_ins), on_end)

    def explain(self, cause: str, at_start: bool) -> str:
        # Hidden before it is cut, or the cut could leave half of a secret.
        said = self._redactor(self._stderr.decode(errors="replace")).strip()
        ending = f" Its stderr ends: {said[-500:]}" if said else ""
        advice = self._command.advice(said, at_start) if self._command else ""
        return (self._last_words or self._redactor(cause)[:500]) + ending + (f"\n{advice}" if advice else "")

    def _filled(self, written: Mapping[str, object], stand_ins: Mapping[str, str]) -> dict[str, str]:
        """A variable that is granted as a key is filled in with its stand-in."""
        values = {**os.environ, **stand_ins}
        filled = {}
        for key, stated in written.items():
            text = f"${{{stated.env}}}" if isinstance(stated, Variable) else str(stated)
            filled[key] = filled_in(text, values).strip()
            if not NO_SECRETS.fullmatch(key):
                self._note_secrets(key, filled[key], [found[1] for found in VARIABLE.finditer(text)])
        return filled

    def _filled_argument(self, word: str, stand_ins: Mapping[str, str]) -> str:
        """The program may fill in a variable that it is given, and a shell one of its own, in lower case."""
        names = [found[1] for found in VARIABLE.finditer(word)]
        left_alone = [name for name in names if name in self._settings.env or not name.isupper()]
        self._note_secrets("", "", [name for name in names if name not in left_alone])
        return filled_in(word, {**os.environ, **stand_ins}, left_alone)

    def _note_secrets(self, key: str, value: str, variables: list[str]) -> None:
        token = re.sub(r"(?i)^(bearer|basic|token) +", "", value)
        parts = [os.environ.get(name, "").strip() for name in variables if not NO_SECRETS.fullmatch(name)]
        is_named_secret = any(map(SECRET_NAME.search, (key, *variables)))
        for secret in (token, *parts):
            is_plain = _PLAIN_WORDS.fullmatch(secret) or os.path.exists(secret)
            if len(secret) >= SHORTEST_SECRET and (is_named_secret or not is_plain):
                self._redactor.add(secret)
        # A variable whose name says that it is a secret is hidden as a granted one is, also if it is short.
        named = {name: os.environ.get(name, "") for name in variables if SECRET_NAME.search(name)}
        for secret in values_to_hide(named):
            self._redactor.add(secret)

    @asynccontextmanager
    async def _over_http(self, url: str, headers: dict[str, str]) -> AsyncIterator[Any]:
        async def watch(response: httpx2.Response) -> None:
            if (status := response.status_code) in (401, 403):
                self._last_words = f"it answered with the status {status}. Check its headers in the config."

        def new_client(*_: object, **__: object) -> httpx2.AsyncClient:
            proxy, tls = self._gateway.route_for(url)
            return httpx2.AsyncClient(
                headers=headers,
                # Reading needs no timeout, since each call has its deadline.
                timeout=httpx2.Timeout(self._settings.start_timeout, read=None),
                event_hooks={"response": [watch]},
                transport=_BoundedTransport(proxy=proxy or None, verify=tls),
            )

        limit = MAX_MESSAGE_BYTES
        if self._settings.type == "sse":
            async with sse_client(url, httpx_client_factory=new_client, max_sse_event_size=limit) as streams:
                yield streams
            return
        async with (
            new_client() as http,
            streamable_http_client(url, http_client=http, max_sse_event_size=limit) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _over_pipes(
        self, command: Command, args: list[str], variables: dict[str, str], on_end: Callable[[], None]
    ) -> AsyncIterator[Any]:
        def overhear(text: bytes) -> None:
            self._stderr = (self._stderr + text)[-(1 << 16) :]

        await command.start(args, variables, overhear, MAX_MESSAGE_BYTES)
        received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, unsent = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            with received, suppress(anyio.BrokenResourceError):
                try:
                    async for line in command.stdout:
                        with suppress(ValueError):  # Many servers print a banner.
                            message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                            await received.send(SessionMessage(message))
                except ValueError:
                    self._last_words = _TOO_LARGE
                else:
                    with suppress(TimeoutError):
                        self._last_words = await asyncio.wait_for(command.ending(), GRACE_SECONDS)
                on_end()

        async def write() -> None:
            async for item in unsent:
                line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                await command.write(line.encode() + b"\n")

        pumps = [asyncio.create_task(pump()) for pump in (read, write)]
        try:
            yield incoming, outgoing
        finally:
            for pump in pumps:
                pump.cancel()
            for stream in (received, incoming, outgoing, unsent):
                stream.close()
            try:
                await asyncio.wait(pumps)
            finally:
                await command.stop()


class _BoundedTransport(httpx2.AsyncHTTPTransport):
    """Neither the SDK nor httpx2 limits a reply that is no stream of events."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await super().handle_async_request(request)
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            return response
        body = _BoundedBody(response)
        unpacked = [pair for pair in response.headers.multi_items() if pair[0] != "content-encoding"]
        return httpx2.Response(
            response.status_code, headers=unpacked, stream=body, extensions=response.extensions
        )


class _BoundedBody(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(self._response.aiter_bytes()) as parts:
            async for part in parts:
                if (size := size + len(part)) > MAX_MESSAGE_BYTES:
                    raise httpx2.StreamError(_TOO_LARGE)
                yield part

    async def aclose(self) -> None:
        await self._response.aclose()
