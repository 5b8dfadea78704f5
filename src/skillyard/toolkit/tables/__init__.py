"""The one reader and writer of tables: CSV, JSON, JSON Lines, XML, spreadsheets, Parquet and SQLite.

This module is light, so a pack's `skills.py` can import it. The modules below it load polars:

    from skillyard.toolkit.tables import takes_read_options

    @skill
    @takes_read_options
    def total(file_path: InputPath, context: Context, read_options: dict[str, Any] | None = None) -> float:
        from skillyard.toolkit.tables.reader import read_table

        table = read_table(file_path, read_options)
        context.metadata.update(table.metadata)
        return table.frame.select(table.column("amount", numeric=True)).sum().collect().item()

`formats.detect_format(path)` names the format by content: csv (any other text), json, jsonl, xml, xlsx, xlsb,
    xls, ods, parquet or sqlite. It gives None for other binary files. It does not load polars.
`reader.read_table(path, options)` gives a `table.Table`, with every row already checked:
    `frame`     a polars LazyFrame. A large file stays on disk, so select only the columns that you need and
                collect with `engine="streaming"`. Missing values are null, never NaN.
    `rows`      how many rows it has.
    `types`     by column: integer, number, boolean, date, datetime, time, text or nested.
    `column(name, numeric=False)` gives the exact name, or raises an error with the nearest one, or with the
                value that keeps the column from being numeric.
    `doubts`    by column: why it stayed text, as with a stray word among numbers or an unclear date order.
                Raise it before you compute on or sort by such a column, as `refuse_doubts` does.
    `metadata`  what the reader did: `format`, and where they apply `delimiter`, `encoding`, `sheet`,
                `sheets`, `rows_left_out` and `notes`.
`reader.read_table(path, options, typed=False)` leaves the cells of CSV and XML as the text that they are.
`reader.table_names(path)` lists a workbook's sheets or a database's tables, and is empty for other files.
`records.read_columns(columns, ...)` makes a `Table` of lists of values, as from `records.by_column(rows)`.
`sheets.read_sheets(path)` yields each `Sheet(name, rows, hidden)` of a workbook as its bare grid of Python
    values: "" where empty, and "#DIV/0!" and the like for error cells. It does not load polars.
`writer.write_table(frame, path, format=None)` writes csv, tsv, json, jsonl, xml, xlsx, parquet or sqlite, by
    default as the suffix says. It gives metadata: `rows`, `format`, and `notes` on what it had to change.
`table.col(name)` is `pl.col` for names that a user chose, which may look like patterns.
`writer.to_records(frame)` gives the rows of a DataFrame as objects that JSON can hold.

Bad or ambiguous input raises `SkillValidationError`, whose message names the key of `read_options` that
settles it. Input past a limit raises `SkillLimitError`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from skillyard import skill_param

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _option(kind: str, description: str, **keywords: Any) -> dict[str, Any]:
    return {"type": kind, "description": description, **keywords}


READ_OPTIONS: dict[str, Any] = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "sheet": _option("string", "The sheet, database table, or JSON or XML list to read."),
        "delimiter": _option("string", "The character between fields.", minLength=1, maxLength=1),
        "encoding": _option("string", "The text encoding, such as cp1252."),
        "header_row": _option("integer", "The header's row, counted from 1, or 0 for none.", minimum=0),
        "footer_rows": _option("integer", "How many rows at the end are not data.", minimum=0),
        "total_rows": _option(
            "array", "The rows that are totals, or [] for none.", items={"type": "integer", "minimum": 1}
        ),
        "decimal": _option("string", "The decimal mark.", enum=[".", ","]),
        "date_order": _option("string", "The order in dates like 01/02/03.", enum=["dmy", "mdy", "ymd"]),
        "latest_year": _option(
            "integer", "The last year that two digits can stand for.", minimum=1100, maximum=9999
        ),
        "missing_values": _option("array", "More texts that mean no value.", items={"type": "string"}),
        "text_columns": _option("array", "Columns to keep as written.", items={"type": "string"}),
    },
}


def takes_read_options(function: _Function) -> _Function:
    """Describe a skill's `read_options` parameter. It goes below `@skill`."""
    return skill_param(
        "read_options",
        description="How to read the table. Leave it out unless an error or the metadata calls for it.",
        anyOf=[READ_OPTIONS, {"type": "null"}],
    )(function)
