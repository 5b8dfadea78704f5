"""Opens connections to NATS, and says why when it cannot."""

import asyncio
import random
import re
import ssl
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from math import ceil
from pathlib import Path
from time import monotonic
from typing import Any, TypeAlias

from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.extras import how_to_add
from skillyard.skills.hiding import Redactor
from skillyard.skills.nats import NatsSettings, Server

try:
    import nkeys
    from nats.aio.client import Client, RawCredentials
    from nats.errors import SecureConnWantedError
except ImportError as error:
    raise SkillUnavailableError(f"NATS needs an extra. {how_to_add('nats')}") from error

__all__ = ["Client", "Dialer", "disconnect"]

_Listener: TypeAlias = Callable[[Exception | None], None]

_SEED = re.compile(r"\bSU[A-Z2-7]{56}\b")
_JWT = re.compile(r"\beyJ[\w-]+\.[\w-]+\.[\w-]+")


class Dialer:
    """Keeps to one server of a cluster, and comes last to the one that failed last."""

    def __init__(self, settings: NatsSettings) -> None:
        self._settings = settings
        self._ranks: defaultdict[str, float] = defaultdict(lambda: -random.random())

    async def connect(self, name: str, on_trouble: _Listener | None = None) -> Client:
        """With `on_trouble` the server is watched. It hears of each later error, and of the end as None."""
        options = _tls(self._settings) | _keys(self._settings)
        options |= {"name": name, "connect_timeout": round(self._settings.silence_seconds)}
        if on_trouble:  # The library gives up after two pings.
            options["ping_interval"] = ceil(self._settings.silence_seconds / 2)
        problems = []
        for server in sorted(self._settings.servers(), key=lambda server: self._ranks[server.url]):
            try:
                return await _connect_to(server, options, partial(self._hear, server, on_trouble))
            except SkillUnavailableError as error:
                self._ranks[server.url] = monotonic()
                problems.append(error.message)
        raise SkillUnavailableError(" ".join(sorted(problems)))

    def _hear(self, server: Server, on_trouble: _Listener | None, error: Exception | None) -> None:
        if on_trouble:
            self._ranks[server.url] = monotonic()
            on_trouble(error)


async def disconnect(client: Client) -> None:
    with suppress(Exception):
        async with asyncio.timeout(2):
            await client.close()


async def _connect_to(server: Server, options: dict[str, Any], on_trouble: _Listener) -> Client:
    client, errors = Client(), list[Exception | None]()
    listener: _Listener = errors.append

    async def tell(error: Exception | None = None) -> None:
        listener(error)

    options = {**options, **server.login}
    try:
        await client.connect(
            server.url,
            error_cb=tell,
            closed_cb=tell,
            # On reconnecting, the library sends what it had buffered: calls whose callers have given up.
            allow_reconnect=False,
            pending_size=0,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            **options,
        )
    except BaseException as error:
        cause = next(filter(None, errors), error)
        await disconnect(client)
        if not isinstance(error, Exception):
            raise
        raise SkillUnavailableError(f"NATS at {server.url} {_explain(cause, server)}") from None
    if _is_open_to_others(client, server, options):
        await disconnect(client)
        raise SkillUnavailableError(
            f"NATS at {server.url} asks for no login and is open to the network, so anyone there could call "
            "skills as any user, or pose as a worker. Give it and Skillyard credentials, or start it with "
            "--addr 127.0.0.1."
        )
    listener = on_trouble
    return client


def _is_open_to_others(client: Client, server: Server, options: dict[str, Any]) -> bool:
    said = client._server_info  # The library has no public way to the server's greeting.
    # A server may ask for a login on behalf of its system account alone, and let the others in without.
    has_login = server.login or options.keys() & {"nkeys_seed_str", "user_credentials"}
    if said.get("tls_verify") or (said.get("auth_required") and has_login):
        return False
    try:
        return not ip_address(host := said.get("host", "")).is_loopback
    except ValueError:
        return bool(host != "localhost")


def _explain(error: BaseException, server: Server) -> str:
    text = Redactor(server.login.values())(str(error))
    text = text.removeprefix("nats: ").strip("'. ")[:300] or type(error).__name__
    if "authorization" in text.lower() or "authentication" in text.lower():
        return "refused the login. Check the credentials in the URL or under `nats` in the config."
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"has a certificate that is not trusted: {error.verify_message}. Check nats.ca_file and the host."
        )
    if isinstance(error, ssl.SSLError | ConnectionResetError | BrokenPipeError):
        return (
            f"broke off the handshake: {text}. If it wants a client certificate, set nats.certificate_file."
        )
    if isinstance(error, SecureConnWantedError):
        return "offers no TLS. Turn it on there, or use a nats:// URL and no certificates."
    if isinstance(error, TimeoutError):
        return "gave no answer. Check the URL, and that the server runs."
    return f"cannot be reached: {text}. Check the URL, and that the server runs."


def _tls(settings: NatsSettings) -> dict[str, Any]:
    if not (settings.ca_file or settings.certificate_file):
        return {}
    keys = "ca_file"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file or None)
        if settings.certificate_file:
            keys = "certificate_file or key_file"
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.certificate_file, settings.key_file or None, password="")
    except OSError as error:
        raise ValueError(f"nats: {keys} is not a readable, unencrypted PEM file: {error.strerror}.") from None
    return {"tls": context}


def _keys(settings: NatsSettings) -> dict[str, Any]:
    """Read here, since the library loops for ever on a file with no JWT, and misreads CRLF."""
    key = "credentials_file" if settings.credentials_file else "nkey_file"
    if not (path := getattr(settings, key)):
        return {}
    try:
        text = Path(path).read_text("utf-8", "replace")
    except OSError as error:
        raise ValueError(f"nats.{key} cannot be read: {error.strerror}. Give the file's path.") from None
    try:
        seed = _SEED.findall(text)[0]
        nkeys.from_seed(bytearray(seed.encode()))
        if key == "nkey_file":
            return {"nkeys_seed_str": seed}
        jwt = _JWT.findall(text)[0]
    except (IndexError, nkeys.NkeysError):
        wanted = "seed" if key == "nkey_file" else "JWT and seed"
        raise ValueError(f"nats.{key} must hold a user's {wanted}, as UTF-8 text.") from None
    return {"user_credentials": RawCredentials(f"BEGIN NATS USER JWT\n{jwt}\nBEGIN USER NKEY SEED\n{seed}\n")}
