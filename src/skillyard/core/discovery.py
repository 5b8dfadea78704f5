"""Keeps the search index in step with the registry. Nothing is indexed until someone searches."""

import threading
from collections import deque
from collections.abc import Callable, Mapping

from skillyard.core.entry import Entry
from skillyard.search import Document, SearchIndex, load_embedder
from skillyard.skills.config import SkillsConfig

INDEXED_BODY_LENGTH = 4000
"""A skill says what it is for near its start. The rest doubles the time to index and adds little."""


class Discovery:
    def __init__(self, config: SkillsConfig, entries: Mapping[str, Entry]) -> None:
        self._index = SearchIndex(load_embedder(config.state_folder(), config.search_model))
        self._entries = entries
        self._stale = deque(entries)
        # Servers search in a thread, while their loop goes on changing the registry.
        self._searching = threading.Lock()

    def changed(self, name: str) -> None:
        self._stale.append(name)

    def search(self, query: str, limit: int, accepts: Callable[[Entry], bool]) -> list[Entry]:
        with self._searching:
            while self._stale:
                entry = self._entries.get(name := self._stale.popleft())
                if entry and "search-hidden" not in entry.definition.tags:
                    self._index.add(name, _document_for(entry))
                else:
                    self._index.remove(name)
            names = self._index.search(query, limit, lambda name: _passes(self._entries.get(name), accepts))
        return list(filter(None, map(self._entries.get, names)))


def _passes(entry: Entry | None, accepts: Callable[[Entry], bool]) -> bool:
    return entry is not None and accepts(entry)


def _document_for(entry: Entry) -> Document:
    definition = entry.definition
    words = [*definition.tags, *definition.capabilities, *definition.aliases, *definition.supported_formats]
    for name, schema in definition.parameters_schema.get("properties", {}).items():
        words += [name, schema.get("description", "") if isinstance(schema, dict) else ""]
    body = entry.skill.instructions[:INDEXED_BODY_LENGTH]
    return Document(definition.name, definition.description, " ".join(words), body, definition.examples)
