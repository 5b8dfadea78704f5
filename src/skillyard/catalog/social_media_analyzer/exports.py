"""Read a table that has a row for each post."""

import html
import re
from collections import Counter

import polars as pl

from skillyard import SkillValidationError
from skillyard.toolkit.tables.table import Options, Table, col, pick

from .cells import CLOCK, present, read_counts, read_times, times_from_x_links, with_clock
from .posts import Posts, html_as_text, tags_in
from .roles import COUNTS, Columns, is_youtube, plain, recognise, unrecognised

_LABELS = ("id", "url", "text", "published", "author")
_SUMMARY = (
    r"(?i)^(?:(?:\w+ ){0,2}(?:sub-?)?totals?|sum|average|avg\.?|mean|median|totale|totaal|summe|gesamt|"
    r"итого|合計|合计|总计)(?: \(.*\))?:?$"
)
_MARKUP = re.compile(r"<(?:p|div)[\s>]|<br\s*/?>|<a\s[^<>]*href=")
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|#\d{1,7}|#x[0-9a-fA-F]{1,6});")


def read_export(table: Table, columns: Columns, options: Options) -> Posts:
    cells = _joined_lists(table.frame.drop(pl.selectors.nested()).collect())
    if cells.is_empty():
        raise SkillValidationError("There are no posts: the table has no rows of plain values.")
    roles = _roles(cells, columns, options)
    left_out, notes = Counter[str](), list[str]()
    for entry in table.metadata.get("rows_left_out", ()):
        if entry["reason"] == "total":
            left_out["totals"] += entry["count"]
    cells = _only_posts(cells, roles, options, left_out)

    frame = pl.DataFrame({"text": _texts(cells, roles.get("text", []))})
    for role in ("id", "url", "author", "tags", "is_repost"):
        frame = frame.with_columns(
            (present(cells[roles[role][0]], options) if role in roles else pl.lit(None, pl.String)).alias(
                role
            )
        )
    for role in filter(roles.__contains__, COUNTS):
        parts = [read_counts(cells[name], options) for name in roles[role]]
        total = pl.sum_horizontal(parts, ignore_nulls=False)
        frame = frame.with_columns(total.alias(role))
        if negative := (frame[role] < 0).sum():
            notes.append(f"Counts of {role} below zero are taken as missing: {negative}.")
            frame = frame.with_columns(pl.when(pl.col(role) >= 0).then(role))
    if "published" in roles:
        frame = _with_times(frame, cells, roles, options, notes)
    tags = [
        tags_in(text or "") + re.findall(r"[^\s,;#'\"\[\]]+", listed or "")
        for text, listed in frame.select("text", "tags").iter_rows()
    ]
    frame = frame.with_columns(
        tags=pl.Series(tags, dtype=pl.List(pl.String)),
        # A spreadsheet rounds long ids to the likes of 6.49E+17, which many posts then share.
        id=pl.when(~pl.col("id").str.contains(r"(?i)^[0-9]([.,][0-9]+)?e\+[0-9]+$")).then("id"),
    )
    flagged = ~pl.col("is_repost").str.contains(r"(?i)^(0|0\.0|false|no|n)$")
    own = frame.filter(~(flagged | pl.col("text").str.contains(r"^RT @\w+:")).fill_null(False))
    left_out["reposts"] += frame.height - own.height
    used = {name for names in roles.values() for name in names}
    unused = [name for name in cells.columns if name not in used]
    return Posts(own, "youtube" if is_youtube(cells.columns) else "table", left_out, notes, roles, unused)


def _joined_lists(cells: pl.DataFrame) -> pl.DataFrame:
    """LinkedIn ranks the same posts twice, side by side, so one row holds two different posts."""
    if "Post URL_2" not in cells.columns:
        return cells
    cut = cells.columns.index("Post URL_2")
    halves = [cells[:, :cut], cells[:, cut:].rename(lambda name: name.removesuffix("_2"))]
    both = pl.concat(halves, how="diagonal_relaxed").drop_nulls("Post URL")
    return both.group_by("Post URL", maintain_order=True).agg(pl.all().drop_nulls().first())


def _roles(cells: pl.DataFrame, columns: Columns, options: Options) -> dict[str, list[str]]:
    names = cells.columns
    given = {
        role: [
            pick(name, names, "column") for name in ([chosen] if isinstance(chosen, str) else chosen or [])
        ]
        for role, chosen in columns.items()
    }
    times = (present(cells[name], options).drop_nulls() for name in names if "time" in plain(name))
    clocks = [text.name for text in times if len(text) and text.str.contains(CLOCK).all()]
    roles = recognise(names, clocks, given)
    if not ({"id", "url", "text"} & roles.keys() or given.get("published")):
        raise unrecognised(
            "No column has a post's text, id or link. If each row is a day, export the posts instead.", names
        )
    if not (set(COUNTS) & (roles.keys() | given.keys())) and len(names) > sum(map(len, roles.values())):
        raise unrecognised('No column is known as a count. If there is none, set "likes" to null.', names)
    if "Data comment" in names and "Date" in names and "id" in roles:
        days = cells.group_by(col(roles["id"][0])).agg(days=pl.col("Date").n_unique())["days"]
        if (days > 1).any():
            raise SkillValidationError(
                "This Meta export has a row for each post and day. Export it with the Lifetime data view."
            )
    return roles


def _only_posts(
    cells: pl.DataFrame, roles: dict[str, list[str]], options: Options, left_out: Counter[str]
) -> pl.DataFrame:
    """Leave out totals, averages and remarks, wherever they stand."""
    counted = [name for role in COUNTS for name in roles.get(role, ())]
    named = [name for role in _LABELS for name in roles.get(role, ())]
    labels = [present(cells[name], options) for name in dict.fromkeys([cells.columns[0], *named])]
    labels = [label for label in labels if label.name not in counted] or labels
    filled = sum(label.is_not_null().cast(pl.Int32) for label in labels)
    label = pl.coalesce(labels)
    total = (filled == 1) & label.str.contains(_SUMMARY)
    remark = pl.lit(False)
    if counted:
        counts = [present(cells[name], options) for name in counted]
        values = [count.str.replace_all(r"\D", "").cast(pl.Float64, strict=False) for count in counts]
        adds_up = pl.all_horizontal((value * 2 == value.sum()).fill_null(True) for value in values)
        empty = pl.all_horizontal(count.is_null() for count in counts)
        total |= (filled == 0) & adds_up & ~empty & (cells.height > 2)
        remark = empty & (filled == 0)
        if len(labels) > 1 and labels[0].name not in roles.get("text", ()):
            remark |= empty & (filled == 1) & labels[0].str.contains(r"^\D\S* \S+ ")
    marks = cells.with_columns(**{"\0total": total, "\0remark": remark})[:, -2:].fill_null(False)
    left_out["totals"] += int(marks["\0total"].sum())
    left_out["not_posts"] += int((marks["\0remark"] & ~marks["\0total"]).sum())
    return cells.filter(~marks["\0total"] & ~marks["\0remark"])


def _texts(cells: pl.DataFrame, names: list[str]) -> pl.Series:
    def text_of(*parts: str | None) -> str | None:
        text = ""
        for part in (part.strip() for part in parts if part):
            text = text if part in text else part if text in part else f"{text}\n{part}"
        if _MARKUP.search(text):
            return html_as_text(text) or None
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) or None

    parts = [cells[name].cast(pl.String).str.normalize("NFC").to_list() for name in names]
    return pl.Series(list(map(text_of, *parts)) if parts else [None] * cells.height, dtype=pl.String)


def _with_times(
    frame: pl.DataFrame, cells: pl.DataFrame, roles: dict[str, list[str]], options: Options, notes: list[str]
) -> pl.DataFrame:
    text = present(cells[roles["published"][0]], options)
    if not text.count():
        return frame
    if "time_of_day" in roles:
        text = with_clock(text, present(cells[roles["time_of_day"][0]], options))
    if (times := read_times(text, options)) is None:
        notes.append(
            f"There is no timing, since column {text.name!r} holds {text.drop_nulls()[0][:60]!r}, which "
            "is no date with a year. Write dates like 2025-03-31 14:00, or name another in columns."
        )
        return frame
    frame = frame.hstack(times)
    if not frame["timed"].any() and (exact := times_from_x_links(frame)) is not None:
        notes.append("The export has only days, so the times come from the ids in the posts' links.")
        return frame.with_columns(published=exact, timed=pl.lit(True))
    return frame
