"""The operator's named secrets, each bound to one host."""

import time
from base64 import b64encode
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import quote_plus, urlencode

import msgspec
from yarl import URL

from skillyard import (
    Context,
    SkillError,
    SkillExecutionError,
    SkillPermissionError,
    SkillUnavailableError,
    SkillValidationError,
)

from . import settings
from .addresses import parse_url
from .client import Client, Credential, same_origin

Value: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f]+\Z")]
_EARLY_SECONDS = 30
_KEY_LENGTH = 20


class _Secret(msgspec.Struct, tag_field="type", kw_only=True, frozen=True, forbid_unknown_fields=True):
    host: str
    users: tuple[str, ...] | None = None


class Bearer(_Secret, tag="bearer", frozen=True):
    token: Value


class Basic(_Secret, tag="basic", frozen=True):
    username: Value
    password: str = ""


class Key(_Secret, tag="key", frozen=True):
    key: Value
    header: Value = "X-API-Key"
    query: Value | None = None


class OAuth2(_Secret, tag="oauth2", frozen=True):
    token_url: str
    client_id: Value
    client_secret: Value
    scope: str = ""
    audience: str = ""
    send_in: Literal["header", "body"] = "header"


Secret: TypeAlias = Bearer | Basic | Key | OAuth2
_SHAPE: Any = Secret


class _Token(msgspec.Struct):
    access_token: Value
    expires_in: float | None = None


_tokens: dict[OAuth2, tuple[str, float]] = {}
"""Kept for the worker's life, with when each runs out."""


def usable_secrets(context: Context) -> dict[str, Any]:
    return {
        name: stated
        for name, stated in context.settings["secrets"].items()
        if (users := stated.get("users")) is None
        or context.user_id in settings.read(users, list[str], f"secrets.{name}.users")
    }


def secret_named(name: str, context: Context) -> Secret:
    if name not in (usable := usable_secrets(context)):
        known = f"Use one of: {', '.join(usable)}." if usable else "The operator adds one under secrets."
        raise SkillValidationError(f"You have no secret of that name. {known}")  # It may be a key itself.
    secret: Secret = settings.read(usable[name], _SHAPE, f"secrets.{name}")
    return secret


def hide_secrets_of(url: URL, client: Client, context: Context) -> None:
    """A server may repeat a secret that an earlier call sent it."""
    for name, stated in context.settings["secrets"].items():
        with suppress(SkillUnavailableError):  # One that cannot be read was never sent.
            secret = settings.read(stated, _SHAPE, name)
            places = [secret.host, secret.token_url] if isinstance(secret, OAuth2) else [secret.host]
            if any(_configured(place).raw_host == url.raw_host for place in places):
                for value in _values_of(secret):
                    client.hide.add(value)


async def credential_for(secret: Secret, url: URL, client: Client) -> Credential:
    if not same_origin(url, origin := _configured(secret.host).origin()):
        raise SkillPermissionError(f"That secret is bound to {origin}, so it is not sent to {url.origin()}.")
    match secret:
        case Key(query=str(name)):
            return Credential(origin, query={name: secret.key})
        case Key():
            return Credential(origin, {secret.header: secret.key})
        case Basic():
            return Credential(origin, {"Authorization": f"Basic {_pair(secret)}"})
    token = secret.token if isinstance(secret, Bearer) else await _token_for(secret, client)
    return Credential(origin, {"Authorization": f"Bearer {token}"})


def forget_token(secret: Secret | None) -> bool:
    return isinstance(secret, OAuth2) and _tokens.pop(secret, None) is not None


def _configured(address: str) -> URL:
    try:
        return parse_url(address)
    except SkillError as error:
        raise SkillUnavailableError(f"Mend the secret's host or token_url in the config. {error}") from None


def _values_of(secret: Secret) -> list[str]:
    match secret:
        case Bearer():
            return [secret.token]
        case Key():
            return [secret.key]
        case Basic():
            # Some APIs take their key as the user's name, with no password, an X or a fixed word.
            has_password = len(secret.password) > 1
            is_key = not has_password or (len(secret.username) >= _KEY_LENGTH and "@" not in secret.username)
            return [secret.username * is_key, secret.password * has_password, _pair(secret)]
    return [secret.client_secret, _pair(secret), _tokens.get(secret, ("", 0))[0]]


def _pair(secret: Basic | OAuth2) -> str:
    if isinstance(secret, Basic):
        return b64encode(f"{secret.username}:{secret.password}".encode()).decode()
    return b64encode(f"{quote_plus(secret.client_id)}:{quote_plus(secret.client_secret)}".encode()).decode()


async def _token_for(secret: OAuth2, client: Client) -> str:
    token, until = _tokens.get(secret, ("", 0))
    if time.monotonic() < until:
        return token
    form = {"grant_type": "client_credentials", "scope": secret.scope, "audience": secret.audience}
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    if secret.send_in == "body":
        form |= {"client_id": secret.client_id, "client_secret": secret.client_secret}
    else:
        headers["Authorization"] = f"Basic {_pair(secret)}"
    body = urlencode({name: value for name, value in form.items() if value}).encode()
    response = await client.request(
        "POST", _configured(secret.token_url), headers=headers, body=body, follow=False
    )
    try:
        granted = msgspec.json.decode(response.require_success().body, type=_Token, strict=False)
    except ValueError:  # The answer is not shown, since it may hold a token in another form.
        raise SkillExecutionError(f"{response.url} gave no access_token. Check the token_url.") from None
    client.hide.add(granted.access_token)
    _tokens[secret] = granted.access_token, time.monotonic() + (granted.expires_in or 300) - _EARLY_SECONDS
    return granted.access_token
