"""`{env: NAME}`, which stands in a config for a variable of the host's."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

_AS_IN_A_SHELL = re.compile(r"\$\{\w+[^{}]*\}|\A\$[A-Z]+(_[A-Z0-9]+)+\Z")


class Variable(msgspec.Struct, forbid_unknown_fields=True):
    env: str


def with_variables(value: Any) -> Any:
    """Each `{env: NAME}` becomes that variable. One that is not set stays, so that a pack can name it."""
    if not isinstance(value, Mapping):
        return value
    if value.keys() == {"env"} and (found := os.environ.get(str(value["env"]), "").strip()):
        return found
    return {key: with_variables(inner) for key, inner in value.items()}


def variables_in(value: object) -> Iterator[str]:
    if isinstance(value, Mapping) and value.keys() == {"env"}:
        yield str(value["env"])
    elif isinstance(value, Mapping):
        for inner in value.values():
            yield from variables_in(inner)


def refuse_shell_variables(key: str, value: object, fix: str) -> None:
    """Such text would itself become the secret, and one that anybody can guess."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            refuse_shell_variables(f"{key}.{name}", inner, fix)
    elif isinstance(value, str) and _AS_IN_A_SHELL.search(value):
        raise ValueError(f"{key} names a variable with $, which is not filled in there. {fix}")
