"""Finds the command among the words, and parses the rest with that command's parser."""

import argparse
import re
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from skillyard.cli.commands import COMMANDS
from skillyard.cli.options import add_shared_options
from skillyard.skills.errors import SkillValidationError, did_you_mean

_OVERVIEW = """Skillyard runs skills for AI agents: found, validated, confined and bounded.

commands:
{commands}

Try:  skillyard run math_calculate expression=2**64
`skillyard COMMAND --help` explains a command."""


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, usage: str | None = None) -> None:
        # An abbreviation would change its meaning whenever an option is added.
        super().__init__(
            prog, usage, description, allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter
        )

    def error(self, message: str) -> NoReturn:
        raise SkillValidationError(
            f"{message[0].upper()}{message[1:].rstrip('.')}. See `{self.prog} --help`."
        )

    def refuse(self, word: str) -> NoReturn:
        if not word.startswith("-"):
            self.error(f"{word[:200]!r} is one word too many. Put quotes around a value that has spaces")
        option = word.partition("=")[0]
        hint = did_you_mean(option, re.findall(r"(?:^  |, )(--?\w[\w-]*)", self.format_help(), re.MULTILINE))
        if not hint and self.get_default("script_arguments") is not None:
            hint = " Write a skill's parameters as KEY=VALUE, and a script's own arguments after `--`."
        raise SkillValidationError(
            f"`{self.prog}` has no option {option[:200]}.{hint or f' See `{self.prog} --help`.'}"
        )

    def takes_value(self, word: str) -> bool:
        """An option that takes a value is an error without one."""
        if word.startswith("--") and word != "--help" and "=" not in word:
            try:
                self.parse_known_args([word])
            except SkillValidationError:
                return True
        return False


def parse(words: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    before, after = split_at_dashes(words)
    name = _take_command(before)
    command = import_module(f"skillyard.cli.commands.{name}")
    parser = Parser(f"skillyard {name}", command.__doc__ or COMMANDS[name])
    command.add_arguments(parser)
    add_shared_options(parser)
    parser.set_defaults(command_name=name)
    if parser.get_default("script_arguments") is not None:
        parser.set_defaults(script_arguments=after)
    elif after:
        before += ["--", *after]
    parser.set_defaults(typed=before)
    args, unknown = parser.parse_known_intermixed_args(before)
    if unknown:
        parser.refuse(unknown[0])
    return command, args


def split_at_dashes(words: list[str]) -> tuple[list[str], list[str]]:
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end + 1 :]


def _take_command(words: list[str]) -> str:
    """Removes the command's name from the words. With none, shows the help or the version, and exits."""
    commands = "\n".join(f"  {name:<8} {summary}" for name, summary in COMMANDS.items())
    parser = Parser("skillyard", _OVERVIEW.format(commands=commands), "skillyard COMMAND [OPTION ...]")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    add_shared_options(parser)
    free = [
        index
        for index, word in enumerate(words)
        if not word.startswith("-") and not (index and parser.takes_value(words[index - 1]))
    ]
    for index in free:
        word = words[index]
        if word in COMMANDS:
            return words.pop(index)
        if word == "help":
            words[index] = "--help"
            return _take_command(words)
        # After an option that only the command knows, the word may be that option's value.
        if not (index and words[index - 1].startswith("-") and COMMANDS.keys() & words[index:]):
            hint = did_you_mean(word, COMMANDS) or f" The commands are: {', '.join(COMMANDS)}."
            raise SkillValidationError(f"There is no command {word[:200]!r}.{hint}")
    if words and parser.parse_known_args(words)[0].version:
        from importlib.metadata import version

        print(f"skillyard {version('skillyard')}")
    elif words:
        parser.error(f"name a command: {', '.join(COMMANDS)}")
    else:
        parser.print_help()
    raise SystemExit
