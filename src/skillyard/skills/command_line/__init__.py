"""A script's command line: its JSON Schema, and the way back from arguments to words."""

from typing import Any

import msgspec

from .model import Command
from .schema import object_schema
from .words import Speller


class CommandLine(msgspec.Struct, frozen=True, omit_defaults=True):
    root: Command
    description: str = ""
    selector: str = ""  # The property that picks the subcommand.
    intermixed: bool = False

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the object that `argv` takes."""
        return object_schema(self.root, self.selector)

    def argv(self, arguments: dict[str, Any]) -> list[str]:
        """The words that give the script these arguments, which are valid by `schema()`.

        Raises:
            ValueError: No command line can say this to the script.
        """
        # A filled-in default is left for the script to supply.
        defaults = self.root.defaults()
        given = {name: value for name, value in arguments.items() if _is_given(value, defaults.get(name))}
        chosen = given.pop(self.selector, "")
        routes = dict(self.root.routes())
        if chosen not in routes:
            raise ValueError(f"Set '{self.selector}' to one of: {', '.join(filter(None, routes))}.")
        path = routes[chosen]
        # A subcommand overwrites what its parent parsed, so an option of both goes to the subcommand.
        owners = {parameter.name: command for command in path for parameter in command.parameters}
        for name in given:
            if name not in owners:
                raise ValueError(self._misplaced(name, chosen))
        words: list[str] = []
        for depth, (command, word) in enumerate(zip(path, ["", *chosen.split()], strict=True)):
            values = {
                each.name: given[each.name]
                for each in command.parameters
                if each.name in given and (each.required or owners[each.name] is command)
            }
            speller = Speller(path[: depth + 1], last=command is path[-1], intermixed=self.intermixed)
            words += [word] * bool(depth) + speller.spell(values)
        return words

    def _misplaced(self, name: str, chosen: str) -> str:
        takers = [
            words
            for words, path in self.root.routes()
            if any(each.name == name for command in path for each in command.parameters)
        ]
        if not takers:
            return f"The script has no parameter '{name}'. Leave it out."
        cause = f"'{chosen}' does not take '{name}'" if chosen else f"'{name}' belongs to a subcommand"
        return f"{cause}. Leave it out, or set '{self.selector}' to one of: {', '.join(takers)}."


def _is_given(value: object, default: object) -> bool:
    # True equals 1, but means the flag without a value.
    return value is not None and (value != default or isinstance(value, bool) != isinstance(default, bool))
