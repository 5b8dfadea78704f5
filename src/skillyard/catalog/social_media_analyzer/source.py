"""From a call's file or data to posts."""

import re
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from skillyard import SkillLimitError, SkillValidationError
from skillyard.toolkit.decoding import decoding_errors, encoding_of
from skillyard.toolkit.tables.formats import detect_format
from skillyard.toolkit.tables.reader import read_table, table_names
from skillyard.toolkit.tables.records import by_column, read_columns
from skillyard.toolkit.tables.table import Options, Report

from .exports import read_export
from .feeds import items, read_feed
from .posts import SCHEMA, Posts
from .roles import COUNTS, Columns

_DOCUMENTS = msgspec.json.Decoder(msgspec.Raw)


def load(
    path: Path | None, data: Any, columns: Columns, read_options: dict[str, Any], metadata: dict[str, Any]
) -> Posts:
    if (path is None) == (data is None):
        raise SkillValidationError("Give exactly one of file_path and posts.")
    read_options = {key: value for key, value in read_options.items() if value is not None}
    options = Options(**read_options)
    try:
        found = _items_of(path, options) if path else list(items(msgspec.Raw(msgspec.json.encode(data))))
        posts = read_feed(found or [])
    except RecursionError:
        raise SkillLimitError("The JSON nests too deeply to hold posts. Give a list of them.") from None
    if found == []:
        raise SkillValidationError("There are no posts: the list is empty.")
    if posts:
        posts.frame = posts.frame.with_columns(_without(columns))
    else:
        if path:
            sheet = next((name for name in table_names(path) if "post" in name.lower()), None)
            table = read_table(path, {"sheet": sheet} | read_options, typed=False)
        else:
            rows = by_column(map(msgspec.json.decode, found or []))
            table = read_columns(rows, options, Report(), typed=False)
        metadata.update(table.metadata)
        posts = read_export(table, columns, options)
    posts.count_once()
    if posts.frame.is_empty():
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in (+posts.left_out).items())
        raise SkillValidationError(f"No posts of one's own remain to analyse. Left out: {reasons}.")
    return posts


def _items_of(path: Path, options: Options) -> list[msgspec.Raw] | None:
    if detect_format(path) not in ("json", "jsonl"):
        return None
    encoding = encoding_of(path, options.encoding)
    try:
        with decoding_errors(path.name, encoding):
            # As a str, a file with one emoji would take four times its size.
            content = path.read_bytes() if encoding == "utf-8" else path.read_text(encoding)
            return [item for document in _DOCUMENTS.decode_lines(content) for item in items(document)]
    except msgspec.DecodeError as error:
        # The table reader takes more, such as NaN, but would count a feed's reposts as posts.
        if not re.search(rb'"(acct|did|actor)"', path.read_bytes().replace(b"\0", b"")):
            return None
        raise SkillValidationError(f"{path.name} is not valid JSON: {error}. Save it again.") from None


def _without(columns: Columns) -> list[pl.Expr]:
    if any(name or role not in COUNTS for role, name in columns.items()):
        raise SkillValidationError(
            'For Mastodon and Bluesky, columns can only leave a count out, as in {"saves": null}.'
        )
    return [pl.lit(None, SCHEMA[role]).alias(role) for role in columns]
