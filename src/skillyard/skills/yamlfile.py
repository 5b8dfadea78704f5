"""YAML from files that strangers wrote."""

import re
from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 1 << 20
MAX_DEPTH = 100
MAX_VALUES = 200_000

_SLIPS = {
    r"^ *\t": "Indent with spaces, not tabs.",
    r"(^ *|:)\xa0": "Replace the no-break space on that line, or the one before, with a plain space.",
    r"^```": "Remove the lines of ``` around the YAML.",
}
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_yaml(path: Path) -> Any:
    """Raises ValueError, with the line, for a file that cannot be read."""
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}.") from error


def parse_yaml(source: bytes | str, loader: Any = _Loader) -> Any:
    if len(source) > MAX_BYTES:
        raise ValueError(f"its YAML is larger than {MAX_BYTES >> 20} MB.")
    try:
        _check_expansion(source)
        return yaml.load(source, loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(
            f"line {line} is not valid YAML: {error.problem}.{_slip_near(line, source)}"
        ) from error
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML: {str(error).splitlines()[0]}. Save it as UTF-8.") from error


def _slip_near(line: int, source: bytes | str) -> str:
    """A sentence that names a hard-to-see cause of the error, with a leading space, or nothing."""
    text = source if isinstance(source, str) else source.decode("utf-8-sig", "replace")
    lines = "\n".join(text.split("\n")[max(0, line - 2) : line])  # The parser may notice a line late.
    return next((f" {fix}" for pattern, fix in _SLIPS.items() if re.search(pattern, lines, re.MULTILINE)), "")


def _check_expansion(source: bytes | str) -> None:
    """Deep nesting overflows libyaml's C stack, and aliases multiply, so both are counted before loading."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    values = 0
    for event in yaml.parse(source, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = values - start
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # Until it ends, an alias to it is a loop.
        elif isinstance(event, yaml.ScalarEvent) and event.anchor:
            sizes[event.anchor] = len(event.value) // 16
        values += 1 + (sizes.get(event.anchor, 0) if isinstance(event, yaml.AliasEvent) else 0)
        if len(opened) > MAX_DEPTH or values > MAX_VALUES:
            raise ValueError(f"its YAML nests deeper than {MAX_DEPTH} or holds over {MAX_VALUES:,} values.")
