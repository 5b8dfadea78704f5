"""Tables for a terminal. rich is slow to import, so nothing loads this module in a pipe."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

_VERDICT_STYLES = {"ok": "green", "warning": "yellow", "absent": "yellow", "error": "red", "missing": "red"}


def draw_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    console = Console()
    table = Table(box=None, pad_edge=False, header_style="bold underline", show_header=any(headings))
    for index, heading in enumerate(headings[:-1]):
        # Names are there to be copied, so the last column does the wrapping while it has room.
        widest = max(cell_len(row[index]) for row in (headings, *rows))
        table.add_column(heading, width=min(widest, console.width * 3 // 5), overflow="fold")
    table.add_column(headings[-1], overflow="fold")
    for first, *others in rows:
        # Text objects, since rich would read markup and emoji codes in a string.
        table.add_row(Text(first, _VERDICT_STYLES.get(first, "cyan")), *map(Text, others))
    console.print(table)
