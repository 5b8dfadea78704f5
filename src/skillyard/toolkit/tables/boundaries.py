"""Where a table starts below a preamble, and where another starts below it.

Rows are lists of trimmed cells here. A table starts at a row of names, below which the records are alike. A
record can pass for names too, so something else must also change at that row, such as the number of cells.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile
from typing import TypeAlias

from skillyard import SkillValidationError

from .columns import kind_of
from .survey import MISSING

Rows: TypeAlias = list[list[str]]

# A setting has a name, a value and perhaps a unit.
SETTING_CELLS = 3
RECORDS_COMPARED = 20
# Fewer rows of text than this may be a header with its units and the like.
_LONG_PREAMBLE = 3
_SURE_RECORDS = 5


def filled(row: Sequence[object]) -> int:
    return sum(map(bool, row))


def is_value(cell: str) -> bool:
    return bool(cell) and kind_of(cell) != "text"


def typed_columns(rows: Rows) -> dict[int, str]:
    """Give the columns that mostly hold numbers, dates and the like, with their kind."""
    kinds: dict[int, Counter[str]] = {}
    for row in rows[:8]:
        for place, cell in enumerate(row):
            if cell not in MISSING:
                kinds.setdefault(place, Counter())[kind_of(cell)] += 1
    return {place: kind for place, seen in kinds.items() if (kind := seen.most_common(1)[0][0]) != "text"}


@dataclass
class _Preamble:
    """The rows above a possible header, with what `below_preamble` must know of them at each row."""

    rows: Rows = field(default_factory=list)
    most_filled: int = 0
    longest: int = 0
    starts_with_words: bool = True
    has_colons: bool = True
    """Whether all rows but a title are like `Operator:, Ann`."""

    def add(self, row: list[str]) -> None:
        is_title = not self.rows and filled(row) == 1
        self.rows.append(row)
        self.most_filled, self.longest = max(self.most_filled, filled(row)), max(self.longest, len(row))
        self.starts_with_words = self.starts_with_words and not is_value(row[0])
        self.has_colons = self.has_colons and (is_title or _has_colon(row))

    def ends_at(self, rows: Rows, index: int) -> bool:
        row, count = rows[index], len(self.rows)
        colons_end = self.has_colons and self.most_filled > 1 and not _has_colon(row)
        words_end = self.starts_with_words and is_value("".join(rows[index + 1][:1]))
        is_marked = colons_end or not any(rows[index - 1])
        is_fuller = filled(row) > self.most_filled
        changes = is_marked or words_end or is_fuller or len(row) != len(rows[index - 1])
        if not (count and changes) or filled(row) < 2 or any(map(is_value, row)):
            return False
        records = _records_below(rows, index)
        if not records or any(any(record[len(row) :]) for record in records):
            return False
        # Nor is this the upper or the lower row of a header that has two.
        is_upper = filled(records[0]) > filled(row) and not any(map(is_value, records[0]))
        if is_upper or (not row[0] and filled(self.rows[-1]) > 1 and len(self.rows[-1]) == len(row) > 2):
            return False
        is_wider = (
            is_fuller and sum(filled(each) > self.most_filled for each in records) * 4 >= len(records) * 3
        )
        if not (named := named_values(row, records)):
            return (is_wider and is_marked) or (
                count > 1 and (colons_end or (is_wider and len(row) > self.longest))
            )
        is_long = count >= _LONG_PREAMBLE
        has_values = any(map(is_value, chain(*self.rows)))
        # One or two rows of text may as well be the header, and this row its units.
        if not (is_long or is_marked or has_values):
            return False
        is_ragged = is_long and sum(len(each) == len(row) for each in self.rows) * 2 < count
        kinds_change = words_end and 0 in named and (has_values or len(named) == filled(row))
        are_settings = self.most_filled <= SETTING_CELLS and (is_marked or kinds_change)
        return is_wider or is_ragged or are_settings


def below_preamble(rows: Rows) -> int:
    """Give the index of the header that follows a preamble of prose or settings, or 0 if there is none."""
    preamble, found, most_cells = _Preamble(), 0, 0
    for index, row in enumerate(rows[:-1]):
        if not any(row):
            continue
        if preamble.ends_at(rows, index):
            if not preamble.has_colons and _are_a_table(preamble.rows, filled(row) > preamble.most_filled):
                break
            records = _records_below(rows, index)
            if (cells := sum(map(filled, records))) > most_cells:
                found, most_cells = index, cells
            # A few settings in a row can look like a table, but more settings follow them with no gap.
            if len(records) >= _SURE_RECORDS or not any(chain(*rows[index + 1 + len(records) :][:1])):
                break
        preamble.add(row)
    return found


def refuse_settings(rows: Rows, top: int) -> None:
    """Refuse two columns that may be one list of names and values, or settings right above a table."""
    rows = [row[:2] if not any(row[2:]) else [] for row in rows]
    index = max(
        (index for index, row in enumerate(rows) if filled(row) == 2 and not is_value(row[1])), default=0
    )
    above, records = rows[top:index], [row for row in rows[index + 1 :] if any(row)]
    if (
        not above
        or len(records) < 3
        or any(filled(row) != 2 or is_value(row[0]) for row in [*above, rows[index]])
    ):
        return
    if 1 not in named_values(rows[index], records) or _are_a_table(above):
        return
    kinds = [kind_of(row[1]) for row in above if row[1] not in MISSING]
    words = {row[1] for row in above if not is_value(row[1])} - MISSING
    # A table with a stray word among its numbers has a header, and no values of another kind.
    if is_value(above[0][1]) or len(words) > 3 or set(kinds) - {"text", typed_columns(records)[1]}:
        raise SkillValidationError(
            f"Row {index + 1}, {', '.join(rows[index])[:60]!r}, may be a header below settings. Set "
            f"read_options.header_row to {index + 1} if it is, or else to "
            f"{0 if is_value(above[0][1]) else top + 1}."
        )


def second_header(rows: Rows, labels: list[str]) -> int | None:
    """Give the index of another table's header among the rows after a gap. Titles may come before it."""
    index = next((index for index, row in enumerate(rows) if filled(row) > 1), None)
    if index is None:
        return None
    names = rows[index]
    named = [
        place for place in named_values(names, _records_below(rows, index)) if not is_value(names[place])
    ]
    # A year may be among the names, if they far outnumber it.
    if sum(map(is_value, names)) * 3 > len(named):
        return None
    return index if any(names[place] != labels[place] for place in named) else None


def named_values(names: list[str], records: Rows) -> list[int]:
    """Give the columns that have a name, and only values of one kind below it."""
    return [
        place
        for place, kind in typed_columns(records).items()
        if place < len(names)
        and names[place] not in MISSING
        and _share_of(kind, place, records) >= (1 if len(records) < 10 else 0.9)
    ]


def _share_of(kind: str, place: int, rows: Rows) -> float:
    cells = [row[place] for row in rows if place < len(row) and row[place] not in MISSING]
    return sum(kind_of(cell) == kind for cell in cells) / len(cells)


def _records_below(rows: Rows, index: int) -> Rows:
    return list(takewhile(lambda row: filled(row) > 1, rows[index + 1 : index + 1 + RECORDS_COMPARED]))


def _has_colon(row: list[str]) -> bool:
    """Tell whether the row is like `Operator:, Ann`. In a header, every name would have the colon."""
    ends = [cell.endswith((":", "\N{FULLWIDTH COLON}")) for cell in row if cell]
    return ends[:1] == [True] and not any(ends[1:2])


def _are_a_table(rows: Rows, above_wider: bool = False) -> bool:
    """Tell whether the rows are alike in their width and their kinds of cells, which settings are not.

    Above a wider table, it takes a header over values too.
    """
    is_even = Counter(map(len, rows)).most_common(1)[0][1] >= 0.8 * len(rows)
    rows = [row for row in rows if filled(row) > 1]
    if len(rows) < 3:
        return False
    if typed := typed_columns(rows[1:]):
        is_long = len(rows) > RECORDS_COMPARED and not above_wider
        is_table = is_long or 0 in typed or not any(map(is_value, rows[0]))
        return is_table and any(_share_of(kind, place, rows[1:]) >= 0.8 for place, kind in typed.items())
    has_values = sum(any(map(is_value, row)) for row in rows) * 5 > len(rows)
    return len(rows) > 2 * _LONG_PREAMBLE and is_even and not (has_values or above_wider)
