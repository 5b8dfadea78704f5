"""The entries of the config's `secrets`: credentials that are bound to a host."""

import os
import re
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import msgspec

from skillyard.skills.config_variables import Variable
from skillyard.skills.errors import SkillUnavailableError, did_you_mean
from skillyard.skills.hosts import HostRule, origin_of, parse_host

Value: TypeAlias = str | Variable

VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


class _Secret(msgspec.Struct, tag_field="type", kw_only=True, frozen=True, forbid_unknown_fields=True):
    host: str
    users: tuple[str, ...] | None = None
    packs: tuple[str, ...] = ()
    """Those that find a stand-in for it in `variable`."""
    variable: str = ""

    def rule(self) -> HostRule:
        return origin_of(self.host)


class Plain(_Secret, tag="plain", frozen=True):
    """What `--secret` makes. The pack's own code decides where in a request it goes."""

    value: Value | None = None

    def rule(self) -> HostRule:
        return origin_of(self.host) if "://" in self.host else parse_host(self.host)


class Bearer(_Secret, tag="bearer", frozen=True):
    token: Value


class Basic(_Secret, tag="basic", frozen=True):
    username: Value
    password: Value = ""


class ApiKey(_Secret, tag="key", frozen=True):
    key: Value
    header: str = "X-API-Key"
    query: str | None = None


class OAuth2(_Secret, tag="oauth2", frozen=True):
    token_url: str
    client_id: Value
    client_secret: Value
    scope: str = ""
    audience: str = ""
    send_in: Literal["header", "body"] = "header"


Secret: TypeAlias = Plain | Bearer | Basic | ApiKey | OAuth2
_KINDS: dict[str, type[Secret]] = {
    "plain": Plain,
    "bearer": Bearer,
    "basic": Basic,
    "key": ApiKey,
    "oauth2": OAuth2,
}


def parse_secrets(written: Mapping[str, Mapping[str, Any]]) -> dict[str, Secret]:
    """Raises ValueError, which never repeats a value."""
    secrets = {}
    for name, stated in written.items():
        try:
            secrets[name] = _parse(name, stated)
        except ValueError as error:
            problem = str(error).replace("$.", "").replace("Object ", "it ")
            raise ValueError(f"secrets.{name}: {problem.rstrip('.')}{'.' * (problem[-1] != '?')}") from None
    return secrets


def check_secrets(written: Mapping[str, Mapping[str, Any]], own_variables: set[str]) -> None:
    for name, secret in parse_secrets(written).items():
        if isinstance(secret, Plain) and not secret.value and secret.variable in own_variables:
            raise ValueError(
                f"secrets.{name}: {secret.variable} holds Skillyard's own credentials and cannot be granted. "
                "Give Skillyard and the pack a variable each."
            )


def _parse(name: str, stated: Mapping[str, Any]) -> Secret:
    if not isinstance(stated, Mapping):
        raise ValueError("it must hold keys and values, such as {host: api.example.com, packs: [weather]}")
    if (kind := _KINDS.get(str(stated.get("type", "plain")))) is None:
        raise ValueError("its type must be bearer, basic, key or oauth2, or be left out")
    known = ["type", *kind.__struct_fields__]
    if unknown := [key for key in stated if key not in known]:
        hint = did_you_mean(str(unknown[0]), known) or f" With its type, the keys are: {', '.join(known)}."
        raise ValueError(f"there is no key {unknown[0]!r}.{hint}")
    secret = msgspec.convert({"variable": name, **stated}, kind)
    secret.rule()
    if isinstance(secret, OAuth2):
        origin_of(secret.token_url)
    if isinstance(secret, Plain) and not secret.packs:
        raise ValueError("it needs `packs`, or a `type` by which api-client can send it")
    if secret.packs and not VARIABLE_NAME.fullmatch(secret.variable):
        raise ValueError("it needs a `variable`, of letters, digits and _, in which its packs find it")
    return secret


def value_of(value: Value, owner: str) -> str:
    """`owner` says in the error what needs the value."""
    text = value if isinstance(value, str) else os.environ.get(value.env, "").strip()
    if isinstance(value, Variable) and not text:
        raise SkillUnavailableError(f"{owner} needs the variable {value.env}. Set it where Skillyard starts.")
    if _CONTROL_CHARACTER.search(text):
        raise SkillUnavailableError(f"{owner} holds a line break or the like, which no request can. Mend it.")
    return text
