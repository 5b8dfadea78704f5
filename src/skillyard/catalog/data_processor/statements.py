"""The little that must be known of SQL before an engine parses it."""

import re
from collections.abc import Callable

from skillyard import SkillValidationError

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))
    |(?P<text>[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z))
    |(?P<quoted>"(?:[^"]|"")*"|`[^`]*`)
    |(?P<parameter>\?|\$\w+|(?<![:\w\]]):[^\W\d]\w*)
    |(?P<word>[^\W\d]\w*)
    |(?P<number>\d+(?:\.\d*)?(?:[eE][+-]?\d+)?)
    |(?P<sign>\S)""",
    re.DOTALL | re.VERBOSE,
)
_QUANTIFIER = re.compile(r"(?i)all|distinct|on ?\(.*\)|top \d+")
_STAR = re.compile(r"""(?i)(?:(?:\w+|"[^"]*")\.)*\*|.*\bcolumns ?\(""")


def tokens(sql: str) -> list[tuple[str, str]]:
    """Give each token's kind and text, without comments, and without the quotes of a name."""
    return [
        ("quoted", match[0][1:-1].replace('""', '"')) if match["quoted"] else (str(match.lastgroup), match[0])
        for match in _TOKEN.finditer(sql)
        if not match["comment"]
    ]


def rewrite(sql: str, kind: str, change: Callable[[str], str]) -> str:
    return _TOKEN.sub(lambda match: change(match[0]) if match[kind] else match[0], sql)


def for_polars(sql: str) -> str:
    """Spell out what polars would otherwise settle against the asker's meaning."""
    matches = [match for match in _TOKEN.finditer(sql) if not match["comment"]]
    words = ["", *(match[0].lower() for match in matches), ""]
    changes, ordering = {}, False
    for before, match, after in zip(words, matches, words[2:], strict=False):
        word = match[0].lower()
        ordering = word == "order" or (ordering and word not in ("select", "from", "where"))
        if ordering and word == "desc" and before not in ("by", ",", ".", "(") and after != "nulls":
            # The ten largest are not the ten that have no value.
            changes[match.start()] = f"{match[0]} NULLS LAST"
        elif before in ("then", "else") and word.isdecimal() and 1 < len(word) < 11:
            # A literal has 32 bits, and so would its sum.
            changes[match.start()] = f"CAST({word} AS BIGINT)"
    return _TOKEN.sub(lambda match: changes.get(match.start(), match[0]), sql)


def column_names(sql: str, given: list[str]) -> list[str]:
    """Name computed columns as SQLite does. Polars calls `count(*)` len, and `sum(a), avg(a)` a and a:1."""
    items = _select_list(sql)
    stars = [place for place, item in enumerate(items) if _STAR.match(_text(item))]
    if not stars and len(items) != len(given):
        return given
    names = list(given)
    ends = [*range(stars[0]), *range(stars[-1] + 1 - len(items), 0)] if stars else range(len(items))
    for place in ends:
        *rest, last = items[place]
        is_named = given[place].casefold().startswith(tokens(last[0])[0][1].strip("'").casefold())
        if not is_named or last["number"] or (rest and rest[-1]["sign"] not in (None, ".", ")", "]")):
            names[place] = _text(items[place])
    return names


def _text(item: list[re.Match[str]]) -> str:
    return " ".join(item[0].string[item[0].start() : item[-1].end()].split())


def _select_list(sql: str) -> list[list[re.Match[str]]]:
    """Give the tokens of each item between the outermost SELECT and its FROM."""
    items: list[list[re.Match[str]]] = []
    depth, before = 0, ""
    for match in _TOKEN.finditer(sql):
        if match["comment"]:
            continue
        word = match[0].lower()
        depth += (word in ("(", "[")) - (word in (")", "]"))
        if not depth and word == "select":
            items = [[]]
        elif items and not depth and word == "from" and before != "distinct":
            return list(filter(None, items))
        elif items and not depth and word == ",":
            items.append([])
        elif items:
            (item := items[-1]).append(match)
            # Only ON (…) can be long. To spell out every item at each token would take quadratic time.
            may_be_quantifier = not depth and (len(item) <= 2 or item[0][0].lower() == "on")
            if may_be_quantifier and _QUANTIFIER.fullmatch(_text(item)):
                item.clear()
        before = word
    return []


def check(sql: str) -> None:
    words = [text.lower() for kind, text in tokens(sql) if kind == "word"]
    if not words or words[0] not in ("select", "with", "values", "table", "from"):
        raise SkillValidationError(
            "The query is read-only: it must be one SELECT. To save rows, give output_path."
        )
