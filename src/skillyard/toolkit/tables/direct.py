"""Let polars parse a large file's plain numbers as it splits them, which halves the work.

Polars is more lenient than the reader, so this holds only where the outcome is sure to be the same. It never
parses dates, since it would take a later 11/12/2024 for the eleventh of December.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from . import dates, numbers
from .columns import EITHER_MARK, FLOAT, INTEGER, in_range, may_be_codes
from .table import col

_BLOCK_BYTES = 1 << 16


def direct_types(
    path: Path, delimiter: str, names: list[str], rows: Sequence[list[str]]
) -> dict[str, type[pl.DataType]]:
    """Give the columns whose first rows polars can parse, or none if any number needs a closer look."""
    types: dict[str, type[pl.DataType]] = {}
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
    return types if types and not _may_hold_identifiers(path, delimiter) else {}


def agree(types: dict[str, type[pl.DataType]]) -> pl.Expr:
    """Tell whether the parsed columns hold nothing that the reader would have kept as text."""
    return pl.all_horizontal(pl.lit(True), *(in_range(col(name)) for name in types))


def _may_hold_identifiers(path: Path, delimiter: str) -> bool:
    """Look for a plus sign, or a zero and a digit at the start of a field or word."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline():
            codes = np.frombuffer(b"\n%b\n" % block, np.uint8)
            before, first, second, third = codes[:-3], codes[1:-2], codes[2:-1], codes[3:]
            starts = before <= ord(",")
            if delimiter > ",":
                starts |= before == ord(delimiter)
            starts &= first == ord("0")
            starts &= second - ord("0") < 10
            # An hour such as 07:30 is no number to polars either.
            if b"+" in block or (starts & (third != ord(":"))).any():
                return True
    return False
