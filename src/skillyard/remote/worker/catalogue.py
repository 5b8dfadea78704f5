"""What a worker offers, as it stood at one revision of its registry."""

import asyncio
import hashlib
import time
import zlib
from typing import Self

import msgspec

from skillyard.core.entry import Entry
from skillyard.core.registry import SkillRegistry
from skillyard.remote.wire import VERSION, Listing, Offer, OfferedSkill
from skillyard.skills import jsonvalue
from skillyard.skills.definition import Pack


class Catalogue:
    def __init__(self, revision: int = -1) -> None:
        self.revision = revision
        self.entries: dict[tuple[str, str], Entry] = {}
        """By a pack's key and a skill's name."""
        self.since: dict[str, float] = {}
        """By key, when this worker first held each pack."""
        self.packed = b""
        self.digest = ""

    async def renewed(self, registry: SkillRegistry) -> Self:
        members: dict[str, list[Entry]] = {}
        for entry in registry.entries():
            if not entry.definition.is_remote:
                members.setdefault(entry.definition.owner, []).append(entry)
        packs = [(registry.packs.get(name) or _lone(name, found), found) for name, found in members.items()]
        broken = {name: why for name, why in registry.broken_packs.items() if name not in registry.packs}
        new = type(self)(registry.revision)
        await asyncio.to_thread(new._fill, packs, broken, self.since)  # Hashing reads every pack.
        return new

    def _fill(
        self, packs: list[tuple[Pack, list[Entry]]], broken: dict[str, str], earlier: dict[str, float]
    ) -> None:
        nothing = msgspec.Raw(b"null")
        listings = [Listing(name, "0", _digest(name), 0, nothing, why) for name, why in broken.items()]
        for pack, entries in packs:
            # Not the definitions, which hold limits that each worker's operator may set differently.
            content = sorted((entry.definition.name, entry.content_hash) for entry in entries)
            key = _digest([VERSION, pack.id, pack.version, content])
            self.since[key] = earlier.get(key) or time.time()
            self.entries |= {(key, entry.definition.name): entry for entry in entries}
            offer = Offer(list(map(_offered, entries)), pack.description, pack.mount_path, pack.default_skill)
            listings.append(
                Listing(pack.id, pack.version, key, self.since[key], msgspec.Raw(jsonvalue.encode(offer)))
            )
        self.packed = zlib.compress(jsonvalue.encode(listings), 1)
        self.digest = hashlib.sha256(self.packed).hexdigest()[:32]


def _lone(name: str, entries: list[Entry]) -> Pack:
    first = entries[0].definition
    return Pack(name, first.version, description=first.description)


def _offered(entry: Entry) -> OfferedSkill:
    skill = entry.skill
    accepted = None if entry.adds_overwrite else skill.accepted_schema
    return OfferedSkill(
        entry.definition,
        entry.content_hash,
        skill.instructions,
        accepted,
        entry.enabled,
        skill.edits_workspace,
    )


def _digest(value: object) -> str:
    return hashlib.sha256(jsonvalue.encode(value)).hexdigest()[:32]
