"""Stand-ins for argparse's objects, which record what a script declares."""

from dataclasses import dataclass, field
from typing import Any

from .values import UNKNOWN, Budget, Imported, Object, Uncertain

MAX_NAME = 200
SUPPRESS = Imported("argparse.SUPPRESS")
PARSING = {"parse_args", "parse_known_args", "parse_intermixed_args", "parse_known_intermixed_args"}
DECLARING = {"add_argument", "add_argument_group", "add_mutually_exclusive_group", "set_defaults"}
DECLARING |= {"add_subparsers", "add_parser"}
# These may be called, replaced or overridden with no effect on what the parser accepts.
REPORTING = {"error", "exit", "print_help", "print_usage", "format_help", "format_usage", "_print_message"}
COSMETIC = {"prog", "usage", "description", "epilog", "formatter_class", "title", "metavar", "completer"}
_SETTINGS = ("prog", "usage", "description", "epilog", "parents", "formatter_class", "prefix_chars")


@dataclass(eq=False)
class Declaration(Object):
    """A part of a parser. `settings` holds the keywords that it was made with."""

    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Argument(Declaration):
    flags: list[str] = field(default_factory=list)

    @property
    def dest(self) -> Any:
        if self.settings.get("dest") is not None:
            return self.settings["dest"]
        return self.flag.lstrip("-").replace("-", "_")

    @property
    def flag(self) -> str:
        return next((flag for flag in self.flags if flag.startswith("--")), "".join(self.flags[:1]))


@dataclass(eq=False)
class Subparsers(Declaration):
    commands: list[tuple[list[str], Any, "Parser"]] = field(default_factory=list)  # Names, help, parser.


@dataclass(eq=False)
class Parser(Declaration):
    arguments: list[Argument] = field(default_factory=list)
    flags: dict[str, Argument] = field(default_factory=dict)
    exclusive: list["Group"] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)
    subparsers: Subparsers | None = None

    def configure(self, args: list[Any], keywords: dict[str, Any], budget: Budget) -> None:
        self.settings = dict(zip(_SETTINGS, args, strict=False)) | keywords
        if args[len(_SETTINGS) :] or self.settings.get("prefix_chars", "-") != "-":
            raise Uncertain("options that start with something other than a dash")
        if setting(self, "add_help", bool, True):
            self.add_argument(["-h", "--help"], {"action": "help"})
        for parent in setting(self, "parents", list | tuple, ()):
            if not isinstance(parent, Parser) or parent.subparsers or parent is self:
                raise Uncertain("an unknown parent parser")
            budget.spend(sum(map(len, (parent.flags, parent.arguments, parent.exclusive, parent.defaults))))
            # As in argparse, parent and child share the very same arguments.
            for argument in parent.arguments:
                self._register(argument)
            self.exclusive += parent.exclusive
            self.defaults |= parent.defaults

    def add_argument(self, names: list[Any], keywords: dict[str, Any]) -> Argument:
        names = names or [keywords.get("dest")]
        if not all(map(is_name, names)):
            raise Uncertain("an argument of unknown name")
        argument = Argument(self.born, settings=dict(keywords))
        if all(name.startswith("-") for name in names):
            argument.flags = names
        elif len(names) == 1 and not self.subparsers:
            argument.settings["dest"] = names[0]
        else:
            raise Uncertain("a positional with two names, or after the subcommand")
        if not is_name(argument.dest):
            raise Uncertain("an unknown dest")
        if argument.dest in self.defaults:
            argument.settings.setdefault("default", self.defaults[argument.dest])
        elif self.settings.get("argument_default") is not None:
            argument.settings.setdefault("default", self.settings["argument_default"])
        self._register(argument)
        return argument

    def _register(self, argument: Argument) -> None:
        flags = list(argument.flags)
        if argument.settings.get("action") == Imported("argparse.BooleanOptionalAction"):
            flags += [f"--no-{flag[2:]}" for flag in flags if flag.startswith("--")]
        for flag in flags:
            if earlier := self.flags.get(flag):
                if self.settings.get("conflict_handler") != "resolve" or flag not in earlier.flags:
                    raise Uncertain("an option declared twice")
                earlier.settings["dest"] = earlier.dest
                earlier.flags = [each for each in earlier.flags if each != flag]
                if not earlier.flags:
                    self.arguments.remove(earlier)
            self.flags[flag] = argument
        self.arguments.append(argument)

    def set_defaults(self, keywords: dict[str, Any]) -> None:
        self.defaults |= keywords
        for argument in self.arguments:
            if argument.dest in keywords:
                argument.settings["default"] = keywords[argument.dest]

    def forget_defaults(self) -> None:
        self.settings["argument_default"] = UNKNOWN
        self.set_defaults({argument.dest: UNKNOWN for argument in self.arguments})


@dataclass(eq=False, kw_only=True)
class Group(Declaration):
    parser: Parser
    members: list[Argument] | None = None  # Of a mutually exclusive group.


def is_name(value: object) -> bool:
    return isinstance(value, str) and len(value) <= MAX_NAME and bool(value.strip("-")) and "=" not in value


def setting(declaration: Declaration, name: str, kind: Any, default: Any) -> Any:
    """A keyword that must be known for the command line to be."""
    value = declaration.settings.get(name)
    if value is None:
        return default
    if not isinstance(value, kind):
        raise Uncertain(f"an unknown {name}")
    return value


def declare(receiver: Parser | Group, method: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    """Record a call of one of argparse's declaring methods, and return what it would."""
    parser = receiver.parser if isinstance(receiver, Group) else receiver
    members = receiver.members if isinstance(receiver, Group) else None
    if method == "add_argument":
        argument = parser.add_argument(args, keywords)
        if members is not None:
            members.append(argument)
        return argument
    if method == "add_argument_group" and members is None:
        return Group(parser.born, parser=parser)
    if method == "add_mutually_exclusive_group" and members is None:
        parser.exclusive.append(Group(parser.born, settings=keywords, parser=parser, members=[]))
        return parser.exclusive[-1]
    if method == "add_subparsers" and not parser.subparsers:
        parser.subparsers = Subparsers(parser.born, settings={"parser_class": parser.cls} | keywords)
        if "action" not in keywords:
            return parser.subparsers
    raise Uncertain(f"an unusual {method}")
