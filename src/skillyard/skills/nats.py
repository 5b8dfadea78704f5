"""The config key `nats`: where the server is, and how to be let in. No error repeats a value."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, TypeAlias
from urllib.parse import unquote, urlsplit

import msgspec

from skillyard.skills.config_variables import Variable
from skillyard.skills.errors import did_you_mean

FILE_KEYS = ("credentials_file", "nkey_file", "ca_file", "certificate_file", "key_file")
_URL_FORM = (
    "nats: write the URL as nats://HOST:PORT or tls://HOST:PORT. Percent-encode a user, password or token "
    "in it, or give them as keys of `nats` in the config."
)

_Secret: TypeAlias = str | Variable


class Server(NamedTuple):
    url: str
    """Without credentials, so it can be shown."""
    login: dict[str, str]


class NatsSettings(msgspec.Struct, frozen=True):
    url: _Secret = ""
    """`nats://HOST:PORT`, or `tls://HOST:PORT` to insist on TLS. List all of a cluster's servers, with
    commas, since no other is tried. `--nats` replaces this key alone."""
    user: _Secret = ""
    """With `password`, a login. It can also stand in the URL, where other users' `ps` shows it."""
    password: _Secret = ""
    """Text or `{env: NAME}`, as `url`, `user` and `token` may be."""
    token: _Secret = ""
    """A login in place of those two."""
    credentials_file: str = ""
    """A user's `.creds` file."""
    nkey_file: str = ""
    """A file with a user's seed."""
    ca_file: str = ""
    """The authorities to trust, in place of the system's."""
    certificate_file: str = ""
    """A client certificate."""
    key_file: str = ""
    """Its key, if that is in another file."""
    silence_seconds: Annotated[float, msgspec.Meta(ge=2, le=3600)] = 5.0
    """When a silent peer counts as lost. At least 2."""
    max_transfer_mb: Annotated[float, msgspec.Meta(gt=0, lt=1e9)] = 2048
    """What one call may carry each way."""

    def __repr__(self) -> str:
        return "NatsSettings(...)"

    def files(self) -> list[str]:
        """Those that no skill may read."""
        return list(
            filter(None, (self.credentials_file, self.nkey_file, self.key_file or self.certificate_file))
        )

    def servers(self) -> list[Server]:
        login = {key: value for key in ("user", "password", "token") if (value := self._value(key))}
        if ("user" in login) != ("password" in login):
            raise ValueError("nats: `user` and `password` go together. Give both.")
        if sum(map(bool, (self.user, self.token, self.credentials_file, self.nkey_file))) > 1:
            raise ValueError("nats: give one of user, token, credentials_file and nkey_file.")
        if self.key_file and not self.certificate_file:
            raise ValueError("nats: key_file needs its certificate_file.")
        return [_server(url.strip(), login) for url in re.split(r",(?=\s*\w+://)", self._value("url"))]

    def public_url(self) -> str:
        return ",".join(server.url for server in self.servers())

    def _value(self, key: str) -> str:
        written: _Secret = getattr(self, key)
        if isinstance(written, str):
            return written
        if not (value := os.environ.get(written.env, "").strip()):
            raise ValueError(f"nats.{key} names the variable {written.env}, which is not set.")
        return value


def nats_settings(written: str | Mapping[str, Any]) -> NatsSettings:
    stated = {"url": written} if isinstance(written, str) else dict(written)
    for key, value in stated.items():
        if key not in (known := NatsSettings.__struct_fields__):
            raise ValueError(f"nats has no key {key!r}.{did_you_mean(str(key), known)}")
        if key in FILE_KEYS and isinstance(value, str | os.PathLike):
            stated[key] = os.path.expanduser(value)
    try:
        return msgspec.convert(stated, NatsSettings)
    except msgspec.ValidationError as error:
        raise ValueError(f"nats: {error}.") from None


def _server(url: str, login: dict[str, str]) -> Server:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise ValueError(_URL_FORM) from None
    # After an unescaped / ? or # in a password, part of it would be taken for the host, and shown.
    is_whole = parts.path in ("", "/") and not (parts.query or parts.fragment)
    if parts.scheme not in ("nats", "tls") or not parts.hostname or not is_whole or port == 0:
        raise ValueError(_URL_FORM)
    if parts.password is not None:
        login = {"user": unquote(parts.username or ""), "password": unquote(parts.password)}
    elif parts.username:
        login = {"token": unquote(parts.username)}
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return Server(f"{parts.scheme}://{host}:{port or 4222}", login)
