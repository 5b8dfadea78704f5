"""From a file, or from the many shapes of `data`, to one table."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skillyard import SkillValidationError
from skillyard.catalog.shared.analysis import listed
from skillyard.toolkit.tables.reader import read_table
from skillyard.toolkit.tables.records import by_column, read_columns
from skillyard.toolkit.tables.table import Options, Report, Table, unique_names

from .chart import DISTRIBUTIONS, Request

Columns = dict[str, list[Any]]

_SETTINGS = {"title": "title", "bins": "bins"} | {
    axis + ending: f"{axis}_label" for axis in "xy" for ending in ("_label", "label", "Label", "_axis_label")
}
_LABELS = ("labels", "categories", "x", "index")
_VALUES = ("data", "values", "y")
_SEVERAL = '{"labels": ["Q1", "Q2"], "series": {"North": [3, 5], "South": [4, 6]}}'
_EXAMPLES = {
    "scatter": '{"x": [1, 2, 3], "y": [4, 6, 5]}',
    "histogram": '{"values": [4, 6, 5, 9]}',
    "boxplot": '{"before": [4, 6, 5], "after": [7, 9, 8]}',
    "pie": '{"labels": ["A", "B"], "values": [3, 5]}',
}


@dataclass
class Source:
    table: Table
    written: Columns = field(default_factory=dict)
    """The columns of `data` before they got types."""
    notes: list[str] = field(default_factory=list)


def wrong_shape(problem: str, kind: str) -> SkillValidationError:
    return SkillValidationError(f"{problem} Write data like this: {_EXAMPLES.get(kind, _SEVERAL)}")


def load(data: Any, file_path: Path | None, options: dict[str, Any] | None, request: Request) -> Source:
    if (data is None) == (file_path is None):
        raise wrong_shape("Give exactly one of data and file_path.", request.kind)
    if file_path:
        return Source(read_table(file_path, options))
    reader = _Reader(request)
    columns = reader.read(data)
    columns = _named(list(columns), list(columns.values()))
    lengths = {name: len(values) for name, values in columns.items()}
    if not (rows := max(lengths.values(), default=0)):
        raise wrong_shape("data is empty.", request.kind)
    if lengths[short := min(lengths, key=lengths.__getitem__)] < rows:
        raise wrong_shape(
            f"{short!r} has {lengths[short]} values where another list has {rows}. Put null for a gap.",
            request.kind,
        )
    table = read_columns(columns, Options.of(options), Report(), typed=True, all_text=True)
    return Source(table, columns, reader.notes)


def _all(values: Any, kind: Any) -> bool:
    return all(isinstance(value, kind) for value in values)


def _first(data: dict[str, Any], keys: tuple[str, ...], kind: Any = list) -> str | None:
    return next((key for key in keys if isinstance(data.get(key), kind)), None)


def _named(names: list[Any], columns: list[list[Any]]) -> Columns:
    return dict(zip(unique_names(list(map(str, names))), columns, strict=True))


@dataclass
class _Reader:
    """Turns `data`, in any of its shapes, into columns. It fills in the request where a shape implies it."""

    request: Request
    notes: list[str] = field(default_factory=list)

    def read(self, data: dict[str, Any] | list[Any]) -> Columns:
        return self._list(data) if isinstance(data, list) else self._object(self._take_settings(data))

    def _wrong(self, problem: str) -> SkillValidationError:
        return wrong_shape(problem, self.request.kind)

    def _ignore(self, data: dict[str, Any], *used: str | None) -> None:
        if unused := [key for key in data if key not in used]:
            self.notes.append(f"Keys of data that were not used: {listed(unused)}.")

    def _take_settings(self, data: dict[str, Any]) -> dict[str, Any]:
        """A title beside the data is common. Among names with numbers, only `bins` could be one of them."""
        rest = dict(data)
        for key, setting in _SETTINGS.items():
            is_count = type(data.get(key)) is int and any(isinstance(each, list) for each in data.values())
            if is_count if key == "bins" else isinstance(data.get(key), str):
                value = rest.pop(key)
                setattr(self.request, setting, getattr(self.request, setting) or value)
        return rest

    def _list(self, items: list[Any], name: str = "values") -> Columns:
        if _all(items, dict):
            if items and all(_first(item, _VALUES) for item in items):
                return self._series(items, None)
            return by_column(items)
        if _all(items, list):
            if len(items) > 1 and _all(items[0], str):
                return self._rows(items[0], items[1:])
            if self.request.kind in DISTRIBUTIONS:
                return self._samples(_named([f"Series {n}" for n in range(1, len(items) + 1)], items))
            if len(items[0]) != 2:
                raise self._wrong("The lists could be rows or series.")
            return self._rows(["x", "y"], items)
        if any(isinstance(item, dict | list) for item in items):
            raise self._wrong("A list mixes single values, lists or objects.")
        return {name: items}

    def _rows(self, header: list[Any], rows: list[Any]) -> Columns:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, list) or len(row) != len(header):
                raise self._wrong(f"Row {number} is not a list of {len(header)} values.")
        return _named(header, [[row[place] for row in rows] for place in range(len(header))])

    def _object(self, data: dict[str, Any]) -> Columns:
        labels, values = _first(data, _LABELS), _first(data, _VALUES)
        header = _first(data, ("columns", "headers"))
        if header and (rows := _first(data, ("rows", "data"))):
            self._ignore(data, header, rows)
            is_records = _all(data[rows], dict)
            return by_column(data[rows]) if is_records else self._rows(data[header], data[rows])
        several = _first(
            data, ("series", "datasets", *_VALUES) if labels else ("series", "datasets"), dict | list
        )
        if several and (isinstance(data[several], dict) or (data[several] and _all(data[several], dict))):
            self._ignore(data, labels, several)
            return self._series(data[several], data[labels] if labels else None)
        if labels and values and data[values] and _all(data[values], list):
            if self.request.kind not in DISTRIBUTIONS or len(data[labels]) != len(data[values]):
                raise self._wrong(f"The lists in {values!r} could be one for each label, or series.")
            self._ignore(data, labels, values)
            return self._samples(_named(data[labels], data[values]))
        if not any(isinstance(value, dict | list) for value in data.values()):
            if self.request.kind == "scatter" and data.keys() == {"x", "y"}:
                return by_column([data])
            return {"labels": list(data), "values": list(data.values())}
        if len(data) == 1:
            ((name, inner),) = data.items()
            return self._list(inner, name) if isinstance(inner, list) else self.read(inner)
        if _all(data.values(), list):
            if all(points and _all(points, dict | list) for points in data.values()):
                return self._series(data, None)
            is_ragged = len(set(map(len, data.values()))) > 1
            if is_ragged and self.request.kind in DISTRIBUTIONS and not (labels or self.request.group):
                return self._samples(data)
            return data
        if _all(data.values(), dict):
            if all(_first(each, _VALUES) for each in data.values()):
                return self._series(data, None)
            raise self._wrong("In an object of objects, the outer keys could be the labels or the series.")
        odd = [key for key, value in data.items() if not isinstance(value, list)]
        raise self._wrong(f"data has lists beside other values: {listed(odd)}.")

    def _series(self, given: dict[str, Any] | list[Any], labels: list[Any] | None) -> Columns:
        """Several series, which share the labels or else each bring their own x."""
        if isinstance(given, dict):
            names, members = list(given), list(given.values())
        else:
            names = [each.get("name", each.get("label", f"Series {n}")) for n, each in enumerate(given, 1)]
            members = given
        parts = dict(zip(unique_names(list(map(str, names))), map(self._member, members), strict=True))
        if all(part.keys() == {"values"} for part in parts.values()):
            columns = {name: part["values"] for name, part in parts.items()}
            if labels is None:
                return (
                    self._samples(columns) if self.request.kind in DISTRIBUTIONS else self._counted(columns)
                )
            labelled = _named(["labels", *columns], [labels, *columns.values()])
            if self.request.kind not in DISTRIBUTIONS:
                self.request.x = self.request.x or "labels"
            return labelled
        stacked: Columns = {"series": [], "x": [], "y": []}
        for name, part in parts.items():
            if labels is not None or part.keys() != {"x", "y"} or len(part["x"]) != len(part["y"]):
                raise self._wrong(f"Series {name!r} needs one value for each label, or as many x as y.")
            stacked["series"] += [name] * len(part["x"])
            stacked["x"] += part["x"]
            stacked["y"] += part["y"]
        self.request.group = self.request.group or "series"
        return stacked

    def _member(self, member: Any) -> Columns:
        if isinstance(member, list):
            return self._list(member) if member else {"values": []}
        if not isinstance(member, dict) or not (values := _first(member, _VALUES)):
            raise self._wrong("Each series needs a list of values.")
        labels = _first(member, _LABELS)
        self._ignore(member, "name", "label", labels, values)
        return {"x": member[labels], "y": member[values]} if labels else self._member(member[values])

    def _counted(self, columns: Columns) -> Columns:
        self.request.y = self.request.y or list(columns)
        return columns

    def _samples(self, samples: Columns) -> Columns:
        """Lists of any lengths become one column of names and one of values."""
        if self.request.y:
            raise self._wrong("y chooses among columns, but data holds separate lists. Leave y out.")
        self.request.group = "series"
        if empty := [name for name, values in samples.items() if not values]:
            self.notes.append(f"These lists are empty, and are not drawn: {listed(empty)}.")
        return {
            "series": [name for name, values in samples.items() for _ in values],
            "values": [value for values in samples.values() for value in values],
        }
