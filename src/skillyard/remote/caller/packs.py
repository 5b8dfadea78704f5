"""Keeps the registry in step with the workers' catalogues.

A local name wins over a remote one. Among versions of a pack, the highest wins, and then the newest.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from packaging.version import InvalidVersion, Version

from skillyard.core.arguments import paths_in
from skillyard.core.registry import SkillRegistry
from skillyard.core.toolnames import names_of
from skillyard.remote.caller.roster import Peer
from skillyard.remote.wire import Listing, Offer, OfferedSkill
from skillyard.skills.base import Skill
from skillyard.skills.definition import NAME_PATTERN, Pack
from skillyard.skills.validation import validator_for

SCRIPT_NOTE = "It runs in its worker's workspace: the files that it reads and writes are there."
NO_WORKER = "No worker serves it now. Start one with `skillyard worker`."

_decode = msgspec.json.Decoder(Offer).decode


@dataclass(slots=True)
class RemotePack:
    listing: Listing
    holders: list[Peer] = field(default_factory=list)
    """The workers that serve this version."""
    skills: dict[str, OfferedSkill] = field(default_factory=dict)
    registered: Pack | None = None
    orphaned: int = 0
    """Ticks for which it has had no worker."""


class RemotePacks:
    def __init__(
        self, registry: SkillRegistry, skill_for: Callable[[OfferedSkill], Skill], warn: Callable[[str], None]
    ) -> None:
        self.by_name: dict[str, RemotePack] = {}
        self._registry, self._skill_for, self._warn = registry, skill_for, warn
        self._problems: dict[str, str] = {}
        self._revision = -1

    def follow(self, peers: Iterable[Peer]) -> None:
        versions: dict[str, dict[str, list[Peer]]] = {}
        for peer in peers:
            for name, listing in () if peer.is_draining else peer.listings.items():
                versions.setdefault(name, {}).setdefault(listing.key, []).append(peer)
        for name in self.by_name.keys() - versions.keys():
            self.by_name[name].holders = []
        for name, by_key in versions.items():
            # A version is as old as its oldest holder, so restarting an old worker brings nothing back.
            oldest = [min((peer.listings[name] for peer in held), key=_age) for held in by_key.values()]
            listing = max(oldest, key=_rank) if len(oldest) > 1 else oldest[0]
            pack = self.by_name.setdefault(name, RemotePack(listing))
            is_same = (pack.listing.key, pack.listing.offer) == (listing.key, listing.offer)
            pack.listing, pack.holders, pack.orphaned = listing, by_key[listing.key], 0
            if not (is_same and self._is_registered(pack)):
                self._install(pack)
        self._revision = self._registry.revision

    def tick(self, peers: Iterable[Peer], patience: int, problem: str) -> None:
        """A pack outlasts its last worker for a moment, so that a restart fails no call."""
        if self._revision != self._registry.revision:  # A local pack may have given up a name.
            self.follow(peers)
        for name, pack in list(self.by_name.items()):
            pack.orphaned += not pack.holders
            if pack.orphaned > patience:
                del self.by_name[name]
                if self._is_registered(pack):
                    self._report(name, problem or NO_WORKER)

    def _is_registered(self, pack: RemotePack) -> bool:
        return pack.registered is not None and self._registry.packs.get(pack.listing.name) is pack.registered

    def _install(self, remote: RemotePack) -> None:
        registry, listing, name = self._registry, remote.listing, remote.listing.name
        is_broken_here = registry.broken_packs.get(name) not in (None, self._problems.get(name))
        if registry.is_local(name) or is_broken_here or not NAME_PATTERN.fullmatch(name):
            return
        if listing.problem:
            self._report(name, f"On its worker: {listing.problem[:2000]}")
            return
        try:
            offer = _decode(listing.offer)
            skills = [_made_safe(skill, name) for skill in offer.skills]
            pack = Pack(
                name,
                listing.version,
                "remote",
                offer.description,
                None,
                offer.mount_path,
                offer.default_skill,
            )
            registry.add_pack(pack, map(self._skill_for, filter(self._is_free, skills)), replace_pack=True)
        except (ValueError, TypeError, RecursionError) as error:
            self._report(name, f"Its worker's description cannot be used: {str(error)[:2000]}")
            self._warn(f"The remote pack {name} did not load. {self._problems[name]}")
            return
        remote.registered, remote.skills = pack, {skill.definition.name: skill for skill in skills}
        for entry in registry.entries(name):
            entry.enabled &= remote.skills[entry.definition.name].enabled

    def _is_free(self, skill: OfferedSkill) -> bool:
        return not any(map(self._registry.is_local, names_of(skill.definition)))

    def _report(self, name: str, problem: str) -> None:
        self._registry.remove_pack(name)
        self._registry.broken_packs[name] = self._problems[name] = problem


def _age(listing: Listing) -> float:
    return listing.since


def _rank(listing: Listing) -> tuple[bool, Version, float, str]:
    try:
        version = Version(listing.version)
    except InvalidVersion:
        version = Version("0")
    return not listing.problem, version, listing.since, listing.key


def _made_safe(skill: OfferedSkill, pack: str) -> OfferedSkill:
    stated = skill.definition
    skill.origin = stated.source
    skill.definition = replace(
        stated,
        pack=pack,
        source="remote",
        uses_cache_folder=False,
        description=f"{stated.description}\n\n{SCRIPT_NOTE}" if skill.edits_workspace else stated.description,
        parameters_schema=_without_default_inputs(stated.parameters_schema),
    )
    skill.accepted_schema = skill.accepted_schema and _without_default_inputs(skill.accepted_schema)
    return skill


def _without_default_inputs(schema: dict[str, Any]) -> dict[str, Any]:
    """By such a default, a worker would choose which of the caller's files it is sent."""
    if not (validator := validator_for(schema)).names_paths:
        return schema
    for name, member in schema.get("properties", {}).items():
        if isinstance(member, dict) and "default" in member:
            defaults = paths_in({name: member["default"]}, validator.schema)
            if any(mode == "input" for _, mode in defaults):
                del member["default"]
                schema["required"] = list(dict.fromkeys([*schema.get("required", ()), name]))
    return schema
