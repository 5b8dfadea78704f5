"""From the operator's config to what each worker and call may reach."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, urlencode

from skillyard.sandbox.gateway.access import NetworkAccess
from skillyard.sandbox.gateway.dialing import Dialer
from skillyard.sandbox.gateway.granting import POSTGRES_VARIABLE, host_grants_of, uses_database
from skillyard.sandbox.gateway.keys import Key, key_for
from skillyard.sandbox.gateway.link import Link
from skillyard.sandbox.gateway.proxies import proxy_url_for
from skillyard.sandbox.gateway.trust import BUNDLE_VARIABLES, Trust
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillError
from skillyard.skills.grants import Grants
from skillyard.skills.hiding import Redactor, values_to_hide
from skillyard.skills.hosts import HostRule, origin_of
from skillyard.skills.secret_settings import ApiKey, Basic, OAuth2, Plain, Secret, parse_secrets, value_of

if TYPE_CHECKING:
    from skillyard.sandbox.gateway.postgres import Database

ENDPOINT = "x-endpoint"
"""On a built-in's setting: `{url, key, default_url}` name its members that hold a service's URL and key."""
NAMED_SECRETS = "x-named-secrets"
"""On a built-in's settings as a whole: its caller may name any of the operator's secrets that has a type."""
_SHORTEST_KEY_IN_URL = 20
_NOWHERE = HostRule("nowhere.invalid")


class Gateway:
    """One for each runtime. It owns the keys and the certificate authority, and makes each worker's link."""

    def __init__(self, config: SkillsConfig) -> None:
        self._config = config
        self.grants = Grants(config)
        self._dialer, self._trust = Dialer(self.grants), Trust(config)
        self._own_variables = config.own_variables()
        self._salt = os.urandom(32)
        self._keys: dict[object, Key] = {}
        self._accesses: dict[object, NetworkAccess] = {}
        self._postgres: Database | None = None

    def access_for(self, definition: SkillDefinition, builtin: bool) -> NetworkAccess:
        """Raises SkillUnavailableError where the variable of one of its keys is not set."""
        if uses_database(definition, builtin):
            grants, database = host_grants_of(self.grants, definition, builtin), self._database()
            stand_ins = {POSTGRES_VARIABLE: database.url_for_workers} if database else {}
            return NetworkAccess(grants, stand_ins=stand_ins, database=database)
        kind = (
            definition.owner,
            builtin,
            definition.requires_network,
            definition.source,
            definition.runs_programs,
            self.grants.given.get(definition.owner),
        )
        if kind not in self._accesses:
            self._accesses[kind] = self._new_access(definition, builtin)
        return self._accesses[kind]

    def link_for(self, definition: SkillDefinition, builtin: bool) -> Link:
        access = self.access_for(definition, builtin)
        real = self.real_values(definition, builtin)
        variables = real | dict(access.stand_ins)
        if definition.requires_network and (bundle := self._trust.bundle(with_authority=bool(access.keys))):
            variables |= dict.fromkeys(BUNDLE_VARIABLES, bundle)
        return Link(self._dialer, self._trust, access, variables, Redactor(values_to_hide(real)))

    def real_values(self, definition: SkillDefinition, builtin: bool = False) -> dict[str, str]:
        """Of the variables that it was granted. One that is granted as a key is never given raw."""
        if not definition.environment or uses_database(definition, builtin):
            return {}
        keys = self.grants.of(definition.owner).stand_in_variables
        return definition.host_variables({*self._own_variables, *keys})

    def take_keys(self, call: Call, schema: Mapping[str, Any], settings: dict[str, Any]) -> None:
        """For a built-in: open the services that its settings name, and leave stand-ins for their keys."""
        access = self.access_for(call.definition, builtin=True)
        keys, services = list(access.keys), []
        for name, member in schema["properties"].items():
            if (marks := member.get(ENDPOINT)) and isinstance(stated := settings.get(name), dict):
                settings[name] = stated = dict(stated)
                services += self._take_endpoint(stated, marks, keys)
        named = self._named_secrets(call, keys) if schema.get(NAMED_SECRETS) else {}
        grants = replace(access.grants, services=tuple(services) * call.definition.requires_network)
        call.network = replace(access, grants=grants, keys=tuple(keys), named=named)

    def route_for(self, url: str) -> tuple[str, ssl.SSLContext]:
        """For a client in the host itself: the company's proxy for a URL, if any, and whom to trust."""
        host, port = origin_of(url).endpoint()
        return proxy_url_for(self._config, host, port), self._trust.far_side

    async def close(self) -> None:
        if self._postgres:
            await self._postgres.close()
        self._dialer.close()
        self._trust.close()

    def _new_access(self, definition: SkillDefinition, builtin: bool) -> NetworkAccess:
        grants = host_grants_of(self.grants, definition, builtin)
        secrets = self.grants.of(grants.pack).secrets if definition.requires_network else {}
        keys = {name: self._key(name, secret) for name, secret in secrets.items()}
        stand_ins = {secrets[name].variable: key.stand_in for name, key in keys.items()}
        return NetworkAccess(grants, tuple(keys.values()), stand_ins)

    def _key(self, name: str, secret: Secret) -> Key:
        if name not in self._keys:
            self._keys[name] = key_for(self._salt, name, secret)
        return self._keys[name]

    @cached_property
    def _secrets(self) -> dict[str, Secret]:
        return parse_secrets(self._config.secrets)

    def _named_secrets(self, call: Call, keys: list[Key]) -> dict[str, dict[str, Any]]:
        """Other users' secrets join `keys` too, since a server may repeat one that it was sent earlier."""
        named: dict[str, dict[str, Any]] = {}
        for name, secret in self._secrets.items():
            if isinstance(secret, Plain):
                continue
            described: dict[str, Any] = {"host": secret.host, "renews": isinstance(secret, OAuth2)}
            try:
                keys.append(key := self._key(name, secret))
            except SkillError as error:
                described["problem"] = error.message
            else:
                if isinstance(secret, ApiKey):
                    place, label = ("query", secret.query) if secret.query else ("headers", secret.header)
                    described[place] = {label: key.stand_in}
                else:
                    scheme = "Basic" if isinstance(secret, Basic) else "Bearer"
                    described["headers"] = {"Authorization": f"{scheme} {key.stand_in}"}
            if secret.users is None or call.user_id in secret.users:
                named[name] = described
        return named

    def _take_endpoint(
        self, stated: dict[str, Any], marks: dict[str, str], keys: list[Key]
    ) -> list[HostRule]:
        url, value = stated.get(marks["url"]), stated.get(marks["key"])
        written = str(url or marks.get("default_url", ""))
        rule = _NOWHERE  # The skill itself says what is wrong with such a URL.
        with suppress(ValueError):
            rule = origin_of(written)

        def stand_in_for(real: str) -> str:
            if (written, real) not in self._keys:
                self._keys[written, real] = Key(self._salt, rule, real)
                self._keys[written, real].needs_tls = not written.lower().startswith("http://")
            keys.append(self._keys[written, real])
            return keys[-1].stand_in

        if isinstance(value, str):
            stated[marks["key"]] = stand_in_for(value_of(value, f"The setting {marks['key']}"))
        if isinstance(url, str) and "?" in url:  # Some services take their key there.
            address, _, query = url.partition("?")
            pairs = [
                (name, stand_in_for(text) if len(text) >= _SHORTEST_KEY_IN_URL else text)
                for name, text in parse_qsl(query, keep_blank_values=True)
            ]
            stated[marks["url"]] = f"{address}?{urlencode(pairs, quote_via=quote)}"
        return [rule] if url and rule is not _NOWHERE else []

    def _database(self) -> "Database | None":
        if self._postgres is None and os.environ.get(POSTGRES_VARIABLE, "").strip():
            from skillyard.sandbox.gateway.postgres import Database

            self._postgres = Database(self._dialer, self._trust)
        return self._postgres
