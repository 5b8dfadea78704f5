"""`{env: NAME}` stands in a config for a variable of the host's, and `{read_path: PATH}` grants a file."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

_AS_IN_A_SHELL = re.compile(r"\$\{\w+[^{}]*\}|\A\$[A-Z]+(_[A-Z0-9]+)+\Z")


class Variable(msgspec.Struct, forbid_unknown_fields=True):
    env: str


def is_variable(value: object) -> bool:
    return _is_reference(value, "env")


def with_variables(value: Any) -> Any:
    """Each `{env: NAME}` becomes that variable. One that is not set stays, so that an error can name it."""
    return _replaced(value, "env", lambda name: os.environ.get(name, "").strip() or {"env": name})


def with_read_paths(value: Any, replace: Callable[[str], Any]) -> Any:
    """Each `{read_path: PATH}` becomes what `replace` makes of the path."""
    return _replaced(value, "read_path", replace)


def variables_in(value: object) -> Iterator[str]:
    return _references_in(value, "env")


def read_paths_in(value: object) -> Iterator[str]:
    return _references_in(value, "read_path")


def _is_reference(value: object, word: str) -> bool:
    return isinstance(value, Mapping) and value.keys() == {word}


def _replaced(value: Any, word: str, replace: Callable[[str], Any]) -> Any:
    if _is_reference(value, word):
        return replace(str(value[word]))
    if isinstance(value, Mapping):
        return {key: _replaced(inner, word, replace) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_replaced(inner, word, replace) for inner in value]
    return value


def _references_in(value: Any, word: str) -> Iterator[str]:
    if _is_reference(value, word):
        yield str(value[word])
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _references_in(inner, word)


def refuse_shell_variables(key: str, value: object, fix: str) -> None:
    """Such text would itself become the secret, and one that anybody can guess."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            refuse_shell_variables(f"{key}.{name}", inner, fix)
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            refuse_shell_variables(f"{key}[{index}]", inner, fix)
    elif isinstance(value, str) and _AS_IN_A_SHELL.search(value):
        raise ValueError(f"{key} names a variable with $, which is not filled in there. {fix}")
