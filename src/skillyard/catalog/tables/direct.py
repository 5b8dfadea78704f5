"""Let polars parse a large file's plain numbers and dates as it splits them, which halves the work.

Polars is more lenient than the reader, so this holds only where the outcome is sure to be the same.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from . import numbers
from .columns import DATE_NAME, EITHER_MARK, FLOAT, INTEGER, in_range
from .table import col

_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_BLOCK_BYTES = 1 << 18


def direct_types(
    path: Path, delimiter: str, names: list[str], rows: Sequence[list[str]]
) -> dict[str, type[pl.DataType]]:
    """Give the columns whose first rows polars can parse, or none if any number needs a closer look."""
    types: dict[str, type[pl.DataType]] = {}
    for name, cells in zip(names, zip(*filter(None, rows), strict=False), strict=False):
        if not (sample := list(filter(None, cells))):
            continue
        if all(map(INTEGER.fullmatch, sample)) and not DATE_NAME.search(name):
            types[name] = pl.Int64
        elif all(map(_DAY.fullmatch, sample)):
            types[name] = pl.Date
        elif all(map(FLOAT.fullmatch, sample)) and "." in "".join(sample):
            if delimiter != "," and all(map(EITHER_MARK.fullmatch, sample)):
                return {}
            types[name] = pl.Float64
        elif any(map(numbers.looks_like_number, sample)):
            return {}
    return types if types and not _may_hold_identifiers(path, delimiter) else {}


def agree(types: dict[str, type[pl.DataType]]) -> pl.Expr:
    """Tell whether the parsed columns hold nothing that the reader would have kept as text."""
    checks = (
        col(name).min().dt.year() >= 1000 if dtype is pl.Date else in_range(col(name))
        for name, dtype in types.items()
    )
    return pl.all_horizontal(pl.lit(True), *checks)


def _may_hold_identifiers(path: Path, delimiter: str) -> bool:
    """Look for a plus sign, or a zero and a digit at the start of a field or word."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline():
            codes = np.frombuffer(b"\n%b\n" % block, np.uint8)
            before, first, second, third = codes[:-3], codes[1:-2], codes[2:-1], codes[3:]
            starts = before <= ord(",")
            if delimiter > ",":
                starts |= before == ord(delimiter)
            padded = starts & (first == ord("0")) & (second - ord("0") < 10)
            # An hour such as 07:30 is no number to polars either.
            if b"+" in block or (third[padded] != ord(":")).any():
                return True
    return False
