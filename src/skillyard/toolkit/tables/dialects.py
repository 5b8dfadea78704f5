"""How a text file marks its fields: finding that out, and splitting lines accordingly."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice, product, takewhile

from skillyard import SkillValidationError

from . import numbers
from .columns import kind_of

# Splits nothing, for a file of one column.
UNUSED = "\x1f"
COMMENT = r"^(?:#(?:[^0-9]|$)|//)"
_COMMENT = re.compile(COMMENT)
_ROWS, _CELLS = 120, 30
# In order of preference: a comma is often a decimal mark or punctuation, and a tab hardly ever.
_USUAL, _RARE = "\t;,|", "\1#^~: "
_IN_PROSE = ": "
# Even rows score 1, and a first line that is split too adds 0.3.
_CLEAR_SCORE, _RARE_PENALTY = 1.15, 0.15
MOST_PREAMBLE_ROWS = 1000
# Punctuation has a space after it, and words have only one between them.
_SEPARATORS = tuple(map(re.compile, ("\t", ";(?! )", ",(?! )", r"\|", "  +")))
_STATED = re.compile(r'"?sep=([^"\r\n])')
_QUOTED = re.compile(r'"[^"]*"')
# What is left in a cell of a file that was split at the wrong character.
_LEFT_OVER = re.compile(r"""\t|[;|](?! )|,(?![ 0-9])|(?<![0-9]),[0-9]|[;,|] ?"|"[;,|]|[#^~]"[^"]""")

csv.field_size_limit(1 << 30)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escapes: bool = False
    """Whether a backslash takes the meaning from a quote or a delimiter, as in MySQL's exports."""

    def split(self, lines: Iterable[str], trim: bool = True) -> Iterator[list[str]]:
        """Give the rows. A stray quote is forgiven within its line, and never swallows other lines."""
        pending: list[str] = []
        rows, number = self.rows(remembered(lines, pending), trim, strict=True), 0
        while True:
            try:
                for row in rows:
                    number += 1
                    pending.clear()
                    yield row
                return
            except csv.Error:
                number += 1
                line = pending[0].rstrip("\r\n") + "\n"
                row = next(self.rows([line], trim, strict=False))
                if len(pending) > 1 or row[-1].endswith("\n"):
                    raise SkillValidationError(
                        f"Row {number} opens a quote that is not closed at the end of a field: "
                        f"{line[:60].strip()!r}. Close it, and write a quote within a field as "
                        f"{self.quote * 2}."
                    ) from None
                pending.clear()
                yield row

    def rows(self, lines: Iterable[str], trim: bool = True, strict: bool = False) -> Iterator[list[str]]:
        if self.escapes:
            # The csv module would drop every backslash, also those of \N and C:\data.
            other = re.compile(rf"""(\\[\\"'\r\n{re.escape(self.delimiter)}])|\\""")
            lines = (other.sub(lambda match: match[1] or "\\\\", line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar="\\" if self.escapes else None,
            skipinitialspace=trim or self.delimiter == " ",
            strict=strict,
        )


def remembered(lines: Iterable[str], seen: list[str]) -> Iterator[str]:
    for line in lines:
        seen.append(line)
        yield line


def sniff(head: str, delimiter: str | None = None, is_whole: bool = True) -> Dialect:
    """Choose the dialect that splits the start of a file into the most even rows and the cleanest cells."""
    if not delimiter and (stated := _STATED.match(head)):
        delimiter = stated[1]
    lines = [line for line in io.StringIO(head, newline="") if line.strip("\r\n")]
    lines = (lines if is_whole else lines[:-1] or lines)[: MOST_PREAMBLE_ROWS + _ROWS]
    lines = _without_comments(lines)
    best, score = _best_dialect(lines[: 4 * _ROWS], delimiter)
    if delimiter:
        return best
    # A preamble can outweigh a table, so the lines below it are judged again without it.
    if score < _CLEAR_SCORE and (start := _preamble_length(lines)) > 1:
        below, score_below = _best_dialect(lines[start : start + 4 * _ROWS], None)
        if score_below >= max(score, 1):
            best, lines = below, lines[start:]
    # Settings may have a delimiter of their own, which the table below them lacks.
    last = list(takewhile(lambda line: best.delimiter not in line, reversed(lines)))[::-1]
    if 1 < len(last) < len(lines) and '"' not in lines[-len(last) - 1]:
        below, score_below = _best_dialect(last[: 4 * _ROWS], None)
        is_prose = below.delimiter in _RARE or f"{below.delimiter} " in last[0]
        if score_below >= _CLEAR_SCORE and not is_prose and not re.search("[0-9],[0-9]", last[0]):
            return below
    return best


def sniff_end(lines: list[str]) -> Dialect:
    """Judge by its last lines a file whose start has one column, since that may be a very long preamble."""
    dialect, score = _best_dialect(lines[-_ROWS // 6 :], None)
    is_prose = dialect.delimiter in _RARE or f"{dialect.delimiter} " in "".join(lines[-1:])
    is_amounts = all(_is_amount(line.strip()) for line in lines[-3:])
    return dialect if score >= _CLEAR_SCORE and not (is_prose or is_amounts) else Dialect(UNUSED)


def _without_comments(lines: list[str]) -> list[str]:
    kept, quotes = [], 0
    for line in lines:
        # A line within a quoted field is no comment.
        is_comment = _COMMENT.match(line)
        if quotes % 2 or not is_comment:
            kept.append(line)
        quotes += 0 if is_comment else line.count('"')
    return kept if len(kept) > 1 else lines


def _preamble_length(lines: list[str]) -> int:
    """Count the lines above the largest run of lines that have the same number of some separator."""
    unquoted = [_QUOTED.sub("", line).strip() for line in lines[:MOST_PREAMBLE_ROWS]]
    runs = []
    for separator in _SEPARATORS:
        start = 0
        for count, run in groupby(len(separator.findall(line)) for line in unquoted):
            length = len(list(run))
            if length > 1 and count * length >= 4:
                runs.append((count * length, start))
            start += length
    return max(runs, default=(0, 0))[1]


def _best_dialect(lines: list[str], delimiter: str | None) -> tuple[Dialect, float]:
    text = "".join(lines)
    best, most = Dialect(delimiter or UNUSED), 0.0
    for each in delimiter or filter(text.__contains__, _USUAL + _RARE):
        if each in _IN_PROSE and most > _CLEAR_SCORE:
            break
        sign = re.escape(each)
        in_singles = len(re.findall(rf"(?m)(?:^|{sign}) *'(?:[^'\n]|''|\\')*' *(?={sign}|\r?$)", text))
        quotes = "\"'" if in_singles * 2 >= len(lines) and each != "'" else '"'
        has_escapes = each != "\\" and re.search(rf"""\\["'{sign}]""", text)
        for quote, escapes in product(quotes, (False, True) if has_escapes else (False,)):
            dialect = Dialect(each, quote, escapes)
            if (score := _score(dialect, lines, is_stated=bool(delimiter))) > most:
                best, most = dialect, score
    return best, most


def _score(dialect: Dialect, lines: list[str], is_stated: bool) -> float:
    delimiter = dialect.delimiter
    rows, torn = _first_rows(dialect, lines)
    split = Counter(len(row) for row in rows if len(row) > 1)
    if not split:
        return 0
    width, count = split.most_common(1)[0]
    start = next(place for place, row in enumerate(rows) if len(row) == width)
    has_header = len(rows[0]) > 1
    if not is_stated and not has_header:
        amounts = delimiter == "," and all(_is_amount(",".join(row)) for row in rows[1:])
        if count < 2 or (split.total() * 2 <= len(rows) - start and width < 4) or amounts:
            return 0
    if not is_stated and delimiter in _RARE and not _bears_out(delimiter, rows, lines):
        return 0
    # Short rows under a header are nearly as good as full ones.
    even = sum(1 if size == width else 0.9 if size <= len(rows[0]) else 0.5 for size in split.elements())
    dirty = sum(any(_is_dirty(cell, delimiter) for cell in row[:_CELLS]) for row in rows)
    only_ends_lines = not any(cell.strip() for row in rows for cell in row[1:])
    text = _QUOTED.sub("", "".join(lines[:_ROWS]))
    is_punctuation = text.count(delimiter) == text.count(f"{delimiter} ")
    score = (even - 0.4 * dirty - 0.5 * torn) / len(rows) + 0.3 * has_header - 0.05 * is_punctuation
    may_be_text = delimiter in _IN_PROSE or (delimiter in _RARE and width < 4)
    score -= 0.6 * only_ends_lines + _RARE_PENALTY * may_be_text
    # Single quotes are tried only where many fields have them.
    score += 0.02 * (dialect.quote == "'")
    return max(score, 0.01)


def _is_amount(text: str) -> bool:
    digits = re.sub(r"^[^0-9]+|[^0-9]+$", "", text)
    return numbers.looks_like_number(text) and any(
        re.match(form, digits) for form in numbers.PATTERNS.values()
    )


def _first_rows(dialect: Dialect, lines: list[str]) -> tuple[list[list[str]], int]:
    """Give the rows, and the number of those whose quotes do not fit the dialect."""
    strict, torn = dialect.rows(lines, strict=True), 0
    for _ in range(_ROWS):
        try:
            next(strict, None)
        except csv.Error:
            torn += 1
    return [row for row in islice(dialect.rows(lines), _ROWS) if row], torn


def _is_dirty(cell: str, delimiter: str) -> bool:
    # A cell that holds the delimiter was quoted, and may hold anything.
    return delimiter not in cell and bool(_LEFT_OVER.search(cell))


def _bears_out(delimiter: str, rows: list[list[str]], lines: list[str]) -> bool:
    """Tell whether a character that is common in text, such as a space, is this file's delimiter."""
    rows = [row[:-1] if not row[-1] else row for row in rows]
    width = len(rows[-1])
    if len(rows) < 2 or width < 2 or sum(len(row) == width for row in rows[1:]) < 0.95 * (len(rows) - 1):
        return False
    # R leaves the column of row names out of the header.
    if len(rows[0]) not in (width, width - lines[0].startswith('"')) or kind_of(lines[-1].strip()) in (
        "date",
        "time",
    ):
        return False
    if delimiter == ":":
        return width > 3 and len(set(map(len, rows[-1]))) > 1
    if delimiter != " ":
        return True
    numeric = sum(
        all(numbers.looks_like_number(row[place]) for row in rows[1:9] if len(row) == width)
        for place in range(width)
    )
    is_aligned = sum("  " in line.strip() or '" ' in line for line in lines) * 2 > len(lines)
    return (
        (is_aligned and width > 2)
        or (numeric >= 2 and numeric * 2 >= width)
        or (numeric > 0 and (is_aligned or (width > 2 and len(rows) >= 50)))
    )
