"""Requests to an API, with a named secret or none."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import msgspec
from yarl import URL

from skillyard import Context, SkillExecutionError, SkillValidationError

from .addresses import parse_url
from .client import SAFE_METHODS, Client
from .credentials import Key, credential_for, forget_token, hide_secrets_of, secret_named
from .response import Response


class Api:
    def __init__(
        self, client: Client, context: Context, url: URL, secret: str | None, headers: dict[str, str] | None
    ) -> None:
        self._client = client
        self._secret = secret_named(secret, context) if secret else None
        self._headers = {name.lower(): value for name, value in (headers or {}).items()}
        if self._secret and "range" in self._headers and self._headers["range"].lower().startswith("bytes"):
            raise SkillValidationError("A range of bytes could show a part of the secret. Leave out Range.")
        hide_secrets_of(url, client, context)

    async def send(self, method: str, url: URL, body: bytes | None = None, kind: str = "") -> Response:
        response = await self._attempt(method, url, body, kind)
        # A token can be withdrawn before its time.
        if response.status == 401 and forget_token(self._secret) and method in SAFE_METHODS:
            response = await self._attempt(method, url, body, kind)
        return response

    def without_key(self, url: URL) -> URL:
        secret = self._secret
        return url.without_query_params(secret.query) if isinstance(secret, Key) and secret.query else url

    async def _attempt(self, method: str, url: URL, body: bytes | None, kind: str) -> Response:
        credential = await credential_for(self._secret, url, self._client) if self._secret else None
        headers = ({"content-type": kind} if kind else {}) | self._headers
        return await self._client.request(method, url, headers=headers, body=body, credential=credential)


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
        response = await Api(client, context, target, secret, headers).send(method, target, content, kind)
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
