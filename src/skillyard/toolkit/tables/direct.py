"""Let polars parse a large file's plain numbers as it splits them, which halves the work.

Polars is more lenient than the reader, so this holds only where the outcome is sure to be the same. It never
parses dates, since it would take a later 11/12/2024 for the eleventh of December.
"""

import codecs
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from . import dates, numbers
from .columns import EITHER_MARK, FLOAT, INTEGER, in_range, may_be_codes
from .table import col

Types: TypeAlias = dict[str, type[pl.DataType]]

_BLOCK_BYTES = 1 << 18


def direct_types(delimiter: str, names: list[str], rows: Sequence[list[str]]) -> Types:
    """Give the columns whose first rows polars can parse, or none if any number needs a closer look."""
    types: Types = {}
    for name, cells in zip(names, zip(*filter(None, rows), strict=False), strict=False):
        if not (sample := list(filter(None, cells))):
            continue
        if dates.DATE_NAME.search(name):
            continue
        if all(map(INTEGER.fullmatch, sample)):
            types[name] = pl.Int64
        elif all(map(FLOAT.fullmatch, sample)) and "." in "".join(sample):
            if (delimiter != "," and all(map(EITHER_MARK.fullmatch, sample))) or may_be_codes(name, sample):
                return {}
            types[name] = pl.Float64
        elif any(map(numbers.looks_like_number, sample)):
            return {}
    return types


def agree(types: Types) -> pl.Expr:
    """Tell whether the parsed columns hold nothing that the reader would have kept as text."""
    return pl.all_horizontal(pl.lit(True), *(in_range(col(name)) for name in types))


def is_in_range(column: pl.Series) -> bool:
    """As `agree`, for a column in memory, where a query for each would cost more than the work."""
    low, high, total = (float(value or 0) for value in (column.min(), column.max(), column.sum()))  # type: ignore[arg-type]
    return low > -(10**15) and high < 10**15 and not math.isnan(total)


@dataclass
class Findings:
    """What a file's bytes show, before anything splits it."""

    may_hold_identifiers: bool = False
    has_proper_quotes: bool = True
    """Whether quotes stand only around fields or doubled. Polars drops others without a word."""
    has_escaped_quotes: bool = False


def inspect_bytes(path: Path, delimiter: str) -> Findings:
    found, quotes = Findings(), 0
    beside_quotes = np.zeros(256, bool)
    beside_quotes[list(b'\r\n"' + delimiter.encode()[:1])] = True
    escaped = re.compile(rb'(?m)(^|%b) *"[^"]*\\"' % re.escape(delimiter.encode()))
    with path.open("rb") as file:
        while start := file.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8):
            block = b"".join((b"\n", start, file.readline(), b"\n"))
            codes = np.frombuffer(block, np.uint8)
            found.may_hold_identifiers = (
                found.may_hold_identifiers or b"+" in block or _has_padding(codes, delimiter)
            )
            if b'"' in block:
                places = np.flatnonzero(codes == ord('"'))
                opening, closing = places[quotes % 2 :: 2], places[1 - quotes % 2 :: 2]
                is_proper = (
                    beside_quotes[codes[opening - 1]].all() and beside_quotes[codes[closing + 1]].all()
                )
                found.has_proper_quotes &= bool(is_proper)
                found.has_escaped_quotes |= b"\\" in block and bool(escaped.search(block))
                quotes += len(places)
    found.has_proper_quotes &= quotes % 2 == 0
    return found


def count_lines(path: Path, delimiter: str, skipped_lines: int = 0) -> tuple[int, int]:
    """Count the lines and the delimiters below the first lines, within quotes or not."""
    lines = delimiters = 0
    is_ended = True
    with path.open("rb") as file:
        for _ in range(skipped_lines):
            file.readline()
        while block := file.read(_BLOCK_BYTES):
            codes, is_ended = np.frombuffer(block, np.uint8), block.endswith(b"\n")
            lines += int(np.count_nonzero(codes == ord("\n")))
            delimiters += int(np.count_nonzero(codes == ord(delimiter)))
    return lines + (not is_ended), delimiters


def _has_padding(codes: NDArray[np.uint8], delimiter: str) -> bool:
    """Look for a zero and a digit at the start of a field or word."""
    # As unsigned bytes, only the digits lie less than ten above the nought.
    digits = codes - ord("0")
    starts = digits[1:-2] == 0
    starts &= digits[2:-1] < 10
    starts &= (
        (codes[:-3] <= ord(",")) | (codes[:-3] == ord(delimiter))
        if delimiter > ","
        else codes[:-3] <= ord(",")
    )
    # An hour such as 07:30 is no number to polars either.
    return bool(starts.any() and (starts & (codes[3:] != ord(":"))).any())
