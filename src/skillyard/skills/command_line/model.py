"""What a script's parsers accept, as frozen data."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

Action = Literal["store", "flag", "count", "append", "extend"]
ValueType = Literal["string", "integer", "number", "boolean"]
REMAINDER = "..."


class Parameter(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    flag: str = ""  # Empty for a positional.
    action: Action = "store"
    type: ValueType = "string"
    nargs: int | str | None = None
    choices: tuple[Any, ...] = ()
    bounds: tuple[int, int] | None = None
    required: bool = False
    help: str = ""
    default: Any = None  # Set only where the script cannot tell this value from no value.
    off: str | None = ""  # The flag that says false: empty if saying nothing does, None if nothing can.

    @property
    def takes_list(self) -> bool:
        return self.action in ("append", "extend") or self.nargs not in (None, "?")


class Exclusive(msgspec.Struct, frozen=True):
    names: tuple[str, ...]
    required: bool


class Command(msgspec.Struct, frozen=True, omit_defaults=True):
    """One parser: the script's own, or a subcommand's."""

    names: tuple[str, ...] = ()  # Its name, then its aliases.
    help: str = ""
    parameters: tuple[Parameter, ...] = ()
    exclusive: tuple[Exclusive, ...] = ()
    subcommands: tuple["Command", ...] = ()
    needs_subcommand: bool = False
    flags: tuple[str, ...] = ()  # Every option string, hidden ones too: they decide what reads as a value.
    file_prefixes: str = ""
    abbreviates: bool = True

    def routes(self) -> Iterator[tuple[str, tuple["Command", ...]]]:
        """Each way to call this command: the subcommand's words, and the parsers on the way to it."""
        if not self.needs_subcommand:
            yield "", (self,)
        for subcommand in self.subcommands:
            for words, path in subcommand.routes():
                for name in subcommand.names:
                    yield f"{name} {words}".strip(), (self, *path)

    def defaults(self) -> dict[str, Any]:
        return {each.name: each.default for each in self.parameters if each.default is not None}
