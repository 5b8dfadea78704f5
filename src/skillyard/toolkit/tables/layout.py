"""Leave out what stands between and below a table's records: gaps, repeated headers, totals and notes."""

import re
from collections.abc import Collection, Sequence

import polars as pl

from skillyard import SkillValidationError

from .boundaries import filled, is_value, second_header, typed_columns
from .headers import NOTE, Header
from .sums import TOTAL
from .table import ROW, Options, Report, cell_text, col, gather
from .totals import END_ROWS, without_totals

_MOST_GAPS, _ROWS_AFTER_GAP = 200, 10
_WORDS_OF_A_NAME = 8
_MOST_NOTES = 300
_COUNT = re.compile(rf"{TOTAL.pattern}(\W*$|[\w ]*[:=]|\s+\d)")


def trim(
    cells: pl.LazyFrame,
    header: Header,
    options: Options,
    report: Report,
    blank: Sequence[int] = (),
    one_table: bool = True,
) -> tuple[pl.LazyFrame, int]:
    """Leave out empty rows, repeated headers, the footer and unnamed empty columns. Count what remains.

    `blank` numbers the empty rows that `cells` lacks already. Without `one_table`, several pass as one.
    """
    first = col(header.names[0])
    # The first cell rules out nearly every row, and costs far less than all of them.
    suspect = first.is_null()
    if cells.collect_schema()[header.names[0]] == pl.String:
        suspect |= (first < "!") | (first == (header.written or [{}])[0].get(header.names[0], ""))
    # With many columns, even planning the closer look takes long.
    odd = pl.DataFrame(schema={ROW: pl.get_index_type(), "empty": pl.Boolean})
    if gather(cells, any=suspect.any())["any"]:
        texts = {name: cell_text(name) for name in header.names}
        repeats = (
            pl.all_horizontal(text == row[name] for name, text in texts.items()) for row in header.written
        )
        suspects = cells.filter(suspect).select(
            ROW,
            empty=pl.all_horizontal(text == "" for text in texts.values()),
            header=pl.any_horizontal(pl.lit(False), *repeats),
        )
        odd = suspects.filter(pl.col("empty") | (pl.col("header") & (len(texts) > 1))).collect(
            engine="streaming"
        )
    if odd.height:
        cells = cells.filter(~pl.col(ROW).is_in(odd[ROW].implode()))
    empty = sorted([*blank, *odd[ROW].filter(odd["empty"])])
    report.leave_out("empty", empty)
    report.leave_out("repeated header", odd[ROW].filter(~odd["empty"]))
    if options.footer_rows is None:
        sections = _Sections(cells, header, empty)
        if one_table:
            sections.refuse_second_table()
        if titles := sections.titles(set(odd[ROW].filter(~odd["empty"]))):
            report.leave_out("title", list(titles), titles.values())
            cells = cells.filter(~pl.col(ROW).is_in(list(titles)))
    unnamed = [place for place, label in enumerate(header.labels) if not label]
    facts = gather(
        cells,
        rows=pl.len(),
        **{str(place): (cell_text(header.names[place]) != "").any() for place in unnamed},
    )
    cells = cells.drop(header.names[place] for place in unnamed if not facts[str(place)])
    tail = cells.tail(max(END_ROWS, options.footer_rows or 0)).collect(engine="streaming")
    if (
        tail.height >= END_ROWS
        and tail.width > 2
        and filled([str(cell or "") for cell in tail.row(-1)[1:]]) == 1
    ):
        # Statistics may have more notes than a table's end has rows.
        tail = cells.tail(tail.height + _MOST_NOTES).collect(engine="streaming")
    tail = tail.with_columns(pl.exclude(ROW).cast(pl.String))
    footer = tail.tail(_count_notes(tail) if options.footer_rows is None else options.footer_rows)
    if footer.height:
        report.leave_out("footer", footer[ROW], (cell for row in footer.drop(ROW).rows() for cell in row))
        cells = cells.filter(pl.col(ROW) < footer[ROW][0])
    count = facts["rows"] - footer.height
    if options.total_rows is not None or (options.footer_rows != 0 and count > 1):
        last = tail.head(tail.height - footer.height).tail(END_ROWS)
        cells, totals = without_totals(cells, last, count, options, report)
        count -= totals
    return cells, count


class _Sections:
    """The first rows after each gap in a table. `trim` looks there for titles and for another table."""

    def __init__(self, cells: pl.LazyFrame, header: Header, empty: list[int]) -> None:
        self._cells, self._header = cells, header
        after_gaps = {number + 1 for number in empty if number > header.rows_above_data + 1} - set(empty)
        self._starts = sorted(after_gaps)[:_MOST_GAPS]
        self._rows: dict[int, list[str]] = {}
        if wanted := [start + step for start in self._starts for step in range(_ROWS_AFTER_GAP)]:
            near = cells.filter(pl.col(ROW).is_in(wanted))
            texts = near.select(ROW, *(cell_text(name).alias(name) for name in header.names))
            self._rows = {number: row for number, *row in texts.collect(engine="streaming").iter_rows()}

    def refuse_second_table(self) -> None:
        """Its rows would be counted with the first table's, and its values summed under wrong names."""
        for start in self._starts:
            rows = [self._rows.get(start + step, []) for step in range(_ROWS_AFTER_GAP)]
            if (index := second_header(rows, self._header.labels)) is None:
                continue
            counts = gather(
                self._cells, above=(pl.col(ROW) < start).sum(), below=(pl.col(ROW) >= start).sum()
            )
            if counts["above"]:
                raise SkillValidationError(
                    f"Row {start + index}, {', '.join(filter(None, rows[index]))[:60]!r}, seems to start "
                    f"another table. In read_options, set footer_rows to {counts['below']} for the table "
                    f"above it, header_row to {start + index} for this one, or footer_rows to 0 to read "
                    "them as one."
                )

    def titles(self, repeated_headers: Collection[int]) -> dict[int, str]:
        """Give the lone cells of text that stand between a gap and a repeated header, by their rows."""
        found: dict[int, str] = {}
        for start in self._starts if repeated_headers else ():
            lone: dict[int, str] = {}
            for number in range(start, start + _ROWS_AFTER_GAP):
                text = "".join(row := self._rows.get(number, []))
                if number in repeated_headers:
                    found |= lone
                if number in repeated_headers or filled(row) > 1 or is_value(text):
                    break
                lone |= {number: text} if text else {}
        return found


def _count_notes(tail: pl.DataFrame) -> int:
    places = tail[ROW].to_list()
    rows = [[(cell or "").strip() for cell in row] for row in tail.drop(ROW).rows()]
    end = len(rows)
    while end and filled(rows[end - 1]) == 1 and rows[end - 1][0] and not is_value(rows[end - 1][0]):
        end -= 1
    if end == 0:
        end = len(rows)
    # A lone first cell may be a record whose other values are missing.
    among_values = end < len(rows) and tail.width > 2 and 0 in typed_columns(rows[:end])
    while end < len(rows):
        text, apart = rows[end][0], places[end] > places[end - 1] + 1
        words = len(text.split())
        marked = NOTE.match(text) and text[0] != rows[end - 1][0][:1]
        is_sentence = words > _WORDS_OF_A_NAME and text.endswith(".") and tail.width > 2
        if (
            marked
            or is_sentence
            or _COUNT.match(text)
            or (among_values and words > 1)
            or (apart and words > 2)
        ):
            break
        end += 1
    return len(rows) - end
