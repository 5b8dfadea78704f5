"""Which hosts the config opens to a skill. The gateway enforces this, and `show` puts it into words."""

from collections.abc import Iterator

from skillyard.sandbox.gateway.addresses import HostGrants
from skillyard.skills.call import Call
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.grants import Grants
from skillyard.skills.hosts import parse_host
from skillyard.skills.reach import Rule

POSTGRES_VARIABLE = "SKILLYARD_POSTGRES_URL"
"""A built-in that asks for it reaches that server alone, and the gateway signs in for it."""


def uses_database(definition: SkillDefinition, builtin: bool) -> bool:
    return builtin and POSTGRES_VARIABLE in definition.environment


def host_grants_of(all_grants: Grants, definition: SkillDefinition, builtin: bool) -> HostGrants:
    pack = definition.owner
    builtin = builtin and not definition.runs_programs  # Those run their caller's code.
    if not definition.requires_network or uses_database(definition, builtin):
        return HostGrants(pack, builtin=builtin)
    granted = all_grants.of(pack)
    # What is built in or registered from code has the internet if it asks, unless it was given hosts.
    is_public = granted.public or builtin or (definition.is_hosts_own and not granted.hosts)
    trusted = tuple(map(parse_host, all_grants.config.allow_hosts)) if builtin else ()
    return HostGrants(pack, is_public, granted.hosts, trusted, builtin=builtin)


def callers_grants(all_grants: Grants, call: Call) -> list[HostGrants]:
    """A skill reaches no more than the confined callers on whose behalf it runs."""
    found, caller = [], call.bounded_by
    while caller:
        found.append(host_grants_of(all_grants, caller.definition, builtin=False))
        caller = caller.bounded_by
    return found


def describe_grants(all_grants: Grants, definition: SkillDefinition, builtin: bool) -> Iterator[Rule]:
    grants = host_grants_of(all_grants, definition, builtin)
    secrets = all_grants.of(grants.pack).secrets.values()
    hosts = list(map(str, grants.rules()))
    variables = [name for name in definition.environment if all(name != one.variable for one in secrets)]
    if uses_database(definition, builtin):
        variables.remove(POSTGRES_VARIABLE)
        yield Rule(
            "Network", "Only the server in this variable, whose password it never sees:", [POSTGRES_VARIABLE]
        )
    elif grants.public:
        yield Rule("Network", "Public hosts, and these:" if hosts else "Public hosts only.", hosts)
    elif hosts:
        yield Rule("Network", "Only these hosts:", hosts)
    else:
        yield Rule("Network", "It asks for it, and has no grant." if definition.requires_network else "None.")
    if secrets and definition.requires_network:
        keys = [f"{secret.variable}@{secret.rule()}" for secret in secrets]
        yield Rule("Keys", "Stand-ins, which become the real keys only in requests to their hosts:", keys)
    yield Rule("Environment", "These variables:" if variables else "No variable of the host.", variables)
