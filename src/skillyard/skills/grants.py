"""What the operator has granted to a pack: hosts, keys and variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from skillyard.skills.definition import SkillDefinition
from skillyard.skills.hosts import HostRule, parse_host
from skillyard.skills.secret_settings import Plain, Secret, parse_secrets

if TYPE_CHECKING:
    from skillyard.skills.config import SkillsConfig


@dataclass(frozen=True)
class PackGrants:
    public: bool
    """Whether it may reach every public address."""
    hosts: tuple[HostRule, ...]
    """Those of `allow_network`, and those of its secrets."""
    secrets: Mapping[str, Secret]
    """By their names in the config. The pack finds a stand-in in the `variable` of each."""
    variables: tuple[str, ...]
    """Those whose real values it gets."""

    @property
    def has_network(self) -> bool:
        return self.public or bool(self.hosts)

    @property
    def stand_in_variables(self) -> list[str]:
        return [secret.variable for secret in self.secrets.values()]


def parse_network_grant(text: str) -> tuple[str, HostRule | None]:
    """`PACK` or `PACK:HOST[:PORT]`."""
    pack, colon, host = text.partition(":")
    if not pack or host.startswith("//") or host.isdecimal():
        raise ValueError(f"{text!r} names no pack. Write PACK:HOST, such as weather:api.example.com.")
    return pack, parse_host(host) if colon else None


class GivenGrants(NamedTuple):
    """What a person has given to one pack in `skillyard setup`."""

    hosts: tuple[str, ...] = ()
    keys: tuple[tuple[str, str], ...] = ()
    """Each variable, with the one host that gets its real value."""
    variables: tuple[str, ...] = ()


class Grants:
    """All that one runtime's packs are granted. The registry, the executor and the gateway ask it.

    The config's grants never change. The loader adds those from `setup`, which follow a pack's folder.
    """

    def __init__(self, config: "SkillsConfig") -> None:
        self.config = config
        self.given: dict[str, GivenGrants] = {}
        self._known: dict[tuple[str, GivenGrants | None], PackGrants] = {}

    def __bool__(self) -> bool:
        return bool(self.config.allow_network or self.config.secrets or self.config.allow_env or self.given)

    def of(self, pack: str) -> PackGrants:
        if (key := (pack, self.given.get(pack))) not in self._known:
            self._known[key] = grants_of(self.config, *key)
        return self._known[key]


def grants_of(config: "SkillsConfig", pack: str, given: GivenGrants | None = None) -> PackGrants:
    given = given or GivenGrants()
    rules = [rule for name, rule in map(parse_network_grant, config.allow_network) if name == pack]
    secrets = {name: secret for name, secret in parse_secrets(config.secrets).items() if pack in secret.packs}
    in_config = {secret.variable for secret in secrets.values()}
    for variable, host in given.keys:
        if variable not in in_config:
            secrets[f"{pack}:{variable}@{host}"] = Plain(host=host, packs=(pack,), variable=variable)
    hosts = [*filter(None, rules), *map(parse_host, given.hosts), *(one.rule() for one in secrets.values())]
    variables = (*config.allow_env.get(pack, ()), *given.variables)
    return PackGrants(None in rules, tuple(dict.fromkeys(hosts)), secrets, variables)


def with_grants(
    definition: SkillDefinition, grants: PackGrants, siblings: Sequence[SkillDefinition], builtin: bool
) -> SkillDefinition:
    """A skill's definition, with each grant that no skill of its pack asks for.

    A pack need not ask. But one that does has said which of its skills need the grant, and only they get it.
    """
    if not definition.runs_behind_gateway or (builtin and not definition.runs_programs):
        return definition
    asked = {name for sibling in siblings for name in sibling.environment}
    unasked = [name for name in grants.variables if name not in asked and not builtin]
    is_for_all = grants.has_network and not any(sibling.requires_network for sibling in siblings)
    return replace(
        definition,
        requires_network=definition.requires_network or is_for_all,
        environment=[*dict.fromkeys([*definition.environment, *unasked])],
    )
