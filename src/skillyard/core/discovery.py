"""Keeps the search index in step with the registry. Nothing is indexed until someone searches."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from skillyard.search import Document, SearchIndex, load_embedder
from skillyard.skills.config import SkillsConfig

if TYPE_CHECKING:
    from skillyard.core.registry import Entry


class Discovery:
    def __init__(self, config: SkillsConfig, entries: Mapping[str, "Entry"]) -> None:
        self._index = SearchIndex(load_embedder(config.state_folder(), config.search_model))
        self._entries = entries
        self._stale = dict.fromkeys(entries)

    def changed(self, name: str) -> None:
        self._stale[name] = None

    def search(self, query: str, limit: int, accepts: Callable[["Entry"], bool]) -> list["Entry"]:
        stale, self._stale = self._stale, {}
        for name in stale:
            if entry := self._entries.get(name):
                self._index.add(name, _document_for(entry))
            else:
                self._index.remove(name)
        names = self._index.search(query, limit, lambda name: accepts(self._entries[name]))
        return [self._entries[name] for name in names]


def _document_for(entry: "Entry") -> Document:
    definition = entry.definition
    words = [*definition.tags, *definition.capabilities, *definition.aliases, *definition.supported_formats]
    for name, schema in definition.parameters_schema.get("properties", {}).items():
        words += [name, schema.get("description", "") if isinstance(schema, dict) else ""]
    body = entry.skill.instructions
    return Document(definition.name, definition.description, " ".join(words), body, definition.examples)
