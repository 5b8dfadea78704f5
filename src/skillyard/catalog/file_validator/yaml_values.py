"""Read YAML 1.2 as the values that JSON has."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from skillyard import SkillLimitError

_MAX_REPEATED = 200_000
# PyYAML follows YAML 1.1, in which `no` and `on` are booleans and `12:30` is a number.
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def read_yaml(content: bytes) -> Iterator[tuple[Any, dict[tuple[str | int, ...], int]]]:
    """Yield each document, with the line of each path in it."""
    for root in yaml.compose_all(content, yaml.BaseLoader):
        lines: dict[tuple[str | int, ...], int] = {}
        yield _value(root, (), lines, iter(range(len(content) + _MAX_REPEATED))), lines


def _value(node: Any, path: tuple[str | int, ...], lines: dict[Any, int], budget: Iterator[int]) -> Any:
    if next(budget, None) is None:
        raise SkillLimitError("The YAML has aliases that expand without bound. Remove them.")
    lines.setdefault(path, node.start_mark.line + 1)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, (*path, at), lines, budget) for at, item in enumerate(node.value)]
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else _plain(node.value)
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, member in node.value:
        name = key.value if isinstance(key, yaml.ScalarNode) else str(_value(key, path, {}, budget))
        if name in own:
            raise yaml.MarkedYAMLError(problem=f"the key {name!r} is repeated", problem_mark=key.start_mark)
        lines[*path, name] = key.start_mark.line + 1
        value = _value(member, (*path, name), lines, budget)
        parents = value if isinstance(value, list) else [value]
        if name == "<<" and all(isinstance(parent, dict) for parent in parents):
            for parent in parents:
                merged = parent | merged
        else:
            own[name] = value
    return merged | own


def _plain(text: str) -> Any:
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() and len(text) < 4000 else float(text)
    if re.fullmatch("0x[0-9a-fA-F]+|0o[0-7]+", text):
        return int(text, 0)
    return _WORDS.get(text.lower(), text)
