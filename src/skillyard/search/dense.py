"""The vectors of an index's rows, and their likeness to a query."""

import logging
import threading
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skillyard.search.document import Document
from skillyard.search.embedder import Embedder, Vector

_log = logging.getLogger("skillyard.search")
# A search waits for this many new vectors, which takes about a minute, but not for more.
MAX_AWAITED = 5000


class Dense:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._vectors = np.zeros((0, embedder.dimensions), np.float32)
        self._pending: dict[int, Document] = {}
        self._background: threading.Thread | None = None

    def add(self, row: int, document: Document) -> None:
        self._pending[row] = replace(document, body="")

    def remove(self, row: int) -> None:
        self._pending.pop(row, None)

    def cosines(self, query: str, row_count: int) -> NDArray[np.float32] | None:
        """The query's likeness to each row, or None while the model has no say."""
        if not (self._embedder.reads(query) and self.catch_up(wait=False)):
            return None
        self._reserve(row_count)
        # Unlike a matrix product, this gives equal rows equal sums wherever they stand, so ties hold.
        cosines: Vector = np.vecdot(self._vectors[:row_count], self._embedder.embed_query(query))
        return cosines

    def catch_up(self, *, wait: bool) -> bool:
        """Give every row its vector, and say whether that is done or goes on in the background."""
        if self._background:
            if self._background.is_alive() and not wait:
                return False
            self._background.join()
            self._background = None
        if not self._pending:
            return True
        self._reserve(max(self._pending) + 1)
        for row, document in list(self._pending.items()):
            if (vector := self._embedder.stored(document)) is not None:
                self._vectors[row] = vector
                del self._pending[row]
        if len(self._pending) > MAX_AWAITED and not wait:
            _log.warning("Search uses keywords alone until %d new texts are embedded.", len(self._pending))
            self._background = threading.Thread(
                target=self._fill_store, args=[list(self._pending.values())], daemon=False
            )
            self._background.start()
            return False
        for row, document in self._pending.items():
            self._vectors[row] = self._embedder.embed(document)
        self._pending = {}
        return True

    def _fill_store(self, documents: list[Document]) -> None:
        # A daemon thread could be ended inside the model's native code, so this one stops itself at exit.
        for document in documents:
            if not threading.main_thread().is_alive():
                return
            self._embedder.embed(document)

    def _reserve(self, row_count: int) -> None:
        if row_count > len(self._vectors):
            self._vectors = np.pad(
                self._vectors, ((0, row_count + row_count // 8 - len(self._vectors)), (0, 0))
            )
