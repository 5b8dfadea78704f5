"""The index: keys in, keys out, best first."""

import threading
from collections.abc import Callable, Iterator
from itertools import chain, count, islice

import numpy as np
from numpy.typing import NDArray

from skillyard.search.bm25 import Bm25
from skillyard.search.dense import Dense
from skillyard.search.document import Document
from skillyard.search.embedder import Embedder
from skillyard.search.terms import fold, spell_out

# The best keyword match is worth this much cosine similarity. Cosines are left unscaled, so that a model
# which finds nothing close does not outvote a word that does match.
_KEYWORD_SHARE = 0.2
_FIRST_PAGE = 128
_MAX_PENDING = 4096
_MIN_PURGE = 64


def _name_form(name: str) -> str:
    return fold(spell_out(name)).replace(" ", "")


class SearchIndex:
    """Finds the keys of documents. Ties keep the order in which keys were added. Threads may share it."""

    def __init__(self, embedder: Embedder | None = None) -> None:
        self._bm25 = Bm25()
        self._dense = Dense(embedder) if embedder else None
        self._lock = threading.RLock()
        self._pending: dict[str, Document] = {}
        self._arrivals: dict[str, int] = {}
        self._next_arrival = count()
        self._rows: dict[str, int] = {}
        self._keys_by_name: dict[str, dict[str, str]] = {}
        # By row. A row that holds no document has arrival -1.
        self._keys: list[str] = []
        self._name_forms: list[str] = []
        self._row_arrivals = np.zeros(0, np.int64)
        self._removed_rows: list[int] = []
        self._free_rows: list[int] = []

    def add(self, key: str, document: Document) -> None:
        """Add a document, or replace the one under this key."""
        with self._lock:
            self._vacate(key)
            self._arrivals.setdefault(key, next(self._next_arrival))
            self._pending[key] = document
            if len(self._pending) >= _MAX_PENDING:
                self._index_pending()

    def remove(self, key: str) -> None:
        """Forget a key, if it is there."""
        with self._lock:
            self._vacate(key)
            self._arrivals.pop(key, None)
            self._pending.pop(key, None)

    def search(self, query: str, limit: int, accept: Callable[[str], bool] | None = None) -> list[str]:
        """The best `limit` keys among those that `accept` allows. A blank query matches every key."""
        if limit < 0:
            raise ValueError(f"limit must be 0 or more, not {limit}.")
        with self._lock:
            if query := query.strip():
                self._index_pending()
                named = self._named(query)
                others = self._ranked(self._scores(query), named)
                ranked = chain(named, others)
            else:
                ranked = chain(self._arrivals)
            return list(islice(filter(accept, ranked) if accept else ranked, min(limit, len(self._arrivals))))

    def prepare(self) -> None:
        """Do now what searches would otherwise do later, or in the background."""
        with self._lock:
            self._index_pending()
            if self._dense:
                self._dense.catch_up(wait=True)

    def _named(self, query: str) -> list[str]:
        """Keys whose name is the query, but for case and punctuation. The very spelling comes first."""
        names = self._keys_by_name.get(_name_form(query), {})
        return sorted(names, key=lambda key: (names[key] != query, self._arrivals[key]))

    def _scores(self, query: str) -> NDArray[np.float32]:
        """A score for each row: above zero for a result."""
        scores = self._bm25.scores(query)
        if not (self._dense and self._rows and self._bm25.has_content(query)):
            return scores
        if (cosines := self._dense.cosines(query, len(scores))) is None:
            return scores
        scores *= _KEYWORD_SHARE / (scores.max() or 1)
        scores += cosines + 1
        scores[self._row_arrivals < 0] = 0
        return scores

    def _ranked(self, scores: NDArray[np.float32], skipped: list[str]) -> Iterator[str]:
        """Sort a page at a time, since most searches want only the first few of many matches."""
        scores[[self._rows[key] for key in skipped]] = 0
        rows, page_size = np.flatnonzero(scores > 0), _FIRST_PAGE
        while len(rows):
            left = scores[rows]
            cut = max(len(rows) - page_size, 0)
            on_page = left >= np.partition(left, cut)[cut]
            page, rows = rows[on_page], rows[~on_page]
            page = page[np.lexsort((self._row_arrivals[page], -scores[page]))]
            yield from map(self._keys.__getitem__, page.tolist())
            page_size *= 16

    def _vacate(self, key: str) -> None:
        if (row := self._rows.pop(key, None)) is None:
            return
        namesakes = self._keys_by_name.get(self._name_forms[row], {})
        namesakes.pop(key, None)
        if not namesakes:
            self._keys_by_name.pop(self._name_forms[row], None)
        self._row_arrivals[row] = -1
        self._removed_rows.append(row)
        self._bm25.remove(row)
        if self._dense:
            self._dense.remove(row)

    def _index_pending(self) -> None:
        if len(self._removed_rows) > max(len(self._rows) // 2, _MIN_PURGE):
            self._bm25.purge()
            self._free_rows += self._removed_rows
            self._removed_rows = []
        if not self._pending:
            return
        if (missing := len(self._pending) - len(self._free_rows)) > 0:
            self._free_rows += reversed(range(len(self._keys), len(self._keys) + missing))
            self._keys += [""] * missing
            self._name_forms += [""] * missing
            self._row_arrivals = np.pad(self._row_arrivals, (0, missing))
        rows = [self._free_rows.pop() for _ in self._pending]
        self._bm25.add(rows, list(self._pending.values()))
        for row, (key, document) in zip(rows, self._pending.items(), strict=True):
            self._rows[key], self._keys[row], self._row_arrivals[row] = row, key, self._arrivals[key]
            self._name_forms[row] = form = _name_form(document.name)
            if form:
                self._keys_by_name.setdefault(form, {})[key] = document.name
            if self._dense:
                self._dense.add(row, document)
        self._pending = {}
