"""Read delimited text as cells.

Polars splits large, regular UTF-8 files. Python's csv module splits the rest, and names the row of a fault.
"""

import codecs
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import polars as pl

from skillyard import SkillLimitError, SkillValidationError
from skillyard.toolkit.decoding import decoding_errors, encoding_of

from . import dialects, headers, layout
from .columns import Typist, may_show_spelling
from .dialects import UNUSED, remembered
from .direct import Types, agree, count_lines, direct_types, inspect_bytes, is_in_range
from .sums import may_hide_a_total
from .table import MAX_ABSENT_CELLS, ROW, Options, Report, Table, col, gather
from .totals import END_ROWS, may_have_totals

_HEAD_CHARACTERS = 1 << 17
_END_BYTES = 1 << 13
_SMALL_BYTES = 1 << 15
_IN_MEMORY_BYTES = 192 << 20
_BATCH_CELLS = 200_000
_WIDE = 30
_SAMPLE_ROWS = 120
_IRREGULAR = re.compile(r"\r(?!\n|\Z)|\ufeff")


def read_delimited(path: Path, options: Options, report: Report, typed: bool) -> Table:
    if options.delimiter in ('"', "\n", "\r"):
        raise SkillValidationError("A quote or a line break cannot be read_options.delimiter.")
    encoding = encoding_of(path, options.encoding)
    report.metadata["encoding"] = encoding.removesuffix("-sig")
    with decoding_errors(path.name, encoding):
        return _File(path, encoding, options, report).read(typed)


@dataclass
class _File:
    """One reading of one file, with what it has found so far."""

    path: Path
    encoding: str
    options: Options
    report: Report
    # The numbers of the rows with too few fields, and the widths of those with too many.
    short: list[int] = field(default_factory=list)
    long: dict[int, int] = field(default_factory=dict)
    blank: list[int] = field(default_factory=list)
    absent_cells: int = 0
    # The columns that the caller does not need, and that were not parsed.
    unread: set[str] = field(default_factory=set)
    # What polars must be told: the lines above the first record, and whether an empty cell may be quoted.
    skipped_lines: int = 0
    quotes_empty_cells: bool = False

    def read(self, typed: bool) -> Table:
        with self.path.open(encoding=self.encoding, newline="") as file:
            head = file.read(_HEAD_CHARACTERS)
            self.dialect = dialects.sniff(head, self.options.delimiter, len(head) < _HEAD_CHARACTERS)
            if self.dialect.delimiter == UNUSED and head.count("\n") > dialects.MOST_PREAMBLE_ROWS:
                self.dialect = dialects.sniff_end(self._last_lines(_END_BYTES))
            self.delimiter = self.dialect.delimiter
            is_utf8 = codecs.lookup(self.encoding).name.startswith("utf-8")
            found = inspect_bytes(self.path, self.delimiter)
            if found.has_escaped_quotes and not found.has_proper_quotes:
                self.dialect = replace(self.dialect, escapes=True)
            self.report.metadata["delimiter"] = self.delimiter.replace(UNUSED, ",")
            file.seek(0)
            padded = f"{self.delimiter} {self.dialect.quote}" in head
            first, lines, starts = self._first_rows(file, typed or padded)
            header = self.header = headers.find_header(first, self.options, self.report)

            size = self.path.stat().st_size
            cells_in_all = size * len(first) * len(header.names) / sum(map(len, lines))
            self.in_memory = size + 16 * cells_in_all < _IN_MEMORY_BYTES
            regular = self.delimiter.isascii() and not padded and not _IRREGULAR.search(head)
            regular &= found.has_proper_quotes and self.dialect == dialects.Dialect(self.delimiter.strip(" "))
            cells = None
            regular = regular and not self._is_sparse(size)
            if size > _SMALL_BYTES and regular and is_utf8:
                self.skipped_lines, self.quotes_empty_cells = starts[header.rows_above_data], '""' in head
                sample = first[header.rows_above_data :][:_SAMPLE_ROWS]
                is_guided = self.options.decimal or self.options.missing_values or self.options.text_columns
                plain = direct_types(self.delimiter, header.names, sample) if typed and not is_guided else {}
                types = {} if found.may_hold_identifiers else plain
                if typed and not is_guided and self.in_memory:
                    cells = self._scan_needed(sample, plain, types)
                if cells is None and types:
                    cells = self._scan(types)
                if cells is None:
                    cells = self._scan({})
            if cells is None:
                file.seek(0)
                cells = self._parse(self.dialect.split(file, typed or padded))
        cells = self._without_comments(cells)
        cells, count = layout.trim(
            cells, header.without(self.unread), self.options, self.report, self.blank, typed
        )
        self._check_ragged(cells)
        if not typed:
            return self.report.table(cells.drop(ROW), count)
        usual = "." if self.delimiter in (",", UNUSED) else None
        typist = Typist(cells, self.options, self.report, self.in_memory, usual)
        texts = [name for name, dtype in cells.collect_schema().items() if dtype == pl.String]
        frame = typist.convert(texts)
        if self.unread:
            present = {*frame.collect_schema(), *self.unread}
            frame = frame.select(
                pl.lit(None, pl.String).alias(name) if name in self.unread else col(name)
                for name in header.names
                if name in present
            )
        return self.report.table(frame, count)

    def _last_lines(self, size: int) -> list[str]:
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - size, 0))
            return file.read().decode(self.encoding, "ignore").splitlines(keepends=True)[1:]

    def _is_sparse(self, size: int) -> bool:
        """Tell whether polars, which fills up blank and short lines, would make far more cells than bytes."""
        if len(self.header.names) < _WIDE:
            return False
        return count_lines(self.path, self.delimiter)[0] * len(self.header.names) > 2 * size

    def _first_rows(self, file: Iterable[str], trim: bool) -> tuple[list[list[str]], list[str], list[int]]:
        """Give the first rows, their lines, and how many lines come before each row."""
        rows: list[list[str]] = []
        lines: list[str] = []
        starts = [0]
        for row in headers.head_of(self.dialect.split(remembered(file, lines), trim), self.options):
            rows.append([] if not rows and row and row[0].startswith("sep=") else row)
            starts.append(len(lines))
        # A comment is one cell, however many delimiters it holds. A header may start with # too.
        is_comment = [bool(row and re.match(dialects.COMMENT, row[0])) for row in rows]
        widths = {len(row) for row, comment in zip(rows, is_comment, strict=True) if row and not comment}
        for place, row in enumerate(rows):
            if (
                is_comment[place]
                and widths
                and (
                    len(row) not in widths
                    or (any(is_comment[place + 1 : place + 2]) and place < is_comment.index(False))
                )
            ):
                rows[place] = [self.delimiter.join(row)]
        # R quotes a name before each row, and leaves that column out of the header.
        quoted = all(lines[start].startswith('"') for start in starts[:-1])
        if rows and quoted and {len(row) - 1 for row in rows[1:]} == {len(rows[0])}:
            rows[0].insert(0, "")
        return rows, lines, starts

    def _split(self, types: Types) -> pl.LazyFrame:
        return pl.scan_csv(
            self.path,
            has_header=False,
            separator=self.delimiter,
            skip_lines=self.skipped_lines,
            schema={name: types.get(name, pl.String) for name in self.header.names},
            null_values=[""] if self.quotes_empty_cells else None,
            missing_columns="insert",
            truncate_ragged_lines=False,
            glob=False,
            credential_provider=None,
        )

    def _scan_needed(
        self, sample: list[list[str]], plain: Collection[str], types: Types
    ) -> pl.LazyFrame | None:
        """Give the cells without the columns that the caller will not use, if they can change nothing."""
        names, needed = self.header.names, self.options.needed
        if needed is None or not all(len(row) == len(names) and row[-1] for row in sample):
            return None
        # The last column stays, to show short rows. Without a second, a repeated header would not show.
        unread = {
            name
            for name, cells in zip(names[:-1], zip(*sample, strict=True), strict=False)
            if name.lower() not in needed and (name in plain or not any(map(may_show_spelling, cells)))
        }
        if len(unread) == len(names) - 1:
            unread.discard(names[0])
        if len(unread) * 3 < len(names) or not self._has_plain_ends(sample):
            return None
        # Polars overlooks long rows when it skips columns. If no row is short, the count shows them.
        lines, delimiters = count_lines(self.path, self.delimiter, self.skipped_lines)
        if delimiters != lines * (len(names) - 1):
            return None
        try:
            frame = self._split(types).select(col(name) for name in names if name not in unread).collect()
        except pl.exceptions.PolarsError:
            return None
        last = frame[names[-1]]
        is_full = not last.has_nulls() and not (last.dtype == pl.String and (last < "!").any())
        are_plain = all(is_in_range(frame[name]) for name in types if name not in unread)
        if not (frame.height == lines and is_full and are_plain):
            return None
        amounts = (
            frame[name].cast(types.get(name, pl.Float64), strict=False)
            for name in plain
            if name not in unread
        )
        if any(map(may_hide_a_total, amounts)):
            return None
        # Full rows are no notes, and nothing has shown a total.
        footer_rows, total_rows = self.options.footer_rows or 0, self.options.total_rows or ()
        self.unread, self.options = (
            unread,
            replace(self.options, footer_rows=footer_rows, total_rows=total_rows),
        )
        return frame.lazy().with_row_index(ROW, self.header.rows_above_data + 1)

    def _has_plain_ends(self, sample: list[list[str]]) -> bool:
        """Tell that no row near either end may be a total, which it would take every column to judge."""
        names = self.header.names
        lines = self._last_lines(
            2 * END_ROWS * max(len(self.delimiter.join(row).encode()) + 2 for row in sample)
        )
        last = list(self.dialect.rows(lines[-END_ROWS:]))
        if len(last) < END_ROWS or any(len(row) != len(names) for row in last):
            return False
        schema = dict.fromkeys(names, pl.String)
        head, tail = (
            pl.DataFrame(
                [[cell or None for cell in row] for row in rows], schema, orient="row"
            ).with_row_index(ROW)
            for rows in (sample[:END_ROWS], last)
        )
        return not may_have_totals(head, tail)

    def _scan(self, types: Types) -> pl.LazyFrame | None:
        """Give the cells if polars can split every row."""
        names, start = self.header.names, self.header.rows_above_data + 1
        cells = self._split(types)
        try:
            if self.in_memory:
                frame = cells.collect()
                cells, counts = frame.lazy(), [frame.height, frame[names[-1]].count()]
                agreed = all(is_in_range(frame[name]) for name in types)
            else:
                # Counting every column makes polars look at every field.
                facts = cells.select(agree(types).alias("\0agreed"), pl.len().alias(ROW), pl.all().count())
                agreed, *counts = facts.collect(engine="streaming").row(0)
            if not agreed:
                return None
            if counts[-1] < counts[0]:
                # Polars pads a short row without a word, so count the delimiters of each line.
                lines = pl.scan_lines(self.path, glob=False, credential_provider=None).slice(
                    self.skipped_lines
                )
                if gather(lines, count=pl.len())["count"] != counts[0]:
                    return None
                few = pl.col("line").str.count_matches(self.delimiter, literal=True) < len(names) - 1
                short = lines.with_row_index(ROW, start).filter(few).select(ROW)
                self.short = short.collect(engine="streaming")[ROW].to_list()
                # Polars fails later on a file that it streams, if the first row is short.
                if self.short[:1] == [start] and not self.in_memory:
                    self.short = []
                    return None
        except pl.exceptions.PolarsError:
            return None
        return cells.with_row_index(ROW, start)

    def _parse(self, rows: Iterator[list[str]]) -> pl.LazyFrame:
        names, skipped = self.header.names, self.header.rows_above_data
        schema = {ROW: pl.get_index_type()} | dict.fromkeys(names, pl.String())
        fitted = self._fitted(enumerate(islice(rows, skipped, None), skipped + 1))
        frames, packed = [pl.DataFrame(schema=schema)], []
        while batch := list(islice(fitted, _BATCH_CELLS // len(names))):
            frame = pl.DataFrame(dict(zip(schema, zip(*batch, strict=True), strict=True)), schema)
            if self.in_memory:
                frames.append(frame)
            else:
                frame.write_parquet(buffer := io.BytesIO())
                packed.append(buffer.getvalue())
        return pl.scan_parquet(packed) if packed else pl.concat(frames).lazy()

    def _fitted(self, rows: Iterable[tuple[int, list[str]]]) -> Iterator[list[int | str | None]]:
        """Give each row its number and the header's width, with None for an empty cell."""
        width = len(self.header.names)
        for number, row in rows:
            if len(row) != width:
                if not any(map(str.strip, row)):
                    self.blank.append(number)
                    continue
                row = self._fit(row, number)
            yield [number, *(row if all(row) else [cell or None for cell in row])]

    def _fit(self, row: list[str], number: int) -> list[str]:
        width = len(self.header.names)
        if len(row) < width:
            self.short.append(number)
            self.absent_cells += width - len(row)
            if self.absent_cells > MAX_ABSENT_CELLS:
                raise SkillLimitError(
                    f"The rows of {self.path.name} are too short for its header of {width:,} fields. Set "
                    "delimiter or header_row in read_options."
                )
            return row + [""] * (width - len(row))
        if not "".join(row[width:]).strip():
            return row[:width]
        self.long[number] = len(row)
        # It may yet prove to be a note below the table.
        return [self.delimiter.join(row)] + [""] * (width - 1)

    def _without_comments(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        if not (self.long or self.short):
            return cells
        ragged = pl.Series([*self.long, *self.short], dtype=pl.get_index_type()).implode()
        first = col(self.header.names[0]).cast(pl.String)
        is_comment = pl.col(ROW).is_in(ragged) & first.str.contains(dialects.COMMENT).fill_null(False)
        comments = cells.filter(is_comment).select(ROW, first).collect(engine="streaming")
        self.report.leave_out("comment", comments[ROW], comments.to_series(1).head(20))
        return cells.filter(~is_comment) if comments.height else cells

    def _check_ragged(self, cells: pl.LazyFrame) -> None:
        if not (self.long or self.short):
            return
        ragged = pl.Series([*self.long, *self.short], dtype=pl.get_index_type()).implode()
        kept = cells.select(ROW).filter(pl.col(ROW).is_in(ragged)).collect(engine="streaming")[ROW]
        width = len(self.header.names)
        if long := next((number for number in kept if number in self.long), None):
            raise SkillValidationError(
                f"Row {long} of {self.path.name} has {self.long[long]} fields, but the header has {width}. "
                f"Put quotes around a field that holds {self.delimiter!r}, or set delimiter, header_row or "
                "footer_rows in read_options."
            )
        if len(kept):
            self.report.note(
                f"Rows with fewer than {width} fields are filled up with missing values: {len(kept):,}, from "
                f"row {kept[0]} on."
            )
