"""Computes harmless operations on known values. Nothing outside these tables is ever called."""

import ast
import operator
import re
import textwrap
from collections.abc import Callable, Iterator, MappingView, Sized
from typing import Any

from .values import UNKNOWN, Argv, Budget, Class, Function, Object, Prose, Span, current, is_data, is_huge

MAX_SIZE = 1_000_000
MAX_ITEMS = 2_000
_NEVER_NONE = (Argv, Function, Object, Prose)

# A set is kept as a list, so that the schema's order is the same on every run.
_CONTAINERS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (list, tuple, dict, len, enumerate, zip, reversed)},
    **dict.fromkeys(("set", "frozenset"), lambda items=(): list(dict.fromkeys(items))),
}
_SCALARS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (sorted, range, str, int, float, bool, min, max)},
    "textwrap.dedent": textwrap.dedent,
}
FUNCTIONS = _CONTAINERS | _SCALARS
_TEXT_METHODS = {"join", "format", "replace", "lower", "upper", "title", "capitalize", "strip", "lstrip"}
_TEXT_METHODS |= {"rstrip", "split", "splitlines", "partition", "startswith", "endswith", "removeprefix"}
READING_METHODS = {"keys", "values", "items", "get", "copy"}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
# Fields that neither reach into attributes nor pad to a great width.
_UNSAFE_FORMAT = re.compile(r"\{(?!\w*\})")
_UNSAFE_PERCENT = re.compile(r"%(?![sdr%]|\.\df|\(\w+\)[sdr])")


def items_of(value: Any) -> list[Any] | None:
    """What a loop over the value would see, if that is known."""
    if isinstance(value, Class):
        return value.members
    if isinstance(value, list | tuple | dict | str | range) and len(value) <= MAX_ITEMS:
        return [current(item) for item in value]
    return None


class Evaluator:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget

    def apply(self, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        try:
            result = function(*args, **keywords)
            if isinstance(result, Iterator | MappingView):
                result = list(result)  # type: ignore[arg-type]
        except (TypeError, ValueError, LookupError, ArithmeticError):
            return UNKNOWN
        if isinstance(result, range) and result[MAX_ITEMS:]:
            return Span(result)
        if isinstance(result, str | list | tuple | dict):
            self.budget.spend(len(result) // (64 if isinstance(result, str) else 1))
        return UNKNOWN if is_huge(result) else result

    def function(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if not all(map(is_data, args)) or (keywords and name not in ("dict", "sorted")):
            return UNKNOWN
        self.budget.spend(sum(len(each) for each in args if isinstance(each, Sized)) // 4)
        if name in ("set", "frozenset", "sorted"):
            args = [list(each) if isinstance(each, dict) else each for each in args]
        elif name in _CONTAINERS:
            # They only move items about, so the items may be unknown. The keys of dict() may not.
            keys = list(args[0]) if name == "dict" and args and isinstance(args[0], list | tuple) else []
            return self.apply(FUNCTIONS[name], *args, **keywords) if self.budget.is_known(keys) else UNKNOWN
        known = self.budget.is_known([args, keywords])
        return self.apply(FUNCTIONS[name], *args, **keywords) if known else UNKNOWN

    def method(self, receiver: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(receiver, list | dict) and name in READING_METHODS and hasattr(receiver, name):
            return self.apply(getattr(receiver, name), *args) if self.budget.is_known(args[:1]) else UNKNOWN
        if not isinstance(receiver, str) or name not in _TEXT_METHODS:
            return UNKNOWN
        self.budget.spend(len(receiver) // 16)
        if name == "join":
            args = [items_of(each) for each in args]
        if name == "format" and _UNSAFE_FORMAT.search(receiver):
            return UNKNOWN
        if not self._fits(receiver, [args, keywords]):
            return UNKNOWN
        return self.apply(getattr(receiver, name), *args, **keywords)

    def operate(self, op: ast.AST, *operands: Any) -> Any:
        left, right = operands[0], operands[-1]
        if isinstance(op, ast.Is | ast.IsNot):
            return self._identical(left, right, isinstance(op, ast.Is))
        if isinstance(op, ast.Add) and any(isinstance(each, str | Prose) for each in operands):
            return self.concatenate(list(operands))
        if isinstance(op, ast.Add) and all(isinstance(each, list | tuple) for each in operands):
            return self.apply(operator.add, left, right)
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, dict | range):
            operands = (left, items_of(right) or UNKNOWN)
        if type(op) not in _OPERATORS or not self.budget.is_known(operands):
            return UNKNOWN
        if isinstance(op, ast.Mult) and not all(isinstance(each, int | float) for each in operands):
            return UNKNOWN
        is_template = isinstance(op, ast.Mod) and isinstance(left, str)
        if is_template and (_UNSAFE_PERCENT.search(left.replace("%%", "")) or not self._fits(left, right)):
            return UNKNOWN
        return self.apply(_OPERATORS[type(op)], *operands)

    def format(self, value: Any, conversion: int, spec: Any) -> Any:
        if not isinstance(spec, str) or re.search(r"\d{3}", spec) or not self.budget.is_known(value):
            return value if isinstance(value, Prose) else UNKNOWN
        convert = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(conversion)
        return self.apply(lambda: format(convert(value) if convert else value, spec))

    def concatenate(self, parts: list[Any]) -> str | Prose:
        texts = [p if isinstance(p, str) else p.text if isinstance(p, Prose) else "…" for p in parts]
        self.budget.spend(sum(map(len, texts)) // 64)
        text = "".join(texts)
        return text if all(isinstance(part, str) for part in parts) else Prose(text)

    def _fits(self, text: str, operands: Any) -> bool:
        """Whether the operands are known, and small enough to be repeated at each character of the text."""
        leaves = list(self.budget.leaves(operands))
        size = sum(len(leaf) + 1 if isinstance(leaf, str) else 24 for leaf in leaves)
        return all(map(is_data, leaves)) and len(text) * size <= MAX_SIZE

    @staticmethod
    def _identical(left: Any, right: Any, wanted: bool) -> Any:
        if (right is None or isinstance(right, bool)) and (is_data(left) or isinstance(left, _NEVER_NONE)):
            return (left is right) == wanted
        return UNKNOWN
