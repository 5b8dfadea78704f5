"""Find the records in JSON and XML."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from skillyard import SkillLimitError, SkillValidationError
from skillyard.toolkit.archives import parse_xml
from skillyard.toolkit.decoding import decode

from .grids import read_grid
from .records import by_column, read_columns
from .table import Options, Report, Table, pick

_SPACE = re.compile(r"\s*")
_NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"


def read_json(path: Path, options: Options, report: Report, typed: bool) -> Table:
    text, report.metadata["encoding"] = decode(path.read_bytes(), path.name, options.encoding)
    try:
        values = _json_values(text)
        first, second = next(values), next(values, values)
        if second is values:
            if rows := _rows_under_names(first):
                return read_grid(rows, replace(options, header_row=1), report)
            records = _json_records(first, options, report)
        else:
            report.metadata["format"] = "jsonl"
            records = (value for part in ([first, second], values) for value in part)
            if isinstance(first, list):
                records = list(records)
        if isinstance(records, list) and records and all(isinstance(row, list) for row in records):
            return read_grid(records, options, report)
        return read_columns(by_column(records), options, report, typed)
    except RecursionError:
        raise SkillLimitError(f"{path.name} nests too deeply to be a table. Flatten it.") from None
    except ValueError as error:
        raise SkillValidationError(f"{path.name} is not valid JSON: {error}.") from None


def _json_values(text: str) -> Iterator[Any]:
    decoder, place = json.JSONDecoder(object_pairs_hook=_object), 0
    while (space := _SPACE.match(text, place)) and space.end() < len(text):
        value, place = decoder.raw_decode(text, space.end())
        yield value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {key!r} twice")
    return record


def _rows_under_names(document: Any) -> list[list[Any]] | None:
    """Pandas and many APIs give `{"columns": [...], "data": [[...], ...]}`."""
    match document:
        case {"columns": [str(), *_] as names, "data": list(rows)} | {
            "columns": [str(), *_] as names,
            "rows": list(rows),
        }:
            if all(isinstance(row, list) and len(row) == len(names) for row in rows):
                index = document.get("index")
                if isinstance(index, list) and len(index) == len(rows) and index != list(range(len(rows))):
                    return [["index", *names], *([key, *row] for key, row in zip(index, rows, strict=True))]
                return [names, *rows]
    return None


def _json_records(document: Any, options: Options, report: Report) -> Any:
    if not isinstance(document, dict):
        return document
    members = list(document.values())
    lists = dict(_json_lists(document, ""))
    if lists:
        name = _choose(lists, options, report)
        if others := [key for key in document if key != name and not name.startswith(f"{key}.")]:
            report.note(f"The rows are those of {name!r}. Beside it stand: {', '.join(others[:20])}.")
        return lists[name]
    if members and all(isinstance(member, list) for member in members) and len(set(map(len, members))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*members, strict=True)]
    if members and all(isinstance(member, dict) and member.keys() == members[0].keys() for member in members):
        # Pandas writes a column as an object keyed by the rows' numbers or times. Years name columns.
        keys = list(members[0])
        if all(map(str.isdecimal, keys)) and any(len(key) != 4 for key in keys):
            counted = keys == list(map(str, range(len(keys))))
            return [
                ({} if counted else {"index": key}) | {name: column[key] for name, column in document.items()}
                for key in keys
            ]
    if len(members) > 1 and all(isinstance(member, dict) and "key" not in member for member in members):
        return [{"key": key, **member} for key, member in document.items()]
    return [document]


def _json_lists(document: dict[str, Any], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _json_lists(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict | list):
            yield prefix + key, value


def _choose(lists: dict[str, list[Any]], options: Options, report: Report) -> str:
    name = (
        pick(options.sheet, lists, "list") if options.sheet else max(lists, key=lambda key: len(lists[key]))
    )
    report.metadata["sheet"] = name
    if len(lists) > 1:
        report.metadata["sheets"] = list(lists)[:100]
    return name


def read_xml(path: Path, options: Options, report: Report, typed: bool) -> Table:
    root = parse_xml(path)
    lists: dict[str, list[Element]] = {}
    level = {"": [root]}
    # The shallowest elements that repeat are the rows, unless `sheet` names deeper ones.
    while level and (options.sheet or not lists):
        below: dict[str, list[Element]] = {}
        for place, parents in level.items():
            for child in (child for parent in parents for child in parent):
                below.setdefault(f"{place}.{_name(child)}".lstrip("."), []).append(child)
        for place, elements in below.items():
            has_fields = any(len(element) or element.attrib for element in elements)
            if (len(elements) > 1 and (has_fields or len(below) == 1)) or (options.sheet and has_fields):
                lists[place] = elements
        level = below
    if lists:
        rows = lists[name := _choose(lists, options, report)]
        if (
            beside := sum(1 for _ in root.iter())
            - sum(1 for row in rows for _ in row.iter())
            - name.count(".")
            - 1
        ):
            report.note(f"The rows are the elements at {name!r}. Other elements are left out: {beside:,}.")
    else:
        while len(root) == 1 and (len(root[0]) or root[0].attrib) and _local(root[0].tag) != "field":
            root = root[0]
        rows = [root] if len(root) or root.attrib else []
    records = (_fields(row, "") or {} if len(row) or row.attrib else _leaf(row) for row in rows)
    return read_columns(by_column(records), options, report, typed, all_text=True)


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _name(element: Element) -> str:
    """Databases, and our writer for names that XML forbids, use `<field name="...">`."""
    return element.get("name", "field") if element.tag == "field" else _local(element.tag)


def _leaf(element: Element) -> dict[str, Any]:
    return {_name(element): element.text} if (element.text or "").strip() else {}


def _fields(element: Element, name: str) -> dict[str, Any]:
    """Flatten an element to dotted names. Values that share a name become a list."""
    found: dict[str, list[Any]] = {}
    prefix = f"{name}." if name else ""
    for key, value in element.attrib.items():
        if key != _NIL and (element.tag, key) != ("field", "name"):
            found.setdefault(prefix + _local(key), []).append(value)
    mixed = len(element) and any(
        (text or "").strip() for text in [element.text, *(each.tail for each in element)]
    )
    if mixed or (not len(element) and (element.text or not found)):
        found[name or _name(element)] = ["".join(element.itertext()) or None]
    uses = Counter(map(_name, element))
    for child in element:
        key = prefix + _name(child)
        if not (len(child) or child.attrib):
            found.setdefault(key, []).append(child.text)
        elif uses[_name(child)] > 1:
            found.setdefault(key, []).append(_fields(child, ""))
        else:
            for inner, value in _fields(child, key).items():
                found.setdefault(inner, []).append(value)
    return {key: values[0] if len(values) == 1 else values for key, values in found.items()}
