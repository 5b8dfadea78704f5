"""The guarded HTTP client."""

import asyncio
import re
import ssl
import zlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import aiohttp
from yarl import URL

from skillyard import (
    Context,
    SkillError,
    SkillExecutionError,
    SkillLimitError,
    SkillPermissionError,
    SkillValidationError,
)

from . import gateway
from .addresses import host_and_port, parse_url
from .compression import ACCEPTED, unpacked
from .pacing import MAX_WAIT_SECONDS, Pacer, retry_after
from .redaction import SecretNames
from .response import Response

AGENT = "Skillyard"
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
MAX_REDIRECTS = 10
RETRIES = 2
_SIZE_LIMITS = {"max_response_mb": 20, "max_download_mb": 200}
"""For a pack that does not take the settings of skillyard.toolkit.web."""
_FROM_THE_GATEWAY = "Skillyard-Gateway-Error"
_REDIRECTS = (301, 302, 303, 307, 308)
_BUSY = (429, 502, 503, 504)
_FOR_ANY_HOST = ("accept", "accept-language", "user-agent", "content-type")
_OURS = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class Credential:
    """Headers and query parameters that go to one origin, and never follow a redirect to another."""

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


class Client:
    """An HTTP client for one call. Use it as `async with Client(context) as client`.

    The host's gateway decides where it may connect. The client follows redirects, keeps each host's rate
    limit, repeats only safe methods and bounds what it reads. Its failures are `SkillError`s.
    """

    def __init__(self, context: Context, patience: float = 30) -> None:
        """`patience` is how many seconds a server may stay silent."""
        self._context = context
        self._patience = patience
        self.hide = SecretNames()

    async def __aenter__(self) -> Self:
        setup = await gateway.setup_for(self._context)
        self.secrets = setup.secrets
        self._pacer = Pacer(self._context, setup.own_hosts)
        for stand_in in setup.stand_ins:
            self.hide.add(stand_in)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=_trusting(setup.authority) if setup.authority else True),
            headers={"User-Agent": AGENT, "Accept-Encoding": ACCEPTED},
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(sock_connect=30, sock_read=self._patience),
            cookie_jar=aiohttp.CookieJar(unsafe=True),  # Also for a host that has only an address.
            proxy=setup.proxy or None,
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
        size, most = 0, self._context.settings.get(limit, _SIZE_LIMITS[limit])
        try:
            async for chunk in unpacked(response):
                size += len(chunk)
                if max(size, response.head.content_length or 0) > most * (1 << 20):
                    raise SkillLimitError(
                        f"{response.url} is larger than {most:g} MB. Raise {limit} in the config."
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
        try:
            head = await self._session.request(
                request.method,
                url,
                headers=headers,
                data=request.body,
                allow_redirects=False,
                middlewares=() if request.method in SAFE_METHODS else (_only_once,),
            )
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError):
                await gateway.raise_its_reason(self._context, url.raw_host or "")
            raise self._explain(error, url) from None
        if _FROM_THE_GATEWAY in head.headers:
            head.close()
            await gateway.raise_its_reason(self._context, url.raw_host or "")
        return head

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
def _trusting(authority: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(cadata=authority)
    return context
