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
_QUANTIFIER = re.compile(r"(?i)all|distinct|on ?\(.*\)")
_AFTER_ITEMS = {"from", "where", "union", "except", "intersect", "order", "limit", ";"}


def tokens(sql: str) -> list[tuple[str, str]]:
    """Give each token's kind and text, without comments, and without the quotes of a name."""
    return [
        ("quoted", match[0][1:-1].replace('""', '"')) if match["quoted"] else (str(match.lastgroup), match[0])
        for match in _TOKEN.finditer(sql)
        if not match["comment"]
    ]


def rewrite(sql: str, kind: str, change: Callable[[str], str]) -> str:
    return _TOKEN.sub(lambda match: change(match[0]) if match[kind] else match[0], sql)


def _text(item: list[re.Match[str]]) -> str:
    return " ".join(item[0].string[item[0].start() : item[-1].end()].split())


def select_list(sql: str) -> list[str]:
    """Give the text of each item between the outermost SELECT and its FROM."""
    items: list[list[re.Match[str]]] = []
    depth, before = 0, ""
    for match in _TOKEN.finditer(sql):
        if match["comment"]:
            continue
        word = match[0].lower()
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if not depth and word == "select":
            items = [[]]
        elif items and not depth and word in _AFTER_ITEMS and before != "distinct":
            break
        elif items and not depth and word == ",":
            items.append([])
        elif items:
            (item := items[-1]).append(match)
            # Only ON (…) can be long. To spell out every item at each token would take quadratic time.
            may_be_quantifier = not depth and (len(item) <= 2 or item[0][0].lower() == "on")
            if may_be_quantifier and _QUANTIFIER.fullmatch(_text(item)):
                item.clear()
        before = word
    return [_text(item) for item in items if item]


def check(sql: str) -> None:
    words = [text.lower() for kind, text in tokens(sql) if kind == "word"]
    if not words or words[0] not in ("select", "with", "values", "table", "from"):
        raise SkillValidationError(
            "The query is read-only: it must be one SELECT. To save rows, give output_path."
        )
