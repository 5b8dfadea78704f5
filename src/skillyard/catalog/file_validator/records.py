"""Check tables, and their rows against a JSON Schema."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from skillyard import SkillValidationError
from skillyard.toolkit.tables.formats import SPREADSHEETS

from .containers import package_faults
from .faults import Fault, Subject, Unreadable, fault
from .schemas import JsonSchema

if TYPE_CHECKING:
    from skillyard.toolkit.tables.table import Table

_ROW = re.compile(r"\bRow (\d+)")
_NUMBER = re.compile(r"[-+]?\d{1,300}(\.\d*)?([eE][-+]?\d+)?", re.ASCII)


def _delimited(subject: Subject) -> Iterator[Fault]:
    from skillyard.toolkit.tables.reader import read_table

    try:
        table = read_table(subject.path, subject.read_options, typed=False)
    except SkillValidationError as error:
        row = _ROW.search(error.message)
        yield from list(_ragged_rows(subject, error.message)) or [
            fault(error.message, row=row and int(row[1]))
        ]
        return
    if not (encoding := table.metadata.get("encoding", "utf")).startswith("utf"):
        subject.notes.append(f"The text is read as {encoding}.")
    left_out = table.metadata.get("rows_left_out", [])
    subject.notes += [
        f"Rows that are not data ({entry['reason']}): {', '.join(map(str, entry['rows']))}."
        for entry in left_out
    ]
    aside = {row for entry in left_out for row in entry["rows"]}
    ragged = _ragged_rows(subject, " ".join(table.metadata.get("notes", [])))
    yield from [found for found in ragged if found["row"] not in aside] or _rows(subject)


def _ragged_rows(subject: Subject, remark: str) -> Iterator[Fault]:
    """The table reader tells of the first row that is too long or too short. This finds them all."""
    from skillyard.toolkit.decoding import decode
    from skillyard.toolkit.tables.dialects import remembered, sniff

    if not (stated := re.search(r"(?:the header has|Rows with fewer than) (\d+)", remark)):
        return
    text, _ = decode(subject.path.read_bytes(), subject.path.name, subject.read_options.get("encoding"))
    text = re.sub("\r\n?", "\n", text)
    dialect, seen = sniff(text[: 1 << 15], subject.read_options.get("delimiter")), list[str]()
    rows = dialect.rows(remembered(re.split("(?<=\n)", text), seen))
    width, in_table, line = int(stated[1]), False, 1
    for number, row in enumerate(rows, 1):
        if len(row) >= width and not "".join(row[width:]).strip():
            in_table = True
        elif in_table and "".join(row).strip():
            yield fault(f"The header has {width} fields, and this row has {len(row)}.", row=number, line=line)
        line = len(seen) + 1


def _workbook(subject: Subject) -> Iterator[Fault]:
    from skillyard.toolkit.tables.sheets import read_sheets

    if faults := package_faults(subject):
        yield from faults
        return
    try:
        for _ in read_sheets(subject.path):
            pass
    except SkillValidationError as error:
        yield fault(error.message)
    else:
        yield from _rows(subject)


def _parquet(subject: Subject) -> Iterator[Fault]:
    import polars as pl

    from skillyard.toolkit.tables.reader import read_table
    from skillyard.toolkit.tables.writer import batches

    try:
        for _ in batches(read_table(subject.path).frame):
            pass
    except SkillValidationError as error:
        yield fault(error.message)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        yield fault(f"The table's data is damaged: {error}.")
    else:
        yield from _rows(subject)


def _sqlite(subject: Subject) -> Iterator[Fault]:
    from skillyard.toolkit.tables.databases import connect

    try:
        with connect(subject.path) as database:
            findings = [text for (text,) in database.execute("PRAGMA integrity_check") if text != "ok"]
    except SkillValidationError as error:
        raise Unreadable(error.message) from None
    except sqlite3.Error as error:
        findings = [f"The database is damaged: {error}."]
    yield from map(fault, findings) if findings else _rows(subject)


def _rows(subject: Subject) -> Iterator[Fault]:
    """A schema describes one row, or else the list of all rows."""
    if not isinstance(schema := subject.schema, JsonSchema):
        return
    whole = schema.source.get("type") == "array"
    table, records = _records(
        subject, _types(schema.source, schema.source.get("items") if whole else schema.source)
    )
    if len(sheets := table.metadata.get("sheets", [])) > 1:
        subject.notes.append(
            f"Of {sheets}, the schema checked only {table.metadata['sheet']!r}. See read_options.sheet."
        )
    if whole:
        for found in schema.faults(list(records)):
            yield found | ({"record": int(found["pointer"].split("/")[1]) + 1} if found["pointer"] else {})
        return
    for index, record in enumerate(records):
        for found in schema.faults(record):
            yield found | {"pointer": f"/{index}{found['pointer']}", "record": index + 1}


def _types(root: dict[str, Any], row: Any) -> dict[str, set[str]]:
    """The types that the schema names for each column."""

    def branches(schema: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
        if not isinstance(schema, dict) or depth > 4:
            return
        yield schema
        inner = [each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, [])]
        if schema.get("$ref", "").startswith("#/"):
            with suppress(LookupError, TypeError):
                target = root
                for step in schema["$ref"].split("/")[1:]:
                    target = target[step]
                inner.append(target)
        for each in inner:
            yield from branches(each, depth + 1)

    types: dict[str, set[str]] = {}
    for part in branches(row):
        for name, column in part.get("properties", {}).items():
            for branch in branches(column):
                named = branch.get("type", [])
                types.setdefault(name, set()).update([named] if isinstance(named, str) else named)
    return types


def _records(subject: Subject, types: dict[str, set[str]]) -> tuple["Table", Iterator[dict[str, Any]]]:
    from skillyard.toolkit.tables.reader import read_table
    from skillyard.toolkit.tables.writer import batches, to_records

    table = read_table(subject.path, subject.read_options)
    # Cells have no types of their own: 12345 is text where the schema wants a postcode.
    has_types = subject.format in ("parquet", "sqlite")
    loose = {} if has_types else {name: types[name] for name in table.types if name in types}
    if texts := [
        name
        for name, wanted in loose.items()
        if wanted - {"null"} == {"string"} and table.types[name] in ("integer", "number", "boolean")
    ]:
        kept = [*texts, *subject.read_options.get("text_columns", [])]
        table = read_table(subject.path, subject.read_options | {"text_columns": kept})
    return table, (
        {
            name: _as_wanted(value, loose.get(name, set()))
            for name, value in record.items()
            if value is not None or "null" in types.get(name, ())
        }
        for batch in batches(table.frame)
        for record in to_records(batch)
    )


def _as_wanted(value: Any, types: set[str]) -> Any:
    """One stray word keeps a whole column as text, and only that word is at fault."""
    if isinstance(value, str) and "string" not in types:
        if types & {"integer", "number"} and (number := _NUMBER.fullmatch(value.strip())):
            return float(value) if any(number.groups()) else int(value)
        if "boolean" in types:
            return {"true": True, "false": False}.get(value.lower(), value)
    return value


PARSERS: dict[str, Callable[[Subject], Iterator[Fault]]] = {
    "csv": _delimited,
    **dict.fromkeys(SPREADSHEETS, _workbook),
    "parquet": _parquet,
    "sqlite": _sqlite,
}
