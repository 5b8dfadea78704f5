"""Posts in the one form that every reader gives."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl
import regex

from .roles import COUNTS

SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("id", "url", "author", "text"), pl.String),
    "tags": pl.List(pl.String),
    "published": pl.Datetime("us", "UTC"),
    "timed": pl.Boolean,
    **dict.fromkeys(COUNTS, pl.Int64),
}
MAX_COUNT = 10**12

# Addresses are matched only to pass over their fragments. A script with no spaces may touch its tags.
_TAGS = regex.compile(
    r"(?i)(?:https?://|www\.|\.[a-z]{2,}/)\S*"
    r"|(?<![\p{Latin}\p{Cyrillic}\p{Greek}\d&])((?:#[\p{L}\p{N}_][\w\u00b7]*)+)"
)
_LETTER = re.compile(r"[^\W\d_]")


@dataclass
class Posts:
    """`frame` has the columns of `SCHEMA`. `published` has no zone where the export states none."""

    frame: pl.DataFrame
    source: str
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    unused_columns: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        absent = {name: pl.lit(None, kind) for name, kind in SCHEMA.items() if name not in self.frame}
        self.frame = self.frame.with_columns(**absent).select(*SCHEMA)

    def known(self, roles: Iterable[str]) -> list[str]:
        return [role for role in roles if self.frame[role].count()]

    def count_once(self) -> None:
        """Of several readings of one post, keep that with the highest counts, which is the latest."""
        name, published = pl.coalesce("id", "url"), pl.col("published")
        # Without a name, only a row that repeats a dated one in full is the same post.
        whole = pl.when(name.is_null()).then(pl.struct("text", *COUNTS))
        unknown = pl.when(name.is_null() & (published.is_null() | pl.col("text").is_null())).then("place")
        key = pl.struct("author", "published", name=name, whole=whole, unknown=unknown)
        ranked = self.frame.with_row_index("place").sort(pl.sum_horizontal(COUNTS), "place")
        kept = ranked.filter(key.is_last_distinct()).sort("place").drop("place")
        self.left_out["duplicates"] += self.frame.height - kept.height
        self.frame = kept


def tags_in(text: str) -> list[str]:
    runs = _TAGS.findall(text) if "#" in (text := unicodedata.normalize("NFKC", text)) else []
    return [tag for run in runs for tag in run.split("#") if _LETTER.search(tag)]


def html_as_text(markup: str) -> str:
    from skillyard.toolkit.documents.html import read_html

    return read_html(markup).text
