"""Splits an expression, as people and models type it, into numbers, names and Python's operators."""

import re
from typing import NamedTuple

from skillyard import SkillValidationError

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_SPELLINGS = {
    **dict.fromkeys("\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}\N{DOT OPERATOR}\N{ASTERISK OPERATOR}", "*"),
    **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-"),
    **dict.fromkeys("\N{DIVISION SIGN}\N{DIVISION SLASH}", "/"),
    "^": "**",
    "π": "pi",
    "τ": "tau",
}
_WORD_OPERATORS = {"mod": "mod", "of": "of", "deg": "°", "degrees": "°"}
_OPERAND_ENDS = ("number", "name", ")", "]", "!", "percent")
_TOKEN = re.compile(
    r"""
      (?P<number> 0x[0-9a-f]+ | 0b[01]+ | 0o[0-7]+
                | (?: \d+ (?:_\d+)* (?:\.\d*)? | \.\d+ ) (?: e[+-]?\d+ )? )
    | (?P<times> x (?=\s*[\d(.]) )
    | (?: (?:math|numpy|np|statistics) \. )? (?P<name> [a-z_][a-z0-9_]* )
    | (?P<raised> [⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+ )
    | (?P<sign> \*\* | // | !! | \S )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_OPERAND_AHEAD = re.compile(r"(?P<gap>\s*)(?P<sign>[-+\N{MINUS SIGN}])?(?!of\b|x\s*[\d(.])[\w(\[.√]", re.I)
# 1,234 alone is left out, since much of the world reads it as a little over one.
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:(?:,\d{3}){2,}(?:\.\d+)?|,\d{3}\.\d+)(?![\d,.])")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),\d{3}(?!\d)")


class Token(NamedTuple):
    kind: str
    """`number`, `name`, `end`, or the operator itself."""
    text: str
    position: int


def tokenize(expression: str) -> list[Token]:
    source = expression.translate(_FULL_WIDTH).rstrip("=? \t\r\n")
    spaces_its_lists = ", " in source
    tokens: list[Token] = []
    callers = [""]  # For each open bracket, the function whose arguments it holds.
    position = 0
    while match := _TOKEN.search(source, position):
        start, position = match.span()
        text = (match["name"] or match[0]).lower()
        kind = _SPELLINGS.get(text, text)
        if match["number"]:
            kind = "number"
            if not callers[-1] and (grouped := _GROUPED_NUMBER.match(source, start)):
                text, position = grouped[0].replace(",", ""), grouped.end()
        elif match["raised"]:
            tokens.append(Token("**", text, start))
            kind, text = "number", text.translate(_SUPERSCRIPTS)
        elif match["times"]:
            kind = "*"
        elif kind == "%":
            kind = _meaning_of_percent_sign(source, start)
        elif kind in ("(", "["):
            before = tokens[-1] if tokens else Token("", "", 0)
            inherited = callers[-1] if (before.kind, kind) == ("(", "[") else ""
            callers.append(before.text if before.kind == "name" else inherited)
        elif kind in (")", "]") and len(callers) > 1:
            callers.pop()
        elif kind == ",":
            # log(2,500) and round(1,234) would also work if the comma were part of the number.
            doubtful = spaces_its_lists or callers[-1] in ("log", "round", "perm")
            if not callers[-1] or (doubtful and _THOUSANDS_COMMA.match(source, start)):
                raise SkillValidationError(
                    f"The comma at character {start + 1} is ambiguous. Write numbers as in 1234.5, and put "
                    "a space after a comma that separates a function's arguments."
                )
        elif kind in _WORD_OPERATORS and tokens and tokens[-1].kind in _OPERAND_ENDS:
            kind = _WORD_OPERATORS[kind]
        elif match["name"] or kind in ("pi", "tau"):
            kind, text = "name", kind
        tokens.append(Token(kind, text, start))
    return [*tokens, Token("end", "", len(source))]


def _meaning_of_percent_sign(source: str, position: int) -> str:
    operand = _OPERAND_AHEAD.match(source, position + 1)
    if not operand:
        return "percent"
    if source[position - 1].isspace() or not (operand["gap"] or operand["sign"]):
        return "mod"
    raise SkillValidationError(
        f"The % at character {position + 1} is ambiguous. Write 15% * 200 for a percentage, "
        "or 15 mod 4 for a remainder."
    )
