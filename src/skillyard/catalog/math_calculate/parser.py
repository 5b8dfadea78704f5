"""The grammar of an expression, evaluated as it is read. What has two readings is refused."""

import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from skillyard import SkillLimitError, SkillValidationError

from .arithmetic import Number, bounded, factorial, power, require_digits
from .functions import AGGREGATES, CONSTANTS, FUNCTIONS
from .tokens import Token, tokenize

MAX_LENGTH = 100_000
MAX_NESTING = 100

_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS = {
    "*": operator.mul,
    "of": operator.mul,
    "/": operator.truediv,
    "//": lambda left, right: FUNCTIONS["floor"](left / right),
    "mod": operator.mod,
}
_SUFFIXES: dict[str, Callable[..., Number]] = {
    "!": factorial,
    "percent": lambda value: value / 100,
    "°": math.radians,
}
_CLOSERS = {"(": ")", "[": "]"}


def evaluate(expression: str) -> Number:
    if len(expression) > MAX_LENGTH:
        raise SkillLimitError(f"The expression has over {MAX_LENGTH:,} characters. Work it out in parts.")
    parser = _Parser(expression)
    value = parser.sum()
    parser.expect("end", "an operator")
    return value


class _Parser:
    def __init__(self, expression: str) -> None:
        self.source = expression
        self.tokens = tokenize(expression)
        self.index = 0
        self.depth = 0

    @property
    def ahead(self) -> Token:
        return self.tokens[self.index]

    def take(self, *kinds: str) -> Token | None:
        token = self.ahead
        if token.kind not in kinds:
            return None
        self.index += 1
        return token

    def expect(self, kind: str, wanted: str) -> None:
        if not self.take(kind):
            raise self.unexpected(wanted)

    def unexpected(self, wanted: str) -> SkillValidationError:
        token = self.ahead
        found = f"has {token.text[:40]!r} at character {token.position + 1}" if token.text else "ends"
        return SkillValidationError(
            f"The expression {found} where {wanted} should be. Only arithmetic works, as in 2 * (3 + 4)."
        )

    def quote(self, first: int) -> str:
        text = self.source[self.tokens[first].position : self.ahead.position].strip()
        return repr(text if len(text) <= 80 else f"{text[:38]} … {text[-38:]}")

    def apply(self, first: int, function: Callable[..., Number | int], *arguments: Number) -> Number:
        """The result of one step, or an error that quotes the step from its token `first`."""
        try:
            return bounded(function(*arguments))
        except ZeroDivisionError:
            raise SkillValidationError(f"{self.quote(first)} divides by zero.") from None
        except OverflowError:
            raise SkillLimitError(
                f"{self.quote(first)} overflows: only whole numbers can pass 1.8e308. Use logarithms instead."
            ) from None
        except SkillLimitError as error:
            raise SkillLimitError(f"{self.quote(first)} {error}") from None
        except ValueError as error:
            reason = str(error).replace("math domain error", "an argument is outside the function's domain")
            raise SkillValidationError(f"{self.quote(first)} is undefined: {reason}.") from None

    def sum(self) -> Number:
        first = self.index
        value = self.product()
        all_percentages = self.was_percentage(first)
        while sign := self.take(*_SUMS):
            start = self.index
            term = self.product()
            if not self.was_percentage(start):
                all_percentages = False
            elif not all_percentages and value != 1:  # For 1 + 5%, both readings agree.
                raise SkillValidationError(
                    f"{self.quote(first)} is ambiguous. Say what the percentage is of, as in 80 * (1 + 5%)."
                )
            value = self.apply(first, _SUMS[sign.kind], value, term)
        return value

    def was_percentage(self, first: int) -> bool:
        kinds = [token.kind for token in self.tokens[first : self.index]]
        return "percent" in kinds[-2:] and not {"*", "of", "/"}.intersection(kinds)

    def product(self) -> Number:
        first = self.index
        value = self.signed()
        divided = False
        while True:
            if sign := self.take(*_PRODUCTS):
                divided = sign.kind not in ("*", "of")
            elif self.ahead.kind not in ("name", "(", "[", "√"):
                return value
            factor = self.signed()
            if divided and not sign:
                raise SkillValidationError(
                    f"{self.quote(first)} is ambiguous. Add brackets, as in a/(b*c) or (a/b)*c."
                )
            value = self.apply(first, _PRODUCTS[sign.kind if sign else "*"], value, factor)

    def signed(self) -> Number:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise SkillLimitError(f"The expression nests over {MAX_NESTING} deep. Work it out in parts.")
        first = self.index
        if self.take("-"):
            value = -self.signed()
        elif self.take("+"):
            value = self.signed()
        elif self.take("√"):
            value = self.apply(first, FUNCTIONS["sqrt"], self.open_operand(first))
        else:
            value = self.atom()
            while suffix := self.take(*_SUFFIXES):
                value = self.apply(first, _SUFFIXES[suffix.kind], value)
            if sign := self.take("**"):
                exponent = self.open_operand(first) if sign.text in ("^", "**") else self.atom()
                value = self.apply(first, power, value, exponent)
        self.depth -= 1
        return value

    def open_operand(self, first: int) -> Number:
        """An exponent or a radicand, whose end must be plain: e^2pi and √2pi each have two readings."""
        value = self.signed()
        if self.ahead.text in CONSTANTS and self.tokens[self.index - 1].kind != ")":
            self.index += 1
            raise SkillValidationError(f"{self.quote(first)} is ambiguous. Add brackets, or a *.")
        return value

    def atom(self) -> Number:
        first = self.index
        if token := self.take("number"):
            if re.match(r"0\d", token.text):
                raise SkillValidationError(
                    f"{self.quote(first)} starts with a zero, like part of a date or of a longer number. "
                    "Write numbers as in 1234.5."
                )
            return self.apply(first, lambda: _number(token.text))
        if opener := self.take(*_CLOSERS):
            value = self.sum()
            self.expect(_CLOSERS[opener.kind], f"an operator or {_CLOSERS[opener.kind]!r}")
            return value
        if not (name := self.take("name")):
            raise self.unexpected("a number")
        return CONSTANTS[name.text] if name.text in CONSTANTS else self.call(name.text, first)

    def call(self, name: str, first: int) -> Number:
        if name not in FUNCTIONS:
            raise _unknown_name(name)
        self.expect("(", f"the '(' of {name}(…)")
        listed = name in AGGREGATES and self.take("[")
        arguments = [self.sum()]
        while self.take(","):
            arguments.append(self.sum())
        if listed:
            self.expect("]", "an operator or ']'")
        self.expect(")", "an operator or ')'")
        try:
            return self.apply(first, FUNCTIONS[name], *arguments)
        except TypeError:
            raise SkillValidationError(
                f"{self.quote(first)} gives {name} the wrong number of arguments. Commas separate arguments, "
                "so write numbers as in 1234.5."
            ) from None


def _number(text: str) -> Fraction:
    if text.startswith(("0x", "0b", "0o")):
        return Fraction(int(text, 0))
    require_digits(abs(float(text.partition("e")[2] or 0)))
    return Fraction(Decimal(text))


def _unknown_name(name: str) -> SkillValidationError:
    from difflib import get_close_matches

    known = sorted([*CONSTANTS, *FUNCTIONS])
    nearest = get_close_matches(name[:40], known, n=1, cutoff=0.7)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"It knows numbers and: {', '.join(known)}."
    return SkillValidationError(f"The calculator has no function or constant {name[:40]!r}. {hint}")
