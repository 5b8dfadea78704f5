"""Turns recorded parsers into a CommandLine, naming each parameter."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

from skillyard.skills.command_line import CommandLine
from skillyard.skills.command_line.model import REMAINDER, Command, Exclusive

from .parameters import describe, one_line, text_of
from .parsers import SUPPRESS, Argument, Parser, setting
from .values import Budget, Uncertain

MAX_ROUTES = 1_000
MAX_NESTING = 8
_RESERVED = ("args", "stdin")


def summarise(root: Parser, budget: Budget, *, intermixed: bool, inspects_argv: bool) -> CommandLine:
    summary = _Summary(budget, inspects_argv)
    command = summary.command(root, [], "", {}, 0)
    if any(islice(command.routes(), MAX_ROUTES, None)):
        raise Uncertain("too many subcommands")
    selector = ""
    if root.subparsers and command.subcommands:
        dest = root.subparsers.settings.get("dest")
        wishes = [_identifier(dest)] if isinstance(dest, str) else []
        selector = next(
            name for name in _names(*wishes, "command", "subcommand") if name not in summary.names
        )
    return CommandLine(command, text_of(root.settings.get("description")), selector, intermixed)


class _Summary:
    def __init__(self, budget: Budget, inspects_argv: bool) -> None:
        self.budget = budget
        self.inspects_argv = inspects_argv
        self.names: set[str] = set()

    def command(
        self, parser: Parser, names: list[str], help_text: str, inherited: dict[str, Argument], depth: int
    ) -> Command:
        if depth > MAX_NESTING:
            raise Uncertain("subcommands nest too deeply")
        self.budget.spend(len(inherited) + len(parser.arguments) + len(parser.flags))
        taken = dict(inherited)
        offered = {each: self._name(each, taken) for each in parser.arguments if _is_offered(each)}
        subparsers = parser.subparsers
        children = subparsers.commands if subparsers else []
        if children and any(
            (each.settings.get("nargs") == REMAINDER)
            or (not each.flags and isinstance(each.settings.get("nargs"), str))
            for each in parser.arguments
        ):
            raise Uncertain("an argument would swallow the subcommand")
        words = [word for aliases, _, _ in children for word in aliases]
        if len(set(words)) < len(words):
            raise Uncertain("a subcommand declared twice")

        groups = [
            Exclusive(members, setting(group, "required", bool, False))
            for group in parser.exclusive
            if (members := tuple(offered[each] for each in group.members or () if each in offered))
        ]
        # The schema gives each member a list of the others.
        self.budget.spend(sum(len(group.names) ** 2 for group in groups))
        grouped = {name for group in groups for name in group.names}
        dests = Counter(self._dests(parser, depth))
        parameters = []
        for argument, name in offered.items():
            alone = not self.inspects_argv and name not in grouped and dests[argument.dest] == 1
            parameters.append(describe(argument, name, parser, self.budget, keeps_default=alone))
        return Command(
            names=tuple(names),
            help=help_text,
            parameters=tuple(parameters),
            exclusive=tuple(groups),
            subcommands=tuple(
                self.command(child, aliases, self._help(text, child), taken, depth + 1)
                for aliases, text, child in children
            ),
            needs_subcommand=bool(subparsers and children and setting(subparsers, "required", bool, False)),
            flags=tuple(parser.flags),
            file_prefixes=setting(parser, "fromfile_prefix_chars", str, ""),
            abbreviates=parser.settings.get("allow_abbrev") is not False,
        )

    def _help(self, text: object, parser: Parser) -> str:
        text = text or parser.settings.get("description")
        return one_line(text_of(text), self.budget)

    def _dests(self, parser: Parser, depth: int) -> Iterator[str]:
        """Every name that this parser or a subcommand of it writes."""
        self.budget.spend(1 + len(parser.arguments))
        yield from (each.dest for each in parser.arguments)
        for _, _, child in parser.subparsers.commands if parser.subparsers and depth <= MAX_NESTING else ():
            yield from child.defaults
            yield from self._dests(child, depth + 1)

    def _name(self, argument: Argument, taken: dict[str, Argument]) -> str:
        takes_value = argument.settings.get("action") in (None, "store", "append", "extend")
        is_short = len(argument.flag) == 2
        wish = _identifier(
            argument.dest if not argument.flags or (is_short and takes_value) else argument.flag
        )
        for name in _names(wish, f"{wish}_option" if argument.flags else wish):
            self.budget.spend()
            holder = taken.get(name)
            # A subcommand that repeats its parent's option means the same thing by it.
            if not holder or (
                argument.flags and (holder.flag, holder.dest) == (argument.flag, argument.dest)
            ):
                break
        taken[name] = argument
        self.names.add(name)
        return name


def _is_offered(argument: Argument) -> bool:
    settings = argument.settings
    hidden = settings.get("help") == SUPPRESS and argument.flags and not settings.get("required")
    return not hidden and settings.get("action") not in ("help", "version")


def _identifier(text: str) -> str:
    name = re.sub(r"\W", "_", text.lstrip("-")) or "value"
    return f"script_{name}" if name in _RESERVED else name


def _names(*wishes: str) -> Iterator[str]:
    yield from wishes
    yield from (f"{wishes[0]}_{number}" for number in count(2))
