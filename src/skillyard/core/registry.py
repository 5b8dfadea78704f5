"""The only catalogue state: which skills exist, under which names, and whether they may run."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from skillyard.core.arguments import with_overwrite
from skillyard.core.entry import Entry, Hasher
from skillyard.core.mounts import Mounts
from skillyard.core.permissions import missing_permissions
from skillyard.core.prompt import catalog_prompt
from skillyard.core.toolnames import could_own, names_of
from skillyard.skills.base import ProtocolSkill, Skill
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import PROGRAM_TIMEOUT, UNSTATED_TIMEOUT, Pack, SkillDefinition, overruled
from skillyard.skills.errors import (
    SkillDisabledError,
    SkillNotFoundError,
    SkillUnavailableError,
    did_you_mean,
)
from skillyard.skills.function import FunctionSkill
from skillyard.skills.grants import Grants, with_grants
from skillyard.skills.protocols import SkillProtocol
from skillyard.skills.validation import validator_for

if TYPE_CHECKING:
    from skillyard.core.discovery import Discovery

Registrable: TypeAlias = SkillProtocol | Callable[..., Any]

_MAX_NAMES_TO_COMPARE = 2000

logger = logging.getLogger("skillyard")


class SkillRegistry:
    """Holds every skill and pack by name. Sources fill it, and the executor and the fronts read it."""

    def __init__(
        self,
        config: SkillsConfig | None = None,
        confine: Callable[[Skill], Skill] | None = None,
        grants: Grants | None = None,
    ):
        self.config = config or SkillsConfig()
        self.grants = Grants(self.config) if grants is None else grants
        self.packs: dict[str, Pack] = {}
        self.broken_packs: dict[str, str] = {}
        """Why each pack failed to load. One that is also in `packs` still runs its last good version."""
        self.hints: dict[str, str] = {}
        """For a name that is known but not loaded, how to get it."""
        self.revision = 0
        """Rises with every change."""
        self.mounts = Mounts(self)
        self._confine = confine
        self._entries: dict[str, Entry] = {}
        self._aliases: dict[str, str] = {}
        self._members: dict[str | None, dict[str, None]] = {}
        self._deferred: dict[str, tuple[Callable[[], Iterable[Skill]], Hasher | None]] = {}
        self._discovery: Discovery | None = None
        # What the operator did, by skill, to be done again when its pack is reloaded.
        self._updates: dict[str, dict[str, Any]] = {}
        self._disabled: set[str] = set()
        self._removed: set[str] = set()

    def __len__(self) -> int:
        self._complete_all()
        return len(self._entries)

    def register(self, skill: Registrable) -> None:
        """Add a skill or a plain function. A taken name or a bad schema raises ValueError."""
        (entry,) = self._with_grants([self._entry_for(as_skill(skill))], None)
        self._complete(entry.definition.name.partition(".")[0])
        self._check_names([entry], replacing={})
        self._removed.discard(entry.definition.name)
        self._put(entry)

    def add_pack(
        self,
        pack: Pack,
        skills: Iterable[Registrable],
        *,
        replace_pack: bool = False,
        deferred: Callable[[], Iterable[Skill]] | None = None,
        hash_content: Hasher | None = None,
    ) -> None:
        """Add all of a pack's skills or none. Those that name no pack yet become `pack.name`.

        `deferred` gives further skills that are slow to work out. It runs when one of them could be meant.
        """
        if pack.id in self.packs and not (replace_pack or self._is_remote(pack.id)):
            raise ValueError(f"A pack named {pack.id!r} is already registered. Rename or remove one.")
        entries = [self._entry_for(as_skill(skill), pack, hash_content) for skill in skills]
        entries = self._with_grants(entries, pack)
        if replace_pack:
            entries = [entry for entry in entries if entry.definition.name not in self._removed]
        self._check_names(entries, replacing=self._members.get(pack.id, {}))
        self.mounts.declare(pack)
        self.remove_pack(pack.id)
        self.packs[pack.id] = pack
        if deferred:
            self._deferred[pack.id] = deferred, hash_content
        for entry in entries:
            self._removed.discard(entry.definition.name)
            self._put(entry)

    def remove_pack(self, pack_id: str) -> None:
        for name in list(self._members.get(pack_id, ())):
            self._drop(self._entries[name].definition)
        for by_pack in (self.packs, self.broken_packs, self._members, self._deferred):
            by_pack.pop(pack_id, None)

    def is_taken(self, name: str) -> bool:
        """Whether a pack, a skill or an alias has this name."""
        return name in self.packs or name in self._entries or name in self._aliases

    def is_local(self, name: str) -> bool:
        """As `is_taken`, but remote packs and skills do not count, since they give way."""
        if name in self.packs and not self._is_remote(name):
            return True
        entry = self._entries.get(self._aliases.get(name, name))
        return entry is not None and not entry.definition.is_remote

    def is_builtin(self, definition: SkillDefinition) -> bool:
        pack = self.packs.get(definition.pack or "")
        return bool(pack and pack.builtin)

    def lone_skills(self) -> list[str]:
        """The names of the skills that belong to no registered pack."""
        return [name for pack in self._members.keys() - self.packs.keys() for name in self._members[pack]]

    def resolve(self, name: str) -> Entry:
        """The enabled skill with this name or alias, or an error that says what to do."""
        entry = self._entries.get(name) or self.lookup(name)
        if not entry.enabled:
            raise SkillDisabledError(
                f"{entry.definition.name} is disabled. Its operator can enable it again."
            )
        return entry

    def lookup(self, name: str) -> Entry:
        """As `resolve`, but also for a disabled skill."""
        if entry := self._find(name):
            return entry
        pack = name.partition("." if "." in name else "__")[0]
        if reason := self.broken_packs.get(pack if pack not in self.packs else ""):
            raise SkillUnavailableError(f"The pack {pack} did not load. {reason}")
        raise SkillNotFoundError(f"There is no skill {name[:200]!r}.{self._suggest(name)}")

    def get(self, name: str) -> SkillProtocol | None:
        entry = self._find(name)
        if entry is None:
            return None
        return entry.skill.original if isinstance(entry.skill, ProtocolSkill) else entry.skill

    def update(self, name: str, /, **changes: Any) -> None:
        """Change fields of a definition, such as `timeout_seconds`. Later calls on every front see it."""
        old = self.lookup(name)
        if fixed := changes.keys() & {"name", "pack", "source", "sandbox_level", "parameters_schema"}:
            raise ValueError(f"{min(fixed)} cannot be updated. Remove {name} and register it again.")
        new = replace(old, definition=overruled(old.definition, changes, "update"))
        self._check_names([new], replacing={old.definition.name: None})
        self._forget_aliases(old.definition)
        self._put(new)
        self._updates.setdefault(old.definition.name, {}).update(changes)

    def disable(self, name: str) -> None:
        entry = self.lookup(name)
        entry.enabled = False
        self._disabled.add(entry.definition.name)
        self.revision += 1

    def enable(self, name: str) -> None:
        entry = self.lookup(name)
        entry.enabled = True
        self._disabled.discard(entry.definition.name)
        self.revision += 1

    def remove(self, name: str) -> None:
        definition = self.lookup(name).definition
        self._drop(definition)
        self._updates.pop(definition.name, None)
        self._disabled.discard(definition.name)
        if not definition.is_hosts_own:
            self._removed.add(definition.name)

    def entries(self, pack: str | None = None) -> Iterator[Entry]:
        """Every skill, or those of one pack, disabled ones included."""
        if pack:
            self._complete(pack)
        else:
            self._complete_all()
        groups = [self._members.get(pack, {})] if pack else self._members.values()
        return iter([self._entries[name] for names in groups for name in names])

    def list_skills(
        self, category: str | None = None, permissions: list[str] | None = None
    ) -> list[SkillDefinition]:
        """The enabled skills. With `permissions`, only those that a holder of these may call."""
        accepts = _filter(category=category, permissions=permissions)
        return [entry.definition for entry in self.entries() if accepts(entry)]

    def search(
        self,
        query: str,
        limit: int = 10,
        *,
        tag: str | None = None,
        capability: str | None = None,
        category: str | None = None,
        requires_network: bool | None = None,
        max_timeout: float | None = None,
        permissions: Iterable[str] | None = None,
    ) -> list[SkillDefinition]:
        """The enabled skills that fit some plain words, best first."""
        self._complete_all()
        if self._discovery is None:
            from skillyard.core.discovery import Discovery

            self._discovery = Discovery(self.config, self._entries)
        accepts = _filter(tag, capability, category, requires_network, max_timeout, permissions)
        return [entry.definition for entry in self._discovery.search(query, limit, accepts)]

    def get_schemas(self, format: str | None = None, *, strict: bool = False) -> list[dict[str, Any]]:
        """The enabled skills as the `tools` of a model API. With no format, OpenAI's, however many."""
        from skillyard.providers.schemas.formats import export_skills

        return export_skills(self.list_skills(), format, strict)

    def catalog_prompt(self, max_characters: int = 16_000, permissions: Iterable[str] | None = None) -> str:
        """The SKILL.md folders, by name and description, for a system prompt. With none, it is empty."""
        accepts = _filter(permissions=permissions)
        entries = (entry for pack in self.packs if (entry := self._entries.get(pack)) and accepts(entry))
        folders = [entry.definition for entry in entries if entry.origin == "folder"]
        return catalog_prompt(folders, max_characters)

    def _is_remote(self, pack_id: str | None) -> bool:
        return pack_id in self.packs and self.packs[pack_id].source == "remote"

    def _displace_remote(self, definition: SkillDefinition) -> None:
        """A local skill takes its names from remote packs, whose loader then puts back what still fits."""
        rivals = (self._entries.get(self._aliases.get(name, name)) for name in names_of(definition))
        packs = [definition.name, definition.pack, *(rival.definition.pack for rival in rivals if rival)]
        for pack_id in packs:
            if pack_id and self._is_remote(pack_id):
                self.remove_pack(pack_id)

    def _find(self, name: str) -> Entry | None:
        if self._deferred and name not in self._entries and name not in self._aliases:
            pack, dot, _ = name.partition(".")
            for owner in [pack] if dot else [each for each in self._deferred if could_own(each, name)]:
                self._complete(owner)
        return self._entries.get(self._aliases.get(name, name))

    def _complete(self, pack_id: str) -> None:
        if not (deferred := self._deferred.pop(pack_id, None)):
            return
        revision = self.revision  # To every reader, these skills were there all along.
        read, hash_content = deferred
        for skill in read():
            try:
                entry = self._entry_for(skill, self.packs[pack_id], hash_content)
                (entry,) = self._with_grants([entry], self.packs[pack_id], self._members.get(pack_id, ()))
                self._check_names([entry], replacing={})
            except ValueError as error:
                logger.warning("The skill %s did not load. %s", skill.definition.name, error)
            else:
                if entry.definition.name not in self._removed:
                    self._put(entry)
        self.revision = revision

    def _complete_all(self) -> None:
        for pack_id in list(self._deferred):
            self._complete(pack_id)

    def _entry_for(self, skill: Skill, pack: Pack | None = None, hash_content: Hasher | None = None) -> Entry:
        definition, hash_content = skill.definition, hash_content or skill.content_hash
        changes: dict[str, Any] = {}
        if pack and definition.pack is None:
            changes = {"name": f"{pack.id}.{definition.name}", "pack": pack.id, "version": pack.version}
        name = changes.get("name", definition.name)
        if definition.timeout_seconds is UNSTATED_TIMEOUT:
            usual = self.config.default_timeout_seconds
            is_a_job = definition.runs_programs and usual is UNSTATED_TIMEOUT
            changes["timeout_seconds"] = PROGRAM_TIMEOUT if is_a_job else float(usual)
        try:
            # A script accepts more than it advertises: raw `args` in place of its required parameters.
            validator = validator_for(skill.accepted_schema or definition.parameters_schema)
            if extended := validator.names_paths and with_overwrite(definition.parameters_schema):
                changes["parameters_schema"], validator = extended, validator_for(extended)
        except ValueError as error:
            raise ValueError(f"{definition.name}: {error}") from error
        if definition.sandbox_level != "none" and isinstance(skill, FunctionSkill | ProtocolSkill):
            if self._confine is None:
                raise ValueError(f"{definition.name} asks to run confined: register it with a Runtime.")
            skill = self._confine(skill)
        definition = replace(definition, **changes) if changes else definition
        definition = overruled(definition, self.config.limits_for(definition.pack, name), "limits")
        definition = overruled(definition, self._updates.get(name, {}), "update")
        return Entry(skill, definition, validator, bool(extended), hash_content, name not in self._disabled)

    def _with_grants(
        self, entries: list[Entry], pack: Pack | None, others: Iterable[str] = ()
    ) -> list[Entry]:
        """The operator's grant is enough: a pack need not ask. `others` name the rest of its skills."""
        if not (entries and self.grants):
            return entries
        definitions = [entry.definition for entry in entries]
        grants = self.grants.of(definitions[0].pack or definitions[0].name)
        # One that has a grant only because nobody asked must not count as asking.
        asking = [*definitions, *(self._entries[name].skill.definition for name in others)]
        is_builtin = bool(pack and pack.builtin)
        return [
            replace(entry, definition=with_grants(entry.definition, grants, asking, is_builtin))
            for entry in entries
        ]

    def _check_names(self, entries: list[Entry], replacing: dict[str, None]) -> None:
        for entry in entries:
            if not entry.definition.is_remote:
                self._displace_remote(entry.definition)
        claimed: set[str] = set()
        for name in (name for entry in entries for name in names_of(entry.definition)):
            owner = name if name in self._entries else self._aliases.get(name)
            if name in claimed or (owner and owner not in replacing):
                raise ValueError(f"A skill named {name!r} is already registered. Rename or remove one.")
            claimed.add(name)

    def _put(self, entry: Entry) -> None:
        name = entry.definition.name
        self._entries[name] = entry
        self._members.setdefault(entry.definition.pack, {})[name] = None
        self._aliases |= dict.fromkeys(names_of(entry.definition) - {name}, name)
        self._changed(name)

    def _drop(self, definition: SkillDefinition) -> None:
        del self._entries[definition.name], self._members[definition.pack][definition.name]
        self._forget_aliases(definition)
        self._changed(definition.name)

    def _forget_aliases(self, definition: SkillDefinition) -> None:
        for alias in names_of(definition) - {definition.name}:
            del self._aliases[alias]

    def _changed(self, name: str) -> None:
        self.revision += 1
        if self._discovery:
            self._discovery.changed(name)

    def _suggest(self, name: str) -> str:
        if hint := self.hints.get(name):
            return f" {hint}"
        if members := self._members.get(name):
            return f" That is a pack, whose skills are: {', '.join(list(members)[:20])}."
        names = list(self._entries)
        if len(names) > _MAX_NAMES_TO_COMPARE:
            names = [known for known in names if known[:3] == name[:3]][:_MAX_NAMES_TO_COMPARE]
        by_last_part = {known.rpartition(".")[2]: known for known in names}
        if name in by_last_part:
            return f" Did you mean {by_last_part[name]!r}?"
        return did_you_mean(name, names) or " See `skillyard list` or `skillyard search`."


def as_skill(candidate: Registrable) -> Skill:
    if isinstance(candidate, Skill):
        return candidate
    if isinstance(candidate, type):
        raise TypeError(f"Register an instance of {candidate.__name__}, not the class.")
    if isinstance(candidate, SkillProtocol):
        return ProtocolSkill(candidate)
    if callable(candidate):
        return FunctionSkill(candidate)
    raise TypeError(f"{candidate!r} is neither a function nor an object that follows SkillProtocol.")


def _filter(
    tag: str | None = None,
    capability: str | None = None,
    category: str | None = None,
    requires_network: bool | None = None,
    max_timeout: float | None = None,
    permissions: Iterable[str] | None = None,
) -> Callable[[Entry], bool]:
    held = None if permissions is None else set(permissions)

    def accepts(entry: Entry) -> bool:
        definition = entry.definition
        return (
            entry.enabled
            and (tag is None or tag in definition.tags)
            and (capability is None or capability in definition.capabilities)
            and (category is None or category == definition.category)
            and (requires_network is None or requires_network == definition.requires_network)
            and (max_timeout is None or definition.timeout_seconds <= max_timeout)
            and (held is None or not missing_permissions(definition, held))
        )

    return accepts
