"""Requests to an API, with a named secret or none."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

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

from .addresses import parse_url
from .client import SAFE_METHODS, Client, Credential, same_origin
from .gateway import NamedSecret
from .response import Response


class Api:
    """Sends a series of requests with the same headers and secret."""

    def __init__(self, client: Client, secret: str | None, headers: dict[str, str] | None) -> None:
        self._client = client
        self._secret = _secret_named(secret, client.secrets) if secret else None
        self._headers = {name.lower(): value for name, value in (headers or {}).items()}
        if self._secret and "range" in self._headers and self._headers["range"].lower().startswith("bytes"):
            raise SkillValidationError("A range of bytes could show a part of the secret. Leave out Range.")

    async def send(self, method: str, url: URL, body: bytes | None = None, kind: str = "") -> Response:
        options = {
            "headers": ({"content-type": kind} if kind else {}) | self._headers,
            "body": body,
            "credential": self._secret and _credential_for(self._secret, url),
        }
        response = await self._client.request(method, url, **options)
        # A token can be withdrawn before its time.
        if response.status == 401 and self._secret and self._secret.renews and method in SAFE_METHODS:
            response = await self._client.request(method, url, **options)
        return response

    def without_key(self, url: URL) -> URL:
        return url.without_query_params(*self._secret.query) if self._secret and self._secret.query else url


def _secret_named(name: str, usable: dict[str, NamedSecret]) -> NamedSecret:
    if name not in usable:
        known = f"Use one of: {', '.join(usable)}." if usable else "The operator adds one under secrets."
        raise SkillValidationError(f"You have no secret of that name. {known}")  # It may be a key itself.
    if usable[name].problem:
        raise SkillUnavailableError(usable[name].problem)
    return usable[name]


def _credential_for(secret: NamedSecret, url: URL) -> Credential:
    try:
        origin = parse_url(secret.host).origin()
    except SkillError as error:
        raise SkillUnavailableError(f"Mend the secret's host in the config. {error}") from None
    if not same_origin(url, origin):
        raise SkillPermissionError(f"That secret is bound to {origin}, so it is not sent to {url.origin()}.")
    return Credential(origin, secret.headers, secret.query)


async def exchange(
    context: Context,
    method: str,
    url: str,
    query: dict[str, Any] | None,
    headers: dict[str, str] | None,
    body: Any,
    form: dict[str, Any] | None,
    secret: str | None,
) -> dict[str, Any]:
    target = with_query(parse_url(url), query)
    content, kind = _encoded(body, form)
    if content is not None and method in SAFE_METHODS:
        raise SkillValidationError(f"A {method} has no body. Set method to POST, or pass query.")
    async with Client(context) as client:
        response = await Api(client, secret, headers).send(method, target, content, kind)
        if response.status >= 400:
            response.require_success()
        found = {"status": response.status, "url": response.url, "headers": response.headers}
        if response.content_type.endswith("json"):
            with suppress(SkillExecutionError):
                return found | {"body": response.json()}
        if response.is_text or not response.body or "\0" not in response.source[:8192]:
            return found | {"body": response.text}
        return found | {"body": None, "binary_bytes": len(response.body)}


def with_query(url: URL, query: dict[str, Any] | None) -> URL:
    return url.update_query(_pairs(query)) if query else url


def _pairs(values: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (name, item if isinstance(item, str) else msgspec.json.encode(item).decode())
        for name, value in values.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]


def _encoded(body: Any, form: dict[str, Any] | None) -> tuple[bytes | None, str]:
    if form is not None:
        if body is not None:
            raise SkillValidationError("Pass body or form, not both.")
        return urlencode(_pairs(form)).encode(), "application/x-www-form-urlencoded"
    if not isinstance(body, str):
        return (None, "") if body is None else (msgspec.json.encode(body), "application/json")
    with suppress(ValueError, RecursionError):  # The command line, and many models, give JSON as text.
        if isinstance(msgspec.json.decode(body), dict | list):
            return body.encode(), "application/json"
    return body.encode(), "text/plain; charset=utf-8"
