"""What the packs that analyse and chart tables share. This module is light; those below it are not."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from skillyard import FunctionSkill, skill, skill_param
from skillyard.toolkit.tables import takes_read_options

_Function = TypeVar("_Function", bound=Callable[..., Any])

Result = dict[str, Any]
Data = list[Any] | dict[str, Any] | None
ReadOptions = dict[str, Any] | None

FORMATS = ["csv", "tsv", "json", "jsonl", "xml", "xlsx", "xls", "ods", "parquet", "sqlite"]
_DATA = (
    'The data itself: numbers [3, 5], rows [{"x": 1, "y": 3}], or columns {"x": [1, 2], "y": [3, 5]}. '
    "null is a missing value. Give either this or file_path."
)
_FILE = "A table: CSV, spreadsheet, JSON, XML, Parquet or SQLite. Give either this or data."


def analysis_skill(
    tags: list[str], schema: Result, examples: list[str], **options: Any
) -> Callable[[Callable[..., Any]], FunctionSkill[..., Any]]:
    """`@skill`, with what all analyses have in common."""
    return skill(
        tags=["data", "statistics", *tags],
        capabilities=["data_analysis", "analysis"],
        output_schema=schema,
        examples=examples,
        read_only=True,
        **{"supported_formats": FORMATS, **options},
    )


def takes_table(function: _Function) -> _Function:
    """Describe a skill's `data`, `file_path` and `read_options`. It goes below `@skill`."""
    function = skill_param("data", description=_DATA)(takes_read_options(function))
    return skill_param("file_path", description=_FILE)(function)


def fields(**kinds: str | Result) -> Result:
    """An object's schema. `number?` may be null, and a schema stands for an array of such items."""

    def schema(kind: str | Result) -> Result:
        if isinstance(kind, dict):
            return {"type": "array", "items": kind}
        return {"type": [kind[:-1], "null"] if kind.endswith("?") else kind}

    return {"type": "object", "properties": {name: schema(kind) for name, kind in kinds.items()}}


def output(**kinds: str | Result) -> Result:
    return fields(analysis="string", **kinds, notes={"type": "string"}) | {"required": ["analysis", "notes"]}


def listed(names: Iterable[str], most: int = 20) -> str:
    names = list(names)
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown + f" and {len(names) - most:,} more" * (len(names) > most)
