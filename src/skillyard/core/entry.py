"""A skill as the registry holds it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from skillyard.skills.base import Skill
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.validation import Validator

Hasher: TypeAlias = Callable[[], str]


@dataclass(slots=True, eq=False)
class Entry:
    """One version of a registered skill. A change makes a new entry, so calls in flight keep theirs."""

    skill: Skill
    definition: SkillDefinition
    """The skill's own definition, with the operator's settings applied."""
    validator: Validator
    adds_overwrite: bool
    hash_content: Hasher
    enabled: bool = True
    _content_hash: str = ""

    @property
    def origin(self) -> str:
        """Its `source` on the machine that runs it."""
        return self.skill.origin or self.definition.source

    @property
    def content_hash(self) -> str:
        """SHA-256 in hex, worked out on first use, since most skills are never called."""
        self._content_hash = self._content_hash or self.hash_content()
        return self._content_hash
