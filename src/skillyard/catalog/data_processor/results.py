"""Hand over a result: some rows in the answer, and all of them in a file."""

import io
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from skillyard import Context, SkillValidationError
from skillyard.toolkit.tables.table import col, type_name
from skillyard.toolkit.tables.writer import output_format, to_records, write_table


def check_destination(path: Path | None) -> None:
    if path:
        output_format(path)


def deliver(frame: pl.LazyFrame, limit: int, path: Path | None, context: Context) -> dict[str, Any]:
    if path:
        # One run serves the file and the answer, so that they agree where the order of rows is open.
        whole = _narrowed(pl.scan_parquet(packed(frame)))
        written = context.metadata["written"] = write_table(whole, path)
        head, count = whole.head(limit).collect(), written["rows"]
        truncated = count > limit
    else:
        head = frame.head(limit + 1).collect(engine="streaming")
        head, count, truncated = head.head(limit), min(head.height, limit), head.height > limit
    columns = [{"name": name, "type": type_name(dtype)} for name, dtype in head.schema.items()]
    return {"columns": columns, "rows": to_records(head), "row_count": count, "truncated": truncated}


def _narrowed(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Undo the widening for sums, as few programs read 128-bit integers."""
    wide = [name for name, dtype in frame.collect_schema().items() if dtype == pl.Int128]
    large = frame.select((col(name).abs() >= 2**63).any() for name in wide).collect(engine="streaming")
    return frame.with_columns(
        col(name).cast(pl.Decimal(38, 0) if large[name][0] else pl.Int64) for name in wide
    )


def packed(frame: pl.LazyFrame) -> bytes:
    frame.sink_parquet(buffer := io.BytesIO(), compression_level=1, engine="streaming")
    return buffer.getvalue()


def pack(frame: pl.LazyFrame) -> str:
    return b64encode(packed(frame)).decode()


def unpack(text: str) -> pl.LazyFrame:
    return pl.scan_parquet(b64decode(text))


@contextmanager
def explained(doubts: Mapping[str, str]) -> Iterator[None]:
    """Turn the engine's complaint into one that a caller can act on, without its query plan."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        message = re.split(r"\n+(?:Resolved plan|In the SQL|This error occurred)", str(error))[0]
        causes = [doubt for name, doubt in doubts.items() if f'"{name}"' in str(error)]
        raise SkillValidationError(" ".join([*message[:1500].split(), *causes[:3]])) from None
