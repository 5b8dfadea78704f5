"""Opens one connection to NATS, and says why when it cannot."""

import asyncio
import random
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.nats import NatsSettings, Server

try:
    import nkeys
    from nats.aio.client import Client, RawCredentials
    from nats.errors import SecureConnWantedError
except ImportError as error:
    raise SkillUnavailableError("NATS needs an extra: pip install 'skillyard[nats]'.") from error

__all__ = ["Client", "connect", "disconnect"]

_SEED = re.compile(r"\bSU[A-Z2-7]{56}\b")
_JWT = re.compile(r"\beyJ[\w-]+\.[\w-]+\.[\w-]+")


async def connect(
    settings: NatsSettings, name: str, on_trouble: Callable[[Exception | None], None] = lambda _: None
) -> Client:
    """`on_trouble` hears of each later error, and of the connection's end as None."""
    servers, options = settings.servers(), _tls(settings) | _keys(settings)
    problems = []
    for server in random.sample(servers, len(servers)):
        try:
            return await _connect_to(server, settings, name, options, on_trouble)
        except SkillUnavailableError as error:
            problems.append(error.message)
    raise SkillUnavailableError(" ".join(sorted(problems)))


async def disconnect(client: Client) -> None:
    with suppress(Exception):
        async with asyncio.timeout(2):
            await client.close()


async def _connect_to(
    server: Server,
    settings: NatsSettings,
    name: str,
    options: dict[str, Any],
    on_trouble: Callable[[Exception | None], None],
) -> Client:
    client, errors = Client(), list[Exception | None]()
    listener: Callable[[Exception | None], None] = errors.append

    async def tell(error: Exception | None = None) -> None:
        listener(error)

    options = {**options, **server.login}
    try:
        await client.connect(
            server.url,
            name=name,
            error_cb=tell,
            closed_cb=tell,
            # On reconnecting, the library sends what it had buffered: calls whose callers have given up.
            allow_reconnect=False,
            pending_size=0,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=round(settings.silence_seconds),
            ping_interval=round(settings.silence_seconds),
            **options,
        )
    except BaseException as error:
        cause = next(filter(None, errors), error)
        await disconnect(client)
        if not isinstance(error, Exception):
            raise
        raise SkillUnavailableError(f"NATS at {server.url} {_explain(cause, server)}") from None
    listener = on_trouble
    return client


def _explain(error: BaseException, server: Server) -> str:
    text = str(error).removeprefix("nats: ").strip("'. ")[:300] or type(error).__name__
    for secret in server.login.values():
        text = text.replace(secret, "***") if secret else text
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
