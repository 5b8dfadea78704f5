"""Spells one parser's arguments as words that argparse, from Python 3.11 on, reads back unchanged."""

import re
from decimal import Decimal
from typing import Any

from .model import REMAINDER, Command, Parameter

_NEGATIVE_NUMBER = re.compile(r"-\d+|-\d*\.\d+")
_PARSERS = {"integer": int, "number": float}


class Speller:
    def __init__(self, path: tuple[Command, ...], *, last: bool, intermixed: bool) -> None:
        self.path = path
        self.command = path[-1]
        self.last = last
        self.intermixed = intermixed
        self.file_prefixes = tuple("".join(command.file_prefixes for command in path))

    def spell(self, values: dict[str, Any]) -> list[str]:
        options: list[tuple[Parameter, list[str]]] = []
        positionals: list[tuple[Parameter, list[str]]] = []
        for parameter in self.command.parameters:
            value = values.get(parameter.name)
            if not parameter.flag:
                positionals.append((parameter, [] if value is None else _texts(parameter, value)))
            elif value is not None:
                options += [(parameter, words) for words in self._uses(parameter, value)]
        self._check_presence({parameter.name for parameter, words in options + positionals if words})
        # Options that would swallow the next word go first, so that another option ends them. The sort keeps
        # the uses of one option in order.
        greedy = {parameter.name for parameter, words in options if _is_open(parameter, words)}
        options.sort(key=lambda use: (use[0].nargs == REMAINDER, use[0].name not in greedy))
        return self._arrange(options, _allot(positionals))

    def _arrange(
        self, options: list[tuple[Parameter, list[str]]], positionals: list[tuple[Parameter, str]]
    ) -> list[str]:
        flags = [word for _, words in options for word in words]
        texts = [text for _, text in positionals]
        for parameter, text in positionals:
            self._check_not_a_file(parameter, text)
        # Once a positional has been read, argparse hands the remainder over as it is.
        rest = [index for index, (each, _) in enumerate(positionals) if each.nargs == REMAINDER and index]
        for index in rest:
            self._check_unambiguous(texts[index], self.path)
        dashed = [use for use in positionals[: len(texts) - len(rest)] if not self._is_value(use[1])]
        has_remainder = any(each.nargs == REMAINDER and not each.flag for each in self.command.parameters)
        if self.last and not dashed and not has_remainder:
            # Without "--", raw arguments can still follow.
            return texts + flags

        unended = options[-1][0] if options and _is_open(*options[-1]) else None
        if unended and not texts and self.last:
            unended = None
        if not dashed and not unended:
            return flags + texts
        takes_separator = texts and not self.intermixed and positionals[0][0].nargs != REMAINDER
        if takes_separator and not any(each.nargs == REMAINDER for each, _ in options):
            return [*flags, "--", *texts]
        if dashed:
            raise _read_as_option(*dashed[0])
        name = options[-1][0].name
        raise ValueError(
            f"The script would read the word after '{name}' as one of its values. "
            f"Give '{name}' exactly one value, or leave it out."
        )

    def _uses(self, parameter: Parameter, value: Any) -> list[list[str]]:
        """The words of each use of an option."""
        match parameter.action:
            case "flag":
                if not isinstance(value, bool):
                    raise ValueError(f"'{parameter.name}' is a switch here. Give true or false.")
                flag = parameter.flag if value else parameter.off
                if flag is None:
                    raise ValueError(f"The script has no way to turn '{parameter.name}' off. Leave it out.")
                uses = [[flag]] if flag else []
            case "count":
                uses = [[parameter.flag]] * int(_text(parameter, value))
            case "extend":
                items, size = _as_list(value), parameter.nargs if isinstance(parameter.nargs, int) else 1
                uses = [self._use(parameter, items[at : at + size]) for at in range(0, len(items), size)]
            case "append":
                uses = [self._use(parameter, item) for item in _as_list(value)]
            case "store":
                uses = [self._use(parameter, value)]
        uses = [words for words in uses if words]
        for words in uses:
            self._check_unambiguous(words[0], self.path[:-1])
        return uses

    def _use(self, parameter: Parameter, value: Any) -> list[str]:
        if parameter.nargs == "?" and isinstance(value, bool) and parameter.type != "boolean":
            return [parameter.flag] if value else []
        texts = _texts(parameter, value)
        if len(texts) == 1 and parameter.nargs != REMAINDER:
            text = texts[0]
            if text.startswith(("-", *self.file_prefixes)) or (text and parameter.nargs in ("?", "*", "+")):
                return [f"{parameter.flag}={text}"]
        for text in texts:
            self._check_not_a_file(parameter, text)
            if parameter.nargs == REMAINDER:
                self._check_unambiguous(text, self.path)
            elif not self._is_value(text):
                raise _read_as_option(parameter, text)
        return [parameter.flag, *texts]

    def _is_value(self, text: str) -> bool:
        """Whether the word, standing alone, is sure not to be taken for an option."""
        if not text.startswith("-") or text == "-":
            return True
        head = text.partition("=")[0]
        flags = [flag for command in self.path for flag in command.flags]
        if any(flag.startswith(head) or flag == text[:2] for flag in flags):
            return False
        if _NEGATIVE_NUMBER.fullmatch(text):
            return not any(_NEGATIVE_NUMBER.match(flag) for flag in flags)
        return " " in text

    def _check_presence(self, present: set[str]) -> None:
        for parameter in self.command.parameters:
            if parameter.required and parameter.name not in present:
                fix = "Set it to true" if parameter.action == "flag" else "Give it a value"
                raise ValueError(f"The script requires '{parameter.name}'. {fix}.")
        for group in self.command.exclusive:
            found = [f"'{name}'" for name in group.names if name in present]
            if len(found) > 1:
                raise ValueError(f"{' and '.join(found)} exclude each other. Give only one of them.")
            if group.required and not found:
                raise ValueError(f"The script requires one of: {', '.join(group.names)}. Give one.")

    def _check_not_a_file(self, parameter: Parameter, text: str) -> None:
        if text.startswith(self.file_prefixes):
            raise ValueError(
                f"The script would read {text!r} in '{parameter.name}' as a file of arguments. "
                f"Give a value that does not start with {text[0]!r}; for a path, put './' before it."
            )

    @staticmethod
    def _check_unambiguous(word: str, commands: tuple[Command, ...]) -> None:
        # A parser tries even the words that it only passes on as abbreviations of its own options.
        head = word.partition("=")[0]
        for command in commands:
            if word == "-" or head in command.flags or (word[:2] == "--" and not command.abbreviates):
                continue
            matches = [flag for flag in command.flags if flag.startswith(head) or flag == word[:2]]
            if word.startswith("-") and len(matches) > 1:
                raise ValueError(
                    f"The script cannot tell {head!r} from {' or '.join(matches)}. Leave it out."
                )


def _is_open(parameter: Parameter, words: list[str]) -> bool:
    """Whether this use of an option would take one more word."""
    if words[0] != parameter.flag:
        return False
    return parameter.nargs in ("*", "+", REMAINDER) or (parameter.nargs == "?" and len(words) == 1)


def _allot(positionals: list[tuple[Parameter, list[str]]]) -> list[tuple[Parameter, str]]:
    """The positional words, once it is sure that argparse will share them out as they were given."""
    spare = ""  # A later positional that holds more words than it must.
    words: list[tuple[Parameter, str]] = []
    for parameter, texts in reversed(positionals):
        if spare and parameter.nargs == "?" and not texts:
            if parameter.default is None:
                raise ValueError(f"'{spare}' comes after '{parameter.name}'. Give '{parameter.name}' too.")
            texts = _texts(parameter, parameter.default)
        elif spare and parameter.nargs in ("*", "+", REMAINDER):
            raise ValueError(
                f"The script would read values of '{spare}' as part of '{parameter.name}'. "
                f"Give '{spare}' as few values as it allows."
            )
        if isinstance(parameter.nargs, str) and len(texts) > (parameter.nargs == "+"):
            spare = parameter.name
        words[:0] = [(parameter, text) for text in texts]
    return words


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _texts(parameter: Parameter, value: Any) -> list[str]:
    texts = [_text(parameter, item) for item in _as_list(value)]
    nargs = parameter.nargs
    wanted = 1 if nargs in (None, "?") or (nargs == "+" and not texts) else nargs
    if isinstance(wanted, int) and len(texts) != wanted:
        raise ValueError(f"'{parameter.name}' was given {len(texts)} values for one use. Give {wanted}.")
    return texts


def _text(parameter: Parameter, value: Any) -> str:
    """One value as a word. Its type is checked again, as subcommands can differ on what a name means."""
    name, kind = parameter.name, parameter.type
    wrong_type = ValueError(f"'{name}' cannot be {value!r} here. Give a value of type {kind}.")
    if isinstance(value, bool) != (kind == "boolean") or isinstance(value, list | tuple):
        raise wrong_type
    if isinstance(value, bool):
        text = "True" if value else ""  # type=bool makes every other word true.
    elif isinstance(value, float):
        # With an exponent, a negative number would look like an option.
        text = str(int(value)) if kind == "integer" and value.is_integer() else f"{Decimal(repr(value)):f}"
    else:
        text = str(value)
    try:
        parsed = _PARSERS.get(kind, str)(text)
    except ValueError:
        raise wrong_type from None
    if parameter.choices and parsed not in parameter.choices:
        choices = ", ".join(map(str, parameter.choices))
        raise ValueError(f"'{name}' cannot be {value!r} here. Give one of: {choices}.")
    if text == "--":
        raise ValueError(f"argparse drops the value '--' from '{name}'. Give another value.")
    if "\0" in text:
        raise ValueError(f"A command line cannot hold the NUL character in '{name}'. Remove it.")
    return text


def _read_as_option(parameter: Parameter, text: str) -> ValueError:
    return ValueError(
        f"The script would read {text!r} in '{parameter.name}' as an option. "
        "Give a value that does not start with a dash; for a path, put './' before it."
    )
