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
_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TextLoader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class _StrictLoader(_Loader):  # type: ignore[misc]
    def __init__(self, source: bytes | str) -> None:
        super().__init__(source)
        self._checked: set[yaml.Node] = set()

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """PyYAML lets the errors of its conversions out as they are, with no line."""
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
            kind = node.tag.rpartition(":")[2]
            raise _fault(
                node, f"its value is no valid {kind}. Mend it, or write it as quoted text"
            ) from error

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """PyYAML would drop the first of two `permissions`. Keys that `<<` has merged in may repeat."""
        keys = set()
        for key, _ in () if node in self._checked else node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in keys:
                    raise _fault(key, f"it repeats the key {key.value[:80]!r}. Join the two, or remove one")
                keys.add(key.value)
        self._checked.add(node)
        super().flatten_mapping(node)


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def read_yaml(path: Path) -> Any:
    """Raises ValueError, with the line, for a file that cannot be read."""
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}.") from error


def parse_yaml(source: bytes | str, lenient: bool = False) -> Any:
    """If `lenient`, every scalar is text, and a repeated key takes its last value."""
    if len(source) > MAX_BYTES:
        raise ValueError(f"its YAML is larger than {MAX_BYTES >> 20} MB.")
    try:
        _check_expansion(source)
        return yaml.load(source, _TextLoader if lenient else _StrictLoader)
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
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) // 16
            values += sizes[event.anchor]
        values += 1 + (sizes.get(event.anchor, 0) if isinstance(event, yaml.AliasEvent) else 0)
        if len(opened) > MAX_DEPTH or values > MAX_VALUES:
            raise ValueError(f"its YAML nests deeper than {MAX_DEPTH} or holds over {MAX_VALUES:,} values.")
