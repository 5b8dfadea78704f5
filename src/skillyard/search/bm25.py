"""BM25 over rows that come and go.

Postings live in immutable segments and hold raw counts. Everything that depends on the whole collection is
worked out when a query arrives, so a change touches one small segment and scores equal a fresh index's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skillyard.search.document import Document
from skillyard.search.terms import SPARE_BITS, TERM_BYTES, Analyzer

_K1 = 1.5
_B = 0.75
# What an occurrence counts for, in the order of `_fields`. They are integers to keep postings small.
_WEIGHTS = np.array([8, 8, 4, 2, 2, 1], np.uint16)
_DESCRIPTION_WEIGHT = 4
_WEIGHT_BITS = 4
_BATCH_ROWS = 1 << (SPARE_BITS - _WEIGHT_BITS)
_MAX_COUNT = np.iinfo(np.uint16).max
# Segments merge up to this many postings, which bounds the pause that one change can cause.
_MAX_MERGE = 200_000


def _run_starts(ordered: NDArray[Any]) -> NDArray[np.intp]:
    is_start = np.ones(len(ordered), bool)
    is_start[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(is_start)


@dataclass(frozen=True, slots=True)
class _Segment:
    """The postings of `terms[i]` are `rows` and `counts` from `offsets[i]` to `offsets[i + 1]`."""

    terms: NDArray[np.uint64]
    offsets: NDArray[np.intp]
    rows: NDArray[np.int32]
    counts: NDArray[np.uint16]

    @classmethod
    def of(
        cls, sorted_terms: NDArray[np.uint64], rows: NDArray[np.int32], counts: NDArray[np.uint16]
    ) -> Self:
        starts = _run_starts(sorted_terms)
        return cls(sorted_terms[starts], np.append(starts, len(rows)), rows, counts)

    @classmethod
    def merged(cls, segments: Sequence[Self], live: NDArray[np.bool_]) -> Self:
        terms = np.concatenate([segment.terms.repeat(np.diff(segment.offsets)) for segment in segments])
        rows = np.concatenate([segment.rows for segment in segments])
        counts = np.concatenate([segment.counts for segment in segments])
        order = terms.argsort(kind="stable")
        order = order[live[rows[order]]]
        return cls.of(terms[order], rows[order], counts[order])

    def spans(self, terms: NDArray[np.uint64]) -> list[slice]:
        starts = self.offsets[self.terms.searchsorted(terms, "left")]
        stops = self.offsets[self.terms.searchsorted(terms, "right")]
        return list(map(slice, starts.tolist(), stops.tolist()))


class Bm25:
    """A removed row's number may be used again only after `purge`."""

    def __init__(self) -> None:
        self._terms = Analyzer()
        self._stop_terms = Analyzer(stop_words=True)
        self._segments: list[_Segment] = []
        self._lengths = np.zeros(0, np.int64)
        self._live = np.zeros(0, bool)
        self._damping: NDArray[np.float32] | None = None

    def add(self, rows: Sequence[int], documents: Sequence[Document]) -> None:
        if (missing := max(rows) + 1 - len(self._live)) > 0:
            self._lengths = np.pad(self._lengths, (0, missing))
            self._live = np.pad(self._live, (0, missing))
        for start, stop in pairwise(range(0, len(rows) + _BATCH_ROWS, _BATCH_ROWS)):
            self._push(self._invert(np.array(rows[start:stop], np.int32), documents[start:stop]))
        self._damping = None

    def remove(self, row: int) -> None:
        self._live[row] = False
        self._damping = None

    def purge(self) -> None:
        """Drop the postings of removed rows."""
        segments, self._segments = self._segments, []
        while segments:
            self._push(_Segment.merged([segments.pop(0)], self._live))

    def _query_terms(self, query: str) -> NDArray[np.uint64]:
        """The query's distinct terms. Stop words count only when there is nothing else."""
        # In the query's order, not the hashes': sums of floats then round alike in every process.
        terms = np.frombuffer(self._terms(query) or self._stop_terms(query), "<u8")
        return np.array(list(dict.fromkeys(terms.tolist())), np.uint64)

    def has_content(self, query: str) -> bool:
        """Whether the query holds a word that is not a stop word."""
        return bool(self._terms(query))

    def scores(self, query: str) -> NDArray[np.float32]:
        """A score for each row, zero where nothing matches."""
        scores = np.zeros(len(self._live), np.float32)
        total = np.count_nonzero(self._live)
        if not total:
            return scores
        if self._damping is None:
            average = max(self._lengths[self._live].mean(), 1)
            damping = _K1 * _DESCRIPTION_WEIGHT * (1 - _B + _B * self._lengths / average)
            self._damping = np.where(self._live, damping, np.inf).astype(np.float32)
        terms = self._query_terms(query)
        for spans in zip(*(segment.spans(terms) for segment in self._segments), strict=True):
            found = list(zip(self._segments, spans, strict=True))
            rows = np.concatenate([segment.rows[span] for segment, span in found], dtype=np.intp)
            counts = np.concatenate([segment.counts[span] for segment, span in found], dtype=np.float32)
            gains = counts / (counts + self._damping.take(rows))
            matches = np.count_nonzero(gains > 0)
            gains *= math.log(1 + (total - matches + 0.5) / (matches + 0.5))
            np.add.at(scores, rows, gains)
        return scores

    def _fields(self, document: Document) -> tuple[bytes, ...]:
        texts = document.name, document.description, document.keywords, " ".join(document.examples)
        return self._stop_terms(document.name), *map(self._terms, texts), self._terms(document.body)

    def _invert(self, rows: NDArray[np.int32], documents: Sequence[Document]) -> _Segment:
        fields = [field for document in documents for field in self._fields(document)]
        sizes = np.array([len(field) // TERM_BYTES for field in fields])
        self._lengths[rows] = sizes.reshape(len(rows), -1) @ _WEIGHTS
        self._live[rows] = True

        # Each occurrence becomes one integer: term, place in the batch, weight.
        origins = np.arange(len(rows), dtype=np.uint16)[:, None] << _WEIGHT_BITS | _WEIGHTS
        occurrences = np.frombuffer(b"".join(fields), "<u8") | origins.ravel().repeat(sizes)
        del fields
        occurrences.sort()
        starts = _run_starts(occurrences >> _WEIGHT_BITS)
        counts = np.add.reduceat(occurrences % (1 << _WEIGHT_BITS), starts)
        postings = occurrences[starts]
        places = postings.astype(np.uint16) >> _WEIGHT_BITS
        terms = (postings >> SPARE_BITS << SPARE_BITS).astype(np.uint64, copy=False)
        return _Segment.of(terms, rows[places], np.minimum(counts, _MAX_COUNT).astype(np.uint16))

    def _push(self, segment: _Segment) -> None:
        while self._segments:
            size, last_size = len(segment.rows), len(self._segments[-1].rows)
            if last_size > 2 * size or size + last_size > _MAX_MERGE:
                break
            segment = _Segment.merged([self._segments.pop(), segment], self._live)
        if len(segment.rows):
            self._segments.append(segment)
