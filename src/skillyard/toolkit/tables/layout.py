"""Find the table among a file's rows: below its titles, and above its totals and notes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import polars as pl

from skillyard import SkillValidationError

from . import numbers
from .columns import kind_of
from .dialects import COMMENT
from .sums import TOTAL
from .survey import MISSING
from .table import ROW, Options, Report, cell_text, col, gather, unique_names
from .totals import without_totals

HEAD_ROWS = 120
_TAIL_ROWS = 30
_LONG_PREAMBLE = 4
_NOTE = re.compile(
    r"(?i)[*#©`]|(sources?|notes?)\s*(\(s\))?([:.\d]|- |$)|(generated|exported|printed|end of)\b"
    r"|\(?\d+ (rows?|records?)\b"
)
_COUNT = re.compile(rf"{TOTAL.pattern}(\W*$|[\w ]*[:=]|\s+\d)")
# As Markdown, psql and sqlcmd draw it below the header.
_RULE = re.compile(r"[-+=:]*(---|===|:--|--:)[-+=:]*")
_BRACKETED = re.compile(r"[(\[].*[)\]]")


@dataclass(frozen=True)
class Header:
    names: list[str]
    labels: list[str]
    rows_above_data: int

    def without(self, names: Collection[str]) -> "Header":
        kept = {name: label for name, label in zip(self.names, self.labels, strict=True) if name not in names}
        return Header(list(kept), list(kept.values()), self.rows_above_data)


def find_header(head: Sequence[Sequence[str | None]], options: Options, report: Report) -> Header:
    """Find the header among the first rows, and report the rows around it that are no data."""
    rows = [[(cell or "").strip() for cell in row] for row in head]
    if not any(map(any, rows)):
        raise SkillValidationError("The table is empty: it has no header and no rows.")
    if options.header_row is None:
        # Comments tell nothing of the table's shape, unless they are all that there is.
        bare = [[] if _filled(row) == 1 and re.match(COMMENT, row[0]) else row for row in rows]
        top, named = _guess_header(bare if any(_filled(row) > 1 for row in bare) else rows)
    elif options.header_row > len(rows):
        raise SkillValidationError(f"read_options.header_row is past the last row, {len(rows)}.")
    else:
        top, named = max(options.header_row - 1, 0), options.header_row > 0
    if named and not any(rows[top]):
        raise SkillValidationError(f"read_options.header_row names row {top + 1}, which is empty.")
    labels = rows[top] if named else [""] * max(map(len, rows[top:]))
    if named and top and options.header_row is None and len(set(labels)) < len(labels):
        labels = _under_groups(rows[top - 1], labels)
    above = [number for number, row in enumerate(rows[:top], 1) if any(row)]
    report.leave_out("above the header", above, (cell for row in rows[:top] for cell in row))
    start = top + named
    if not named and options.header_row is None:
        report.note("The first row is read as data. If it is the header, set read_options.header_row.")
    elif _is_rule(rows[start : start + 1]):
        report.leave_out("rule", [start + 1])
        start += 1
    elif options.header_row is None and _completes(rows[start:], labels):
        labels = _under_groups(labels, rows[start])
        start += 1
    elif options.header_row is None and _are_units(rows[start : start + 20]):
        report.leave_out("units", [start + 1], rows[start])
        start += 1
    labels = [unicodedata.normalize("NFC", " ".join(label.replace("\0", "").split())) for label in labels]
    names = unique_names(labels)
    if renamed := [name for name, label in zip(names, labels, strict=True) if label and name != label]:
        report.note(f"Columns that repeat a name are numbered: {', '.join(renamed[:10])}.")
    return Header(names, labels, start)


def _is_rule(rows: list[list[str]]) -> bool:
    cells = list(filter(None, chain(*rows)))
    return any(map(_RULE.fullmatch, cells)) and not "".join(cells).strip("-+=:")


def _filled(row: Sequence[object]) -> int:
    return sum(map(bool, row))


def _guess_header(rows: list[list[str]]) -> tuple[int, bool]:
    """Give the index of the table's first row, and whether it holds names."""
    counts = [_filled(row) for row in rows]
    if top := _below_preamble(rows, counts):
        return top, True
    usual = sorted(filter(None, counts))
    width = usual[len(usual) * 3 // 4]
    full = [index for index, count in enumerate(counts) if count * 2 > width]
    # Export details such as `Account, 123` can be as wide as a narrow table, but a gap follows them.
    gap = next((index for index in range(full[0], len(rows) - 2) if not counts[index]), 0)
    below = next((index for index in full if index > gap), 0)
    details = gap and below and max(counts[:gap]) <= 2 and not _is_table(rows[full[0] : gap])
    if details and (_is_table(rows[below:]) or (counts[below] > 2 and _names(rows, below))):
        return below, True
    top = full[0]
    # An index column has no name.
    if top and counts[top] == 2 and [bool(cell) for cell in rows[top - 1]] == [False, True]:
        return top - 1, True
    # A title or a row of groups can be nearly as full as the header, but has another shape.
    if _is_table(rows[top + 1 :]) and MISSING.isdisjoint(second := rows[top + 1]):
        sparser = counts[top] < len(second) and not any(map(_is_value, rows[top]))
        longer = len(rows[top]) > len(second) == len(rows[top + 2])
        if (sparser or longer) and not _are_units(rows[top + 1 :]):
            return top + 1, True
    if _names(rows, top):
        return top, True
    # The first full row is data, so only what is plainly a title can be left out.
    for index, row in enumerate(rows[:top]):
        is_title = counts[index] == 1 and row[0] and (not counts[index + 1] or _NOTE.match(row[0]))
        if counts[index] and not is_title and (counts[index] > 1 or index == top - 1 or _is_value(row[0])):
            return index, _names(rows, index)
    return top, False


def _below_preamble(rows: list[list[str]], counts: list[int]) -> int:
    """Give the index of a row of names that is wider than the many lines above it, or 0 if there is none."""
    for index, (count, above) in enumerate(zip(counts[1:], accumulate(counts, max), strict=False), 1):
        if count <= above or _filled(counts[:index]) < _LONG_PREAMBLE or any(map(_is_value, rows[index])):
            continue
        below = list(filter(None, counts[index + 1 : index + 21]))
        is_wider = sum(each > above for each in below) * 4 >= len(below) * 3
        is_typed = any(map(_is_value, chain(*rows[index + 1 : index + 2])))
        if is_wider and is_typed and not _is_table([row for row in rows[:index] if _filled(row) == above]):
            return index
    return 0


def _is_value(cell: str) -> bool:
    return bool(cell) and kind_of(cell) != "text"


def _is_table(rows: list[list[str]]) -> bool:
    """Tell whether the rows are names above a column of values."""
    if len(rows) < 3 or any(map(_is_value, rows[0])):
        return False
    return any(
        all(_is_value("".join(row[place : place + 1])) for row in rows[1:3])
        for place in _typed_columns(rows[1:])
    )


def _typed_columns(rows: list[list[str]]) -> dict[int, str]:
    """Give the columns that mostly hold numbers, dates and the like, with their kind."""
    kinds: dict[int, Counter[str]] = {}
    for row in rows[:8]:
        for place, cell in enumerate(row):
            if cell not in MISSING:
                kinds.setdefault(place, Counter())[kind_of(cell)] += 1
    return {place: kind for place, seen in kinds.items() if (kind := seen.most_common(1)[0][0]) != "text"}


def _names(rows: list[list[str]], index: int) -> bool:
    """Tell whether a row holds names, and is not the first row of data."""
    row = rows[index]
    values = [cell for cell in row if _is_value(cell)]
    if not values:
        return True
    typed = _typed_columns(rows[index + 1 :])
    cells = [(place, cell) for place, cell in enumerate(row) if cell not in MISSING and place in typed]
    if sum(kind_of(cell) != typed[place] for place, cell in cells) * 4 > len(cells):
        return True
    # Years, or 1, 2, 3, can name columns, unless the next row counts in the same way.
    return _counts_up(row) and not any(map(_counts_up, rows[index + 1 : index + 2]))


def _counts_up(row: list[str]) -> bool:
    values = [cell for cell in row if _is_value(cell)]
    if not values or not all(cell.isdecimal() for cell in values):
        return False
    steps = list(map(int, values))
    years = all(1800 <= step <= 2100 for step in steps) and len(set(steps)) == len(steps)
    return years or (
        len(steps) > 2 and steps == list(range(steps[0], steps[0] + len(steps))) and not _is_value(row[0])
    )


def _completes(rows: list[list[str]], labels: list[str]) -> bool:
    """Tell whether the first of the rows names exactly the columns that the header groups."""
    if not _is_table(rows) or len(rows[0]) != len(labels) or rows[0][0] or not labels[0]:
        return False
    return any(cell not in MISSING and not label for label, cell in zip(labels, rows[0], strict=True))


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
    if len(rows) < 2 or not any(_is_unit(cell) for cell in rows[0]) or any(map(_is_value, rows[0])):
        return False
    typed = _typed_columns(rows[1:])
    labels = [cell for place, cell in enumerate(rows[0]) if place not in typed and cell not in MISSING]
    return bool(typed) and all(_is_unit(cell) or cell.lower() in ("unit", "units") for cell in labels)


def trim(
    cells: pl.LazyFrame, header: Header, options: Options, report: Report, blank: Sequence[int] = ()
) -> tuple[pl.LazyFrame, int]:
    """Leave out empty rows, repeated headers, the footer and unnamed empty columns. Count what remains.

    `blank` numbers the empty rows that `cells` lacks already.
    """
    first = col(header.names[0])
    # The first cell rules out nearly every row, and costs far less than all of them.
    suspect = first.is_null()
    if cells.collect_schema()[header.names[0]] == pl.String:
        suspect |= (first < "!") | (first == header.labels[0])
    # With many columns, even planning the closer look takes long.
    odd = pl.DataFrame(schema={ROW: pl.get_index_type(), "empty": pl.Boolean})
    if gather(cells, any=suspect.any())["any"]:
        texts = list(map(cell_text, header.names))
        suspects = cells.filter(suspect).select(
            ROW,
            empty=pl.all_horizontal(text == "" for text in texts),
            header=pl.all_horizontal(text == label for text, label in zip(texts, header.labels, strict=True)),
        )
        odd = suspects.filter(pl.col("empty") | (pl.col("header") & (len(texts) > 1))).collect(
            engine="streaming"
        )
    if odd.height:
        cells = cells.filter(~pl.col(ROW).is_in(odd[ROW].implode()))
    report.leave_out("empty", sorted([*blank, *odd[ROW].filter(odd["empty"])]))
    report.leave_out("repeated header", odd[ROW].filter(~odd["empty"]))
    unnamed = [place for place, label in enumerate(header.labels) if not label]
    facts = gather(
        cells,
        rows=pl.len(),
        **{str(place): (cell_text(header.names[place]) != "").any() for place in unnamed},
    )
    cells = cells.drop(header.names[place] for place in unnamed if not facts[str(place)])
    tail = cells.tail(max(_TAIL_ROWS, options.footer_rows or 0)).collect(engine="streaming")
    tail = tail.with_columns(pl.exclude(ROW).cast(pl.String))
    footer = tail.tail(_count_notes(tail) if options.footer_rows is None else options.footer_rows)
    if footer.height:
        report.leave_out("footer", footer[ROW], (cell for row in footer.drop(ROW).rows() for cell in row))
        cells = cells.filter(pl.col(ROW) < footer[ROW][0])
    count = facts["rows"] - footer.height
    if options.total_rows is not None or (options.footer_rows != 0 and count > 1):
        cells, totals = without_totals(cells, tail.head(tail.height - footer.height), count, options, report)
        count -= totals
    return cells, count


def _count_notes(tail: pl.DataFrame) -> int:
    places = tail[ROW].to_list()
    rows = [[(cell or "").strip() for cell in row] for row in tail.drop(ROW).rows()]
    end = len(rows)
    while end and _filled(rows[end - 1]) == 1 and rows[end - 1][0] and not _is_value(rows[end - 1][0]):
        end -= 1
    if end == 0:
        end = len(rows)
    # A lone first cell may be a record whose other values are missing.
    among_values = end < len(rows) and tail.width > 2 and 0 in _typed_columns(rows[:end])
    while end < len(rows):
        text, apart = rows[end][0], places[end] > places[end - 1] + 1
        words = len(text.split())
        marked = _NOTE.match(text) and text[0] != rows[end - 1][0][:1]
        if marked or _COUNT.match(text) or (among_values and words > 1) or (apart and words > 2):
            break
        end += 1
    return len(rows) - end
