"""Settles which columns are x, y and the group, where a call leaves that open."""

from skillyard import SkillValidationError
from skillyard.catalog.shared.analysis import listed
from skillyard.toolkit.tables.table import NUMERIC, Table, col

from .chart import DISTRIBUTIONS, MAX_CATEGORIES, MAX_SERIES, Request
from .source import wrong_shape

_TEMPORAL = ("date", "datetime")
_X_NAMES = ("x", "labels", "label", "categories", "category", "index")
_COUNTER_NAMES = ("date", "year", "quarter", "month", "week", "day", "hour", "step", "epoch")


def settle(table: Table, request: Request) -> None:
    """Fill in the request with the exact names."""
    if request.kind == "histogram" and request.x:
        if request.y:
            raise SkillValidationError(
                "A histogram counts one kind of value. Give x or y, and split by group."
            )
        request.y, request.x = [request.x], None
    if request.kind == "boxplot" and request.x:
        if request.group not in (None, request.x):
            raise SkillValidationError("A boxplot has a box for each value of one column. Give x or group.")
        request.x, request.group = None, request.x
    request.x = request.x and table.column(request.x)
    request.group = request.group and table.column(request.group)
    is_count = request.aggregate == "count"
    request.y = list(dict.fromkeys(table.column(name, numeric=not is_count) for name in request.y or ()))
    free = {
        name: kind
        for name, kind in table.types.items()
        if name not in (request.x, request.group, *request.y) and kind != "nested"
    }
    if not request.x and request.kind not in DISTRIBUTIONS:
        request.x = _choose_x(table, request, free)
        free.pop(request.x or "", None)
    if request.y or is_count:
        return
    table.refuse_doubts(free, "number", "date")
    request.y = [name for name, kind in free.items() if kind in NUMERIC]
    if not request.y:
        counting = (
            "" if request.kind in (*DISTRIBUTIONS, "scatter") else ' To count rows, set aggregate="count".'
        )
        raise wrong_shape(f"There are no numbers to draw in {listed(table.types)}.{counting}", request.kind)
    if len(request.y) == 1 and not (request.group or request.aggregate or request.kind == "pie"):
        request.group = _choose_group(table, request, [n for n in free if free[n] in ("text", "boolean")])


def _choose_group(table: Table, request: Request, names: list[str]) -> str | None:
    """The one column that sorts the rows into a few series, and tells apart those with the same x."""
    most = min(MAX_CATEGORIES if request.kind == "boxplot" else MAX_SERIES, table.rows - 1)
    names = [name for name in names if 1 < table.distinct(name) <= most]
    if request.x and request.kind != "scatter" and names:
        repeats = table.distinct(request.x) < table.rows
        names = [name for name in names if repeats and table.distinct(request.x, name) == table.rows]
    return names[0] if len(names) == 1 else None


def _is_empty(table: Table, name: str) -> bool:
    return table.frame.select(col(name)).drop_nulls().head(1).collect().is_empty()


def _choose_x(table: Table, request: Request, free: dict[str, str]) -> str | None:
    """None stands for the row number."""
    if named := [name for name in free if name.lower() in _X_NAMES]:
        return named[0]
    numbers = [name for name, kind in free.items() if kind in NUMERIC]
    dates = [name for name, kind in free.items() if kind in _TEMPORAL]
    texts = [name for name in free if name not in numbers + dates and not _is_empty(table, name)]
    texts = [name for name in texts if name not in table.doubts] or texts
    counters = [name for name in numbers if name.lower() in _COUNTER_NAMES]
    wanted = 1 if request.y or request.aggregate == "count" else 2
    if request.kind == "scatter":
        if len(numbers) == wanted or len(dates) == 1:
            return (numbers if len(numbers) == wanted else dates)[0]
        table.refuse_doubts(free, "number", "date")
    else:
        counters = counters if len(numbers) >= wanted else []
        choices = dates or counters + texts if request.kind == "line" else dates + counters + texts
        if len(choices) == 1 or (len(choices) == 2 and len(numbers) - len(counters) == 1):
            if len(free) < wanted:
                table.refuse_doubts(free, "number", "date")
            return choices[0]
        if not choices and (len(numbers) < wanted or not _could_be_positions(table, numbers[0])):
            return None
    raise wrong_shape(f"Say which column is x, and which are y, among {listed(table.types)}.", request.kind)


def _could_be_positions(table: Table, name: str) -> bool:
    values = table.frame.select(col(name).drop_nulls().head(1000)).collect().to_series()
    return values.is_sorted()
