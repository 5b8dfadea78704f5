"""Keys: the real values that stay in the host, and the stand-ins that workers hold."""

import asyncio
import hmac
import time
from base64 import b64encode
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, TypeAlias
from urllib.parse import quote, quote_plus, urlencode

import msgspec

from skillyard.sandbox.names import STAND_IN_PREFIX
from skillyard.skills.config_variables import Variable
from skillyard.skills.errors import SkillExecutionError
from skillyard.skills.hiding import Redactor
from skillyard.skills.hosts import HostRule
from skillyard.skills.secret_settings import ApiKey, Basic, Bearer, OAuth2, Plain, Secret, value_of

Post: TypeAlias = Callable[[str, list[tuple[bytes, bytes]], bytes], Awaitable[tuple[int, bytes]]]
"""Sends headers and a body to a URL, and gives the answer's status and body."""

_KEY_LENGTH = 20
_EARLY_SECONDS = 30
_MAX_TOKENS = 8
_LONGEST_WAIT_SECONDS = 600


class Key:
    """A value that the gateway puts in place of its stand-in, in requests to one host."""

    def __init__(self, salt: bytes, rule: HostRule, value: str, also_hidden: Iterable[str] = ()) -> None:
        self.rule = rule
        self.value = value
        # By its value, so that one variable that is granted for two hosts has one stand-in.
        digest = hmac.digest(salt, value.encode(errors="surrogateescape"), "sha256")
        self.stand_in = STAND_IN_PREFIX + digest[:12].hex()
        self._hidden = [value, *also_hidden]
        self.redactor = self._redactor_for(self._hidden)
        self.users: tuple[str, ...] | None = None
        self.needs_tls = False
        """Also to a private host, since the operator wrote https."""

    def is_for(self, user_id: str | None) -> bool:
        return self.users is None or user_id in self.users

    def may_go(self, host: str, port: int, *, over_tls: bool, is_private: bool) -> bool:
        return self.rule.covers(host, port) and (over_tls or (is_private and not self.needs_tls))

    def masked(self, text: str) -> str:
        return self.redactor.replace(text, _same_length_mask)

    async def current(self, post: Post) -> str:
        return self.value

    def forget(self) -> None:
        """The host has answered 401."""

    def _redactor_for(self, values: list[str]) -> Redactor:
        """Also for each as it stands in a query, which a server may put in base64 as a page's cursor."""
        return Redactor(
            [*values, *(quote(one, safe="", errors="surrogateescape") for one in values)], self.stand_in
        )


class _Granted(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[ -~]+\Z")]
    expires_in: float | None = None


class _Token(Key):
    """Stands for the token of OAuth's client credentials grant, which the gateway fetches and renews."""

    def __init__(self, salt: bytes, secret: OAuth2, owner: str) -> None:
        client = value_of(secret.client_id, owner), value_of(secret.client_secret, owner)
        pair = b64encode(":".join(map(quote_plus, client)).encode()).decode()
        super().__init__(salt, secret.rule(), f"{owner} {pair}", [pair, client[1]])
        form = {"grant_type": "client_credentials", "scope": secret.scope, "audience": secret.audience}
        self._headers = [
            (b"Content-Type", b"application/x-www-form-urlencoded"),
            (b"Accept", b"application/json"),
        ]
        if secret.send_in == "body":
            form |= {"client_id": client[0], "client_secret": client[1]}
        else:
            self._headers.append((b"Authorization", f"Basic {pair}".encode()))
        self._body = urlencode({name: value for name, value in form.items() if value}).encode()
        self._url = secret.token_url
        self._good_until = 0.0
        self._tokens: deque[tuple[str, float]] = deque(maxlen=_MAX_TOKENS)
        """Those that are masked, each with the time from which a newer one may push it out."""
        self._renewing = asyncio.Lock()

    async def current(self, post: Post) -> str:
        async with self._renewing:
            if time.monotonic() >= self._good_until:
                granted = self._read(*await post(self._url, self._headers, self._body))
                self.value = granted.access_token
                now, lifetime = time.monotonic(), granted.expires_in or 300
                self._good_until = now + lifetime - _EARLY_SECONDS
                self._tokens.append((self.value, now + min(lifetime, _LONGEST_WAIT_SECONDS)))
                self.redactor = self._redactor_for([*self._hidden, *(token for token, _ in self._tokens)])
        return self.value

    def forget(self) -> None:
        """A worker can cause a 401 at will, and each new token makes the mask dearer."""
        if len(self._tokens) < _MAX_TOKENS or time.monotonic() >= self._tokens[0][1]:
            self._good_until = 0

    def _read(self, status: int, body: bytes) -> _Granted:
        if status >= 300:
            said = self.redactor.replace(body.decode(errors="replace"), lambda _: "[secret]")
            raise SkillExecutionError(f"{self._url} answered {status}: {' '.join(said[:500].split())}")
        try:
            return msgspec.json.decode(body, type=_Granted, strict=False)
        except ValueError:  # The answer is not shown, since it may hold a token in another form.
            raise SkillExecutionError(f"{self._url} gave no access_token. Check the token_url.") from None


def key_for(salt: bytes, name: str, secret: Secret) -> Key:
    """Raises SkillUnavailableError for a variable that is not set."""
    owner, rule = f"The secret {name}", secret.rule()
    match secret:
        case Plain():
            key = Key(salt, rule, value_of(secret.value or Variable(secret.variable), owner))
        case Bearer():
            key = Key(salt, rule, value_of(secret.token, owner))
        case ApiKey():
            key = Key(salt, rule, value_of(secret.key, owner))
        case Basic():
            user, password = value_of(secret.username, owner), value_of(secret.password, owner)
            # Some APIs take their key as the user's name, with no password, an X or a fixed word.
            has_password = len(password) > 1
            is_key = not has_password or (len(user) >= _KEY_LENGTH and "@" not in user)
            pair = b64encode(f"{user}:{password}".encode()).decode()
            key = Key(salt, rule, pair, [user * is_key, password * has_password])
        case OAuth2():
            key = _Token(salt, secret, owner)
    key.users = secret.users
    has_scheme = "://" in secret.host or not isinstance(secret, Plain)
    key.needs_tls = has_scheme and not secret.host.lower().startswith("http://")
    return key


def _same_length_mask(found: str) -> str:
    """What a key becomes in a body. Its length stays, so that lengths and offsets in the answer hold."""
    return "[secret".ljust(len(found) - 1, "*")[: len(found) - 1] + "]"
