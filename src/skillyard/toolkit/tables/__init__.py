"""The one reader and writer of tables: CSV, JSON, JSON Lines, XML, spreadsheets, Parquet and SQLite.

Any pack may use the names in `__all__`, which docs/reference/toolkit.md describes. The modules below are
Skillyard's own, and may change. Importing this module is cheap: polars is loaded when a name first needs it.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from skillyard import skill_param

if TYPE_CHECKING:
    from .reader import read_table, table_names
    from .table import Table, col
    from .writer import to_records, write_table

__all__ = [
    "READ_OPTIONS",
    "Table",
    "col",
    "read_table",
    "table_names",
    "takes_read_options",
    "to_records",
    "write_table",
]

_MODULES = {"read_table": "reader", "table_names": "reader", "Table": "table", "col": "table"}
_MODULES |= {"to_records": "writer", "write_table": "writer"}
_Function = TypeVar("_Function", bound=Callable[..., Any])


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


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
