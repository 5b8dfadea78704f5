"""The guarded HTTP client."""

import asyncio
import re
import socket
import ssl
import zlib
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from ipaddress import ip_address
from typing import Any, Self

import aiohttp
from yarl import URL

from skillyard import (
    Context,
    SkillError,
    SkillExecutionError,
    SkillLimitError,
    SkillPermissionError,
    SkillUnavailableError,
    SkillValidationError,
)

from . import settings
from .addresses import Guard, address_in, host_and_port, parse_url
from .compression import ACCEPTED, unpacked
from .pacing import MAX_WAIT_SECONDS, Pacer, retry_after
from .redaction import Redactor
from .response import Response

AGENT = "Skillyard"
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
MAX_REDIRECTS = 10
RETRIES = 2
_REDIRECTS = (301, 302, 303, 307, 308)
_BUSY = (429, 502, 503, 504)
_FOR_ANY_HOST = ("accept", "accept-language", "user-agent", "content-type")
_OURS = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class Credential:
    """What is added to each request for one origin."""

    origin: URL
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    query: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class _Request:
    method: str
    url: URL
    headers: Mapping[str, str]
    body: bytes | None
    credential: Credential | None


@dataclass
class _Connecting:
    url: URL
    refusal: SkillError | None = None
    opened: bool = False


_connecting: ContextVar[_Connecting] = ContextVar("connecting")


class Client:
    def __init__(self, context: Context, trusted: Iterable[str] = (), patience: float = 30) -> None:
        """`patience` is how many seconds a server may stay silent."""
        self._settings = context.settings
        own = [host_and_port(parse_url(url)) for url in trusted]
        self._guard = Guard([*context.settings["allow_hosts"], *own])
        self._pacer = Pacer(context, self._guard)
        self._patience = patience
        self.hide = Redactor()

    async def __aenter__(self) -> Self:
        authorities = settings.read(self._settings["trusted_certificates"], str, "trusted_certificates")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                socket_factory=self._open_socket, ssl=_trusting(authorities) if authorities else True
            ),
            headers={"User-Agent": AGENT, "Accept-Encoding": ACCEPTED},
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=self._patience),
            cookie_jar=aiohttp.CookieJar(unsafe=True),  # Also for a host that has only an address.
            trust_env=False,  # A proxy would connect in our place, to an address that we never saw.
            max_field_size=65_536,
        )
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await self._session.close()
        if isinstance(error, Exception) and (hidden := self.hide(str(error))) != str(error):
            kind = type(error) if isinstance(error, SkillError) else SkillExecutionError
            raise kind(hidden) from None

    async def request(self, method: str, url: str | URL, **options: Any) -> Response:
        """As `open`, with the body read."""
        async with self.open(method, url, **options) as response:
            return await self.read(response)

    async def read(self, response: Response) -> Response:
        response.body = b"".join([chunk async for chunk in self.chunks(response, "max_response_mb")])
        return response

    async def chunks(self, response: Response, limit: str) -> AsyncIterator[bytes]:
        """The decompressed body, up to the size that the setting `limit` gives."""
        size, most = 0, self._settings[limit] * (1 << 20)
        try:
            async for chunk in unpacked(response):
                size += len(chunk)
                if max(size, response.head.content_length or 0) > most:
                    raise SkillLimitError(
                        f"{response.url} is larger than {self._settings[limit]:g} MB. "
                        f"Raise {limit} in the config."
                    )
                yield chunk
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, zlib.error) as error:
            raise self._explain(error, response.location) from None

    @asynccontextmanager
    async def open(
        self,
        method: str,
        url: str | URL,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        credential: Credential | None = None,
        follow: bool = True,
        delay: float = 0,
    ) -> AsyncIterator[Response]:
        """A response of any status, whose body is still to be read. `delay` slows the host's rate."""
        target = parse_url(url) if isinstance(url, str) else url
        request = _Request(method, target, _checked(headers or {}), body, credential)
        if credential and not same_origin(target, credential.origin):
            raise SkillPermissionError(f"The secret is for {credential.origin}, not {target.origin()}.")
        for _ in range(MAX_REDIRECTS + 1):
            async with await self._send_patiently(request, delay) as head:
                response = Response(request.url, head, self.hide)
                if not (follow and (onward := redirect_of(response))):
                    yield response
                    return
            request = self._redirected(request, head.status, onward)
        raise SkillExecutionError(
            f"{target} redirects more than {MAX_REDIRECTS} times, probably in a circle."
        )

    def _redirected(self, request: _Request, status: int, url: URL) -> _Request:
        # A GET in place of a POST that was never taken would pass for its success.
        has_moved = status == 301 or (status == 302 and _is_respelled(request.url, url))
        if has_moved and request.method == "POST":
            raise _not_forwarded(request, url)
        if (status == 303 and request.method != "HEAD") or (status == 302 and request.method == "POST"):
            headers = {name: value for name, value in request.headers.items() if name != "content-type"}
            request = replace(request, method="GET", body=None, headers=headers)
        if same_origin(url, request.url):
            return replace(request, url=url)
        if request.credential:  # A server often copies the query into its redirect.
            url = url.without_query_params(*request.credential.query)
            self._session.cookie_jar.clear()  # Cookies go to any port, and to sibling hosts.
        if self.hide(str(url)) != str(url):
            raise SkillPermissionError(
                f"{request.url.host} redirects to another host with the secret in the URL."
            )
        if request.method not in SAFE_METHODS:
            raise _not_forwarded(request, url)
        headers = {name: value for name, value in request.headers.items() if name in _FOR_ANY_HOST}
        return _Request(request.method, url, headers, None, None)

    async def _send_patiently(self, request: _Request, delay: float) -> aiohttp.ClientResponse:
        if address := address_in(request.url.raw_host or ""):
            self._guard.check(request.url, address)
        retries = 0
        while True:
            await self._pacer.wait(request.url, delay)
            head = await self._send(request)
            if head.status not in _BUSY:
                return head
            if asked := retry_after(head.headers.get("Retry-After", "")):
                await self._pacer.hold(request.url, asked)
            if request.method not in SAFE_METHODS or retries == RETRIES or (asked or 0) > MAX_WAIT_SECONDS:
                return head
            head.close()
            await asyncio.sleep(0 if asked else 0.25 * 2**retries)
            retries += 1

    async def _send(self, request: _Request) -> aiohttp.ClientResponse:
        url, headers = request.url, dict(request.headers)
        if credential := request.credential:
            url = url.update_query(credential.query) if credential.query else url
            headers |= {name.lower(): value for name, value in credential.headers.items()}
        _connecting.set(attempt := _Connecting(url))
        try:
            return await self._session.request(
                request.method,
                url,
                headers=headers,
                data=request.body,
                allow_redirects=False,
                middlewares=() if request.method in SAFE_METHODS else (_only_once,),
            )
        except (aiohttp.ClientError, OSError) as error:
            if attempt.refusal and not attempt.opened:
                raise attempt.refusal from None
            raise self._explain(error, url) from None

    def _open_socket(self, found: aiohttp.AddrInfoType) -> socket.socket:
        """Every connection starts here, with the address that it will use. A second lookup cannot differ."""
        family, kind, protocol, _, (address, *_) = found
        attempt = _connecting.get()
        try:
            self._guard.check(attempt.url, ip_address(address))
        except SkillError as refusal:
            attempt.refusal = refusal
            raise OSError("refused") from None  # The name's other addresses are still tried.
        attempt.opened = True
        return socket.socket(family, kind, protocol)

    def _explain(self, error: Exception, url: URL) -> SkillError:
        # The library's own words can quote a part of a request or response, and so a part of a secret.
        match error:
            case aiohttp.ClientConnectorCertificateError():
                reason = getattr(error.certificate_error, "verify_message", "not valid")
                cause = f"has an untrusted certificate ({reason}). See trusted_certificates in the config"
            case aiohttp.ClientSSLError():
                cause = "could not set up TLS. If it serves plain HTTP, start the URL with http://"
            case aiohttp.ClientConnectorDNSError():
                cause = "has no address. Check the name"
            case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
                cause = "cannot be reached. Check the host and port"
            case TimeoutError():
                cause = f"was silent for {self._patience:g} seconds. Try again later"
            case _:
                cause = "broke off or garbled its answer. It may have acted on the request"
        return SkillExecutionError(f"{host_and_port(url)} {cause}.")


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.raw_host, one.port) == (other.scheme, other.raw_host, other.port)


def redirect_of(response: Response) -> URL | None:
    if response.status not in _REDIRECTS or not (location := response.head.headers.get("Location")):
        return None
    try:
        return parse_url(location, response.location)
    except SkillValidationError as error:
        raise SkillPermissionError(f"{response.url} redirects to a URL that is refused. {error}") from None


def _is_respelled(old: URL, new: URL) -> bool:
    """The same page over https, under another host name or with a closing slash."""
    return old != new and (old.path.rstrip("/"), old.query) == (new.path.rstrip("/"), new.query)


def _not_forwarded(request: _Request, url: URL) -> SkillError:
    return SkillPermissionError(
        f"{request.url.host} redirects this {request.method} to {url}. If it should go there, send it there."
    )


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or re.search(r"[\0-\x08\n-\x1f\x7f]", value):
            raise SkillValidationError(f"The header {name[:100]!r} holds a character that headers cannot.")
        if name.lower() in _OURS:
            raise SkillValidationError(f"The header {name} is set by the client. Leave it out.")
    return {name.lower(): value for name, value in headers.items()}


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would repeat a PUT or DELETE after these two errors."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise aiohttp.ClientConnectionError from None


@cache
def _trusting(authorities: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(cadata=authorities)
    except (ssl.SSLError, TypeError):
        raise SkillUnavailableError(
            "trusted_certificates in the config must be the text of a PEM file."
        ) from None
    return context
