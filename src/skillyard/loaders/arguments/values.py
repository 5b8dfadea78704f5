"""What the reader knows of a script's values, and the limits on finding out."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

MAX_STEPS = 300_000


class Uncertain(Exception):
    """The script's command line cannot be read with certainty."""


class Unknown:
    """A value that only running the script would tell."""


UNKNOWN = Unknown()
SPOILED = Unknown()  # The sole content of a list or dict that may have been changed.


@dataclass(frozen=True)
class Prose(Unknown):
    """Text with gaps, good enough for help and for nothing else."""

    text: str


@dataclass(frozen=True)
class Imported(Unknown):
    """A module, a builtin or a member of one, by its dotted name."""

    name: str


@dataclass(frozen=True)
class Argv(Unknown):
    """`sys.argv[start:]`."""

    start: int


@dataclass(frozen=True)
class Span(Unknown):
    """A range too long to list."""

    numbers: range


@dataclass(eq=False)
class Scope:
    parent: "Scope | None" = None
    names: dict[str, Any] = field(default_factory=dict)
    outer: dict[str, "Scope"] = field(default_factory=dict)  # Names declared global or nonlocal.

    def chain(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def lookup(self, name: str) -> Any:
        return next((each.names[name] for each in self.chain() if name in each.names), Imported(name))


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]
    decorators: set[str]
    owner: "Class | None" = None


@dataclass(eq=False)
class Object:
    """Something with attributes. `born` is the reader's clock when it was made."""

    born: int
    cls: "Class | None" = None
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Class(Object):
    """`cls` is its base among the script's own classes, and `foreign` names the others."""

    foreign: frozenset[str] = frozenset()
    members: list[Object] | None = None  # Of an enum.

    def lineage(self) -> Iterator["Class"]:
        cls: Class | None = self
        while cls:
            yield cls
            cls = cls.cls

    def find(self, name: str) -> Any:
        return next((each.attributes[name] for each in self.lineage() if name in each.attributes), UNKNOWN)


@dataclass(frozen=True)
class Method(Unknown):
    receiver: Any
    target: Function | str


@dataclass(frozen=True)
class Super(Unknown):
    receiver: Any
    base: Class | None


def is_data(value: object) -> bool:
    return value is None or isinstance(value, str | int | float | list | tuple | dict | range)


def is_huge(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() > 63


def current(value: Any) -> Any:
    """The value, unless it is a container that has been spoiled since it was stored."""
    spoiled = isinstance(value, list | dict) and next(iter(value), None) is SPOILED
    return UNKNOWN if spoiled else value


def truth(value: object) -> bool | None:
    return bool(value) if is_data(value) else None


def either(values: list[Any]) -> Any:
    """What is known of a value that is one of these."""
    first = values[0]
    simple = isinstance(first, str | int | float | Imported | Argv)
    same = all(each is first or (simple and type(each) is type(first) and each == first) for each in values)
    return first if same else UNKNOWN


class Budget:
    """Counts all work, and so serves as the reader's clock too."""

    def __init__(self) -> None:
        self.steps = 0

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Uncertain("too much work")

    def leaves(self, value: Any) -> Iterator[Any]:
        """Everything in nested containers, paid for by size, since a few lines can nest exponentially."""
        pending = [value]
        while pending:
            item = pending.pop()
            self.spend(1 + len(item) // 64 if isinstance(item, str | range) else 1)
            if isinstance(item, list | tuple | dict):
                self.spend(len(item))
                pending += [*item, *item.values()] if isinstance(item, dict) else item
            else:
                yield item

    def is_known(self, value: Any) -> bool:
        return all(map(is_data, self.leaves(value)))
