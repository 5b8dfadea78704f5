"""Show a cell's value as its number format does, by the codes of ECMA-376, with English names."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

# The short date (14 and 22) follows the reader's own country, so it is left to the plain ISO form.
BUILT_IN = {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00", 12: "# ?/?"}
BUILT_IN |= {13: "# ??/??", 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM"}
BUILT_IN |= {20: "h:mm", 21: "h:mm:ss", 45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0", 48: "##0.0E+0"}
BUILT_IN |= dict.fromkeys((37, 38), "#,##0;(#,##0)") | dict.fromkeys((39, 40), "#,##0.00;(#,##0.00)")

_TOKEN = re.compile(r'(?i)"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+|.', re.DOTALL)
_CONDITION = re.compile(r"\[([<>=]{1,2})(-?[0-9]+(?:\.[0-9]+)?)\]")
_FRACTION = re.compile(r"([#0]+ )?[?#0]+/(\?{1,4}|[1-9][0-9]{0,3})")
_PLACES = ("0", "#", "?")
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)
_EPOCH = datetime(1899, 12, 30)


def shown(value: object, code: str = "") -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if not code or len(code) > 255 or isinstance(value, str):
        return _general(value)
    sections = _sections(code)
    if isinstance(value, date | time | timedelta):
        return _moment(value, sections[0])
    if not isinstance(value, int | float) or abs(value) > 1e300:
        return _general(value)
    conditions = [_CONDITION.search("".join(section)) for section in sections[:2]]
    if any(conditions):
        chosen = next((at for at, test in enumerate(conditions) if not test or _holds(value, test)), 2)
    else:
        chosen = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    # The section for negative numbers writes their sign in its own way.
    sign = "-" * (value < 0 and (chosen != 1 or any(conditions)))
    text = _number(abs(value), sections[min(chosen, len(sections) - 1)]).strip()
    return (sign if re.search("[1-9]", text) else "") + text


def as_clock(seconds: float) -> str:
    """Write a duration as spreadsheets do, as in 37:30:00."""
    minutes, rest = divmod(round(abs(seconds), 6), 60)
    fraction = f"{rest:09.6f}".rstrip("0").rstrip(".")
    return f"{'-' * (seconds < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{fraction}"


def _general(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
    if isinstance(value, timedelta):
        return as_clock(value.total_seconds())
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


@lru_cache(256)
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _holds(value: float, test: re.Match[str]) -> bool:
    bound = float(test[2])
    return ("<" if value < bound else ">" if value > bound else "=") in test[1]


def _literal(token: str) -> str:
    if token.startswith("["):  # A currency with its locale, as in [$€-407], or else a colour or a condition.
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    if len(token) > 1 and token[0] in '"\\_*':
        return token[1:-1] if token[0] == '"' else token[1] if token[0] == "\\" else ""
    return token


def _number(value: float, tokens: list[str]) -> str:
    places = [at for at, token in enumerate(tokens) if token in _PLACES]
    if not places:
        return "".join(
            _general(value) if token.lower() in ("general", "@") else _literal(token) for token in tokens
        )
    if fraction := _FRACTION.search("".join(token[1:] if token == "\\ " else token for token in tokens)):
        return _fraction(value, fraction)
    start, end = places[0] - (tokens[places[0] - 1 : places[0]] == ["."]), places[-1] + 1
    number = Decimal(f"{value:.15g}").scaleb(2 * tokens.count("%"))
    # Each comma after the digits counts in thousands.
    while tokens[end : end + 1] == [","]:
        number, end = number.scaleb(-3), end + 1
    body = tokens[start : places[-1] + 1]
    exponent = ""
    if mark := next((token for token in body if token.lower() in ("e+", "e-")), None):
        body, digits = body[: body.index(mark)], len(body) - body.index(mark) - 1
        step = max(body.index(".") if "." in body else len(body), 1)
        power = number.adjusted() // step * step if number else 0
        number, exponent = number.scaleb(-power), f"{mark[0]}{power:+0{digits + 1}}"
    return "".join(
        [*map(_literal, tokens[:start]), _digits(number, body), exponent, *map(_literal, tokens[end:])]
    )


def _digits(number: Decimal, body: list[str]) -> str:
    point = body.index(".") if "." in body else len(body)
    before, after = body[:point], [token for token in body[point:] if token in _PLACES]
    whole, _, decimals = f"{_EXACT.quantize(number, Decimal(1).scaleb(-len(after))):f}".partition(".")
    decimals = decimals.rstrip("0").ljust(after.count("0"), "0")
    whole = whole.lstrip("0").rjust(before.count("0"), "0")
    if "," in before:
        whole = re.sub(r"(?<=[0-9])(?=(?:[0-9]{3})+$)", ",", whole)
    else:
        # Signs may stand between the digits, as in 000-0000. The first place takes all that are left.
        pieces, left = [], list(whole)
        for at, token in reversed(list(enumerate(before))):
            pieces.append(_literal(token) if token not in _PLACES else left.pop() if at and left else "")
        whole = "".join(left + pieces[::-1])
    return f"{whole}.{decimals}" if decimals else whole


def _fraction(value: float, code: re.Match[str]) -> str:
    below = (
        int(code[2])
        if code[2].isdecimal()
        else Fraction(value).limit_denominator(10 ** len(code[2]) - 1).denominator
    )
    whole, above = divmod(round(value * below), below) if code[1] else (0, round(value * below))
    return " ".join([str(whole)] * bool(whole or not above) + [f"{above}/{below}"] * bool(above))


def _moment(value: date | time | timedelta, tokens: list[str]) -> str:
    if isinstance(value, timedelta):
        if value.days < 0:
            return "-" + _moment(-value, tokens)
        moment = _EPOCH + min(value, timedelta(2_000_000))
    elif isinstance(value, time):
        moment = datetime.combine(_EPOCH, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    codes = [token.lower() for token in tokens]
    if "0" not in codes and moment.year < 9999:
        moment += timedelta(milliseconds=500)
    seconds = int((moment - _EPOCH).total_seconds())
    hour = moment.hour % 12 or 12 if "am/pm" in codes or "a/p" in codes else moment.hour
    fields = [
        (at, code.strip("[]")[0])
        for at, code in enumerate(codes)
        if re.fullmatch(r"\[?([ymdhs])\1*\]?", code)
    ]
    # An m is the minute after an hour or before a second, and otherwise the month.
    letters = ["", *(letter for _, letter in fields), ""]
    minutes = {
        at
        for (at, _), last, coming in zip(fields, letters, letters[2:], strict=False)
        if last == "h" or coming == "s"
    }
    pieces, fraction = [], iter(f"{moment.microsecond:06}")
    for at, (token, code) in enumerate(zip(tokens, codes, strict=True)):
        size = len(code.strip("[]"))
        if re.fullmatch(r"\[(h+|m+|s+)\]", code):
            pieces.append(f"{seconds // {'h': 3600, 'm': 60, 's': 1}[code[1]]:0{size}}")
        elif code[0] == "y":
            pieces.append(str(moment.year)[-2 if size < 3 else 0 :])
        elif code[0] in "md" and size > 2:
            pieces.append(
                moment.strftime({"m": "%b%B", "d": "%a%A"}[code[0]][slice(2) if size == 3 else slice(2, 4)])
            )
        elif code[0] in "mdhs":
            counts = {
                "m": moment.minute if at in minutes else moment.month,
                "d": moment.day,
                "h": hour,
                "s": moment.second,
            }
            pieces.append(f"{counts[code[0]]:0{min(size, 2)}}")
        elif code in ("am/pm", "a/p"):
            pieces.append(token.split("/")[moment.hour >= 12])
        else:
            pieces.append(next(fraction, "0") if code == "0" else _literal(token))
    return "".join(pieces).strip() if fields else _general(value)
