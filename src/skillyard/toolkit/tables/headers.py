"""Find a table's header among a file's first rows, and name its columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

from skillyard import SkillValidationError

from . import numbers
from .boundaries import (
    RECORDS_COMPARED,
    SETTING_CELLS,
    below_preamble,
    filled,
    is_value,
    named_values,
    refuse_settings,
    typed_columns,
)
from .columns import kind_of
from .dialects import COMMENT, MOST_PREAMBLE_ROWS
from .survey import MISSING
from .table import Options, Report, unique_names

_HEAD_ROWS = 120
NOTE = re.compile(
    r"(?i)[*#©`]|(sources?|notes?)\s*(\(s\))?([:.\d]|- |$)|(generated|exported|printed|end of)\b"
    r"|\(?\d+ (rows?|records?)\b"
)
# As Markdown, psql and sqlcmd draw it below the header.
_RULE = re.compile(r"[-+=:]*(---|===|:--|--:)[-+=:]*")
_ADDRESS = re.compile(r"https?://|[\w.+-]+@[\w-]+\.\w")
_BRACKETED = re.compile(r"[(\[].*[)\]]")
_Row = TypeVar("_Row", bound=Sequence[str | None])


@dataclass(frozen=True)
class Header:
    names: list[str]
    labels: list[str]
    rows_above_data: int
    written: list[dict[str, str]]
    """The one or two rows as the file has them, by column. Each page of a report may repeat them."""

    def without(self, names: Collection[str]) -> "Header":
        kept = {name: label for name, label in zip(self.names, self.labels, strict=True) if name not in names}
        return replace(self, names=list(kept), labels=list(kept.values()))


def head_of(rows: Iterable[_Row], options: Options) -> Iterator[_Row]:
    """Give the first rows, as many as `find_header` needs."""
    wanted, started = _HEAD_ROWS + (options.header_row or 0), False
    for number, row in enumerate(rows):
        yield row
        # Empty rows above the table do not count, however many they are. Nor do those of a long preamble.
        started = started or any(cell and cell.strip() for cell in row)
        may_be_preamble = number < MOST_PREAMBLE_ROWS and not any(row[SETTING_CELLS:])
        if not (wanted := wanted - (started and not may_be_preamble)):
            return


def find_header(head: Sequence[Sequence[str | None]], options: Options, report: Report) -> Header:
    """Find the header among the first rows, and report the rows around it that are no data."""
    rows = [[(cell or "").strip() for cell in row] for row in head]
    if not any(map(any, rows)):
        raise SkillValidationError("The table is empty: it has no header and no rows.")
    if options.header_row is None:
        # Comments tell nothing of the table's shape, unless they are all that there is.
        bare = [[] if filled(row) == 1 and re.match(COMMENT, row[0]) else row for row in rows]
        top, named = _guess_header(bare if any(filled(row) > 1 for row in bare) else rows)
        refuse_settings(rows, top)
    elif options.header_row > len(rows):
        raise SkillValidationError(f"read_options.header_row is past the last row, {len(rows)}.")
    else:
        top, named = max(options.header_row - 1, 0), options.header_row > 0
    if named and not any(rows[top]):
        raise SkillValidationError(f"read_options.header_row names row {top + 1}, which is empty.")
    labels = rows[top] if named else [""] * _width(rows[top:])
    written = [labels] if named else []
    if named and top and options.header_row is None and len(set(labels)) < len(labels):
        labels = _under_groups(rows[top - 1], labels)
    above = [number for number, row in enumerate(rows[:top], 1) if any(row)]
    report.leave_out("above the header", above, (cell for row in rows[:top] for cell in row))
    start = top + named
    second = start + (not any(chain(*rows[start : start + 1])))
    if not named and options.header_row is None:
        report.note("The first row is read as data. If it is the header, set read_options.header_row.")
    elif _is_rule(rows[start : start + 1]):
        report.leave_out("rule", [start + 1])
        start += 1
    elif options.header_row is None and _completes(rows[second:], labels):
        labels = _under_groups(labels, rows[second])
        written, start = [*written, rows[second]], second + 1
    elif options.header_row is None and _are_units(rows[start : start + 20]):
        report.leave_out("units", [start + 1], rows[start])
        start += 1
    labels = [unicodedata.normalize("NFC", " ".join(label.replace("\0", "").split())) for label in labels]
    names = unique_names(labels)
    if renamed := [name for name, label in zip(names, labels, strict=True) if label and name != label]:
        report.note(f"Columns that repeat a name are numbered: {', '.join(renamed[:10])}.")
    return Header(names, labels, start, [dict(zip(names, row, strict=True)) for row in written])


def _width(rows: list[list[str]]) -> int:
    """Without a header, the longest row counts, unless it is so rare that it must be a fault."""
    widths = Counter(len(row) for row in rows if any(row))
    usual, count = max(widths.items(), key=lambda pair: pair[1], default=(0, 0))
    return usual if usual > 1 and count >= 0.97 * widths.total() else max(map(len, rows))


def _is_rule(rows: list[list[str]]) -> bool:
    cells = list(filter(None, chain(*rows)))
    return any(map(_RULE.fullmatch, cells)) and not "".join(cells).strip("-+=:")


def _guess_header(rows: list[list[str]]) -> tuple[int, bool]:
    """Give the index of the table's first row, and whether it holds names."""
    counts = [filled(row) for row in rows]
    if top := below_preamble(rows):
        return top, True
    usual = sorted(filter(None, counts))
    width = usual[len(usual) * 3 // 4]
    full = [index for index, count in enumerate(counts) if count * 2 > width]
    top = full[0]
    # An index column has no name.
    if top and counts[top] == 2 and [bool(cell) for cell in rows[top - 1]] == [False, True]:
        return top - 1, True
    # A title or a row of groups can be nearly as full as the header, but has another shape.
    if _is_table(rows[top + 1 :]) and MISSING.isdisjoint(second := rows[top + 1]):
        sparser = counts[top] < len(second) and not any(map(is_value, rows[top]))
        longer = len(rows[top]) > len(second) == len(rows[top + 2])
        if (sparser or longer) and not _are_units(rows[top + 1 :]):
            return top + 1, True
    if _names(rows, top):
        return top, True
    # The first full row is data, so only what is plainly a title can be left out.
    for index, row in enumerate(rows[:top]):
        is_title = counts[index] == 1 and row[0] and (not counts[index + 1] or NOTE.match(row[0]))
        if counts[index] and not is_title and (counts[index] > 1 or index == top - 1 or is_value(row[0])):
            return index, _names(rows, index)
    return top, False


def _is_table(rows: list[list[str]]) -> bool:
    """Tell whether the rows are names above a column of values."""
    if len(rows) < 3 or any(map(is_value, rows[0])):
        return False
    return any(
        all(is_value("".join(row[place : place + 1])) for row in rows[1:3])
        for place in typed_columns(rows[1:])
    )


def _names(rows: list[list[str]], index: int) -> bool:
    """Tell whether a row holds names, and is not the first row of data."""
    row = rows[index]
    values = [cell for cell in row if is_value(cell)]
    typed = typed_columns(rows[index + 1 :])
    if not values:
        is_above_values = any(cell not in MISSING and place in typed for place, cell in enumerate(row))
        return is_above_values or not _is_record(row, rows[index + 1 : index + 1 + RECORDS_COMPARED])
    cells = [(place, cell) for place, cell in enumerate(row) if cell not in MISSING and place in typed]
    if sum(kind_of(cell) != typed[place] for place, cell in cells) * 4 > len(cells):
        return True
    # Years, or 1, 2, 3, can name columns, unless the next row counts in the same way.
    return _counts_up(row) and not any(map(_counts_up, rows[index + 1 : index + 2]))


def _is_record(row: list[str], below: list[list[str]]) -> bool:
    """Tell whether a row of text has an address or a code like those below it, or a cell that they repeat."""
    below = [each for each in below if any(each) and each != row]
    for place, cell in enumerate(row):
        cells = [text for each in below if (text := "".join(each[place : place + 1]))]
        if not (cells and any(map(str.isalnum, cell))):
            continue
        is_address = _ADDRESS.match(cell) and all(map(_ADDRESS.match, cells))
        shapes = {re.sub("[0-9]", "0", text) for text in (cell, *cells)}
        is_code = len(cells) > 2 and len(shapes) == 1 and "000" in shapes.pop()
        if is_address or is_code or cells.count(cell) * 2 > max(len(below), 3):
            return True
    return False


def _counts_up(row: list[str]) -> bool:
    values = [cell for cell in row if is_value(cell)]
    if not values or not all(cell.isdecimal() for cell in values):
        return False
    steps = list(map(int, values))
    years = all(1800 <= step <= 2100 for step in steps) and len(set(steps)) == len(steps)
    return years or (
        len(steps) > 2 and steps == list(range(steps[0], steps[0] + len(steps))) and not is_value(row[0])
    )


def _completes(rows: list[list[str]], labels: list[str]) -> bool:
    """Tell whether the first of the rows names the columns that the header only groups."""
    if len(rows) < 3 or len(names := rows[0]) != len(labels) or any(map(is_value, names)):
        return False
    named = named_values(names, rows[1:RECORDS_COMPARED])
    # A group's name stands above its first column, or above each of them.
    groups = [labels[place] for place in named]
    if all(groups) and len(set(groups)) < len({(labels[place], names[place]) for place in named}) == len(
        named
    ):
        return True
    if names[0] or not labels[0] or not (named or _is_table(rows)):
        return False
    return any(cell not in MISSING and not label for label, cell in zip(labels, names, strict=True))


def _under_groups(groups: list[str], labels: list[str]) -> list[str]:
    """Tell repeated or absent names apart by the group that stands above them."""
    if not any(groups[1:]):
        return labels
    uses, group, joined = Counter(labels), "", []
    for place, label in enumerate(labels):
        own = groups[place] if place < len(groups) else ""
        group = own or group
        joined.append(own if not label else f"{group} {label}".strip() if uses[label] > 1 else label)
    return joined


def _is_unit(cell: str) -> bool:
    return bool(_BRACKETED.fullmatch(cell)) or numbers.is_unit(cell)


def _are_units(rows: list[list[str]]) -> bool:
    if len(rows) < 2 or not any(_is_unit(cell) for cell in rows[0]) or any(map(is_value, rows[0])):
        return False
    typed = typed_columns(rows[1:])
    labels = [cell for place, cell in enumerate(rows[0]) if place not in typed and cell not in MISSING]
    return bool(typed) and all(_is_unit(cell) or cell.lower() in ("unit", "units") for cell in labels)
