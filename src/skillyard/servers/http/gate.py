"""Who may send a request: its token, its Host and its Origin."""

import re
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2s
from hmac import compare_digest
from ipaddress import ip_address

from starlette.types import Scope

from skillyard.servers.http.exchange import Refusal
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import TOKEN_VARIABLE
from skillyard.skills.errors import SkillPermissionError

_TOKEN = re.compile(r"[!-~]+")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::[0-9]*)?")
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/*\s]+")
_PROXY_HEADERS = frozenset([b"forwarded", b"x-forwarded-for", b"x-real-ip"])


class Gate:
    """Holds the digests of the tokens. The app asks it about every request, before it reads the body."""

    def __init__(self, config: SkillsConfig, token: str | None, auth: bool) -> None:
        self.auth = auth
        self.origins = [origin.lower().removesuffix("/") for origin in config.allowed_origins]
        for origin in self.origins:
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(f"{origin!r} is not an origin. Write it as https://app.example.com.")
        self._names = {"localhost", *map(_server_name, config.server_names)}
        self._knows_host = lru_cache(64)(self._is_own_host)
        tokens: dict[str | None, str] = {None: token} if token else {}
        self._users = _by_digest(tokens | dict(config.user_tokens)) if auth else {}
        self.users = list(self._users.values())
        if auth and not self._users:
            raise ValueError(
                f"The server needs a token. Pass token=, or set {TOKEN_VARIABLE} or user_tokens."
            )

    def check_source(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        """Refuses what a web page of another site sends, also under a name that it has pointed here."""
        host = headers.get(b"host", b"")
        if not self._knows_host(host):
            fix = "Add it with --server-name or in server_names." if self.auth else "Use localhost."
            raise _forbidden(f"This server does not answer to the name {_quoted(host)}. {fix}")
        if (origin := headers.get(b"origin")) is not None and not self._allows_origin(origin, host):
            raise _forbidden(
                f"Pages from {_quoted(origin)} may not call this server. "
                "Add the origin with --allow-origin or in allowed_origins."
            )
        if not self.auth:
            # A mounted app cannot see where its server listens, so each peer is checked.
            peer = (scope.get("client") or ("",))[0]
            if not is_loopback(peer) or not _PROXY_HEADERS.isdisjoint(headers):
                raise _forbidden("Without tokens, this server answers its own machine alone. Use a token.")

    def identify(self, headers: dict[bytes, bytes], may_run_skills: bool) -> str | None:
        """The user that the token stands for, or None for a caller with the anonymous grants."""
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        is_bearer = scheme.lower() == b"bearer"
        if not self.auth:
            # An image, a link or a redirect sends no Origin, but none of them can add this header.
            if may_run_skills and not is_bearer and _is_browser(headers):
                raise _forbidden(
                    "A web page may have sent this request, so it cannot run a skill. "
                    "If it is yours, add the header `Authorization: Bearer none`."
                )
            return None
        # Digests have one length, and all are compared, so the time taken says nothing of any token.
        digest, matched, caller = blake2s(token.strip()).digest(), False, None
        for known, user_id in self._users.items():
            if compare_digest(known, digest):
                matched, caller = True, user_id
        if matched and is_bearer:
            return caller
        cause = "The token is not valid." if is_bearer else "The request has no token."
        error = SkillPermissionError(f"{cause} Send the server's token as `Authorization: Bearer TOKEN`.")
        raise Refusal(401, error, [(b"www-authenticate", b"Bearer")])

    def _is_own_host(self, host: bytes) -> bool:
        if not (found := _HOST.fullmatch(host[:300].decode("latin-1").lower())):
            return False
        name = found[1] or found[2]
        if not self.auth:
            return is_loopback(name)
        with suppress(ValueError):
            return bool(ip_address(name))  # Only a name can be pointed at another's server.
        return name in self._names or "*" in self._names

    def _allows_origin(self, origin: bytes, host: bytes) -> bool:
        origin = origin.lower()
        return origin.partition(b"://")[2] == host.lower() or origin.decode("latin-1") in self.origins


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def _by_digest(tokens: dict[str | None, str]) -> dict[bytes, str | None]:
    users: dict[bytes, str | None] = {}
    for user_id, token in tokens.items():
        whose = f"The token of {user_id!r}" if user_id else "The server's token"
        if not _TOKEN.fullmatch(token := token.strip()):
            raise ValueError(f"{whose} must be ASCII letters, digits and punctuation, with no space.")
        if (digest := blake2s(token.encode()).digest()) in users:
            raise ValueError(f"{whose} is also another's. Give each user a token of its own.")
        users[digest] = user_id
    return users


def _server_name(written: str) -> str:
    if found := _HOST.fullmatch(written.lower()):
        return found[1] or found[2]
    if written != "*":
        raise ValueError(f"{written!r} is not a host name. Write it as skills.example.com, or * for any.")
    return written


def _is_browser(headers: dict[bytes, bytes]) -> bool:
    return b"sec-fetch-site" in headers or headers.get(b"user-agent", b"").startswith(b"Mozilla/")


def _quoted(value: bytes) -> str:
    return repr(value[:200].decode("latin-1"))


def _forbidden(message: str) -> Refusal:
    return Refusal(403, SkillPermissionError(message))
