"""Write a table in any format."""

from pathlib import Path
from typing import Any

import polars as pl


def write_table(frame: pl.LazyFrame | pl.DataFrame, path: Path, format: str | None = None) -> dict[str, Any]:
    kind = format or path.suffix[1:].lower()
    data = frame.lazy().collect()
    getattr(data, "write_" + {"jsonl": "ndjson", "xlsx": "excel"}.get(kind, kind))(path)
    return {"rows": data.height, "format": kind}


def to_records(frame: pl.DataFrame) -> list[dict[str, Any]]:
    return frame.to_dicts()
