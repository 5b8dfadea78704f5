"""Keeps the search index in step with the registry. Nothing is indexed until someone searches."""

import re
import threading
from collections import deque
from collections.abc import Callable, Mapping
from itertools import islice

from skillyard.core.entry import Entry
from skillyard.search import Document, SearchIndex, load_embedder
from skillyard.skills.config import SkillsConfig

INDEXED_BODY_LENGTH = 4000
"""A skill says what it is for near its start. The rest doubles the time to index and adds little."""
_ONE_NAME = re.compile(r"[\w.-]{2,200}")


class Discovery:
    def __init__(self, config: SkillsConfig, entries: Mapping[str, Entry]) -> None:
        self._index = SearchIndex(load_embedder(config.cache_home(), config.search_model))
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
                if entry and _is_searched(entry):
                    self._index.add(name, _document_for(entry))
                else:
                    self._index.remove(name)
            names = self._index.search(query, limit, lambda name: _passes(self._entries.get(name), accepts))
            begun = self._names_begun_by(query, limit, accepts)
        return list(filter(None, map(self._entries.get, dict.fromkeys([*begun, *names]))))[:limit]

    def _names_begun_by(self, query: str, limit: int, accepts: Callable[[Entry], bool]) -> list[str]:
        """For the start of a name or of a word in one, such as `calc`. The index knows only whole words."""
        if not _ONE_NAME.fullmatch(start := query.strip().lower()):
            return []
        goes_on = re.compile(rf"(?<![a-z0-9]){re.escape(start)}(?!s?(?![a-z0-9]))", re.IGNORECASE).search
        entries = (self._entries.get(name) for name in sorted(filter(goes_on, list(self._entries)), key=len))
        shown = (entry for entry in entries if entry and accepts(entry) and _is_searched(entry))
        return [entry.definition.name for entry in islice(shown, limit)]


def _is_searched(entry: Entry) -> bool:
    return "search-hidden" not in entry.definition.tags


def _passes(entry: Entry | None, accepts: Callable[[Entry], bool]) -> bool:
    return entry is not None and accepts(entry)


def _document_for(entry: Entry) -> Document:
    definition = entry.definition
    words = [*definition.tags, *definition.capabilities, *definition.aliases, *definition.supported_formats]
    for name, schema in definition.parameters_schema.get("properties", {}).items():
        words += [name, schema.get("description", "") if isinstance(schema, dict) else ""]
    body = entry.skill.instructions[:INDEXED_BODY_LENGTH]
    return Document(definition.name, definition.description, " ".join(words), body, definition.examples)
