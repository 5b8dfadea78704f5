"""A step's parameters, and the references in them to the outputs of earlier steps."""

import re
import reprlib
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

from skillyard.skills import jsonvalue
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import SkillExecutionError, SkillLimitError, SkillValidationError, did_you_mean

MAX_NESTING = 100
MAX_REFERRED_MB = 512
_PLACEHOLDER = re.compile(r"\w+_placeholder")
_INDEX = re.compile(r"-?[0-9]{1,18}")
_NO_TEXT = frozenset({int, float, bool, type(None)})
_SCALARS = _NO_TEXT | {str}
_MARKS = frozenset({"$from", "$literal"})
_FORM = 'Write {"$from": STEP, "path": "a.b"}, or wrap plain data in {"$literal": ...}.'


class Reference(NamedTuple):
    step: int
    path: tuple[str, ...]


class Outputs(dict[int, Any]):
    """The outputs of one run's successful steps, by position."""

    # A short request could otherwise multiply one large output until memory ran out.
    _room = MAX_REFERRED_MB * MEGABYTE

    def take(self, reference: Reference) -> Any:
        step, path = reference
        if step not in self:
            raise SkillExecutionError(
                f"Skipped, since it needs the output of step {step}, which failed.",
                metadata={"skipped": True},
            )
        value = self[step]
        for part in path:
            try:
                value = _member(value, part)
            except LookupError:
                source = f"The output of step {step}" if step >= 0 else "The input"
                raise SkillValidationError(
                    f"{source} has nothing at {'.'.join(path)[:200]!r}.{_offer(value, part)}"
                ) from None
        if not isinstance(value, (str, list, dict)):
            return value
        if self._room >= 0:
            self._room -= len(value) if isinstance(value, str) else _size_of_copy(value)
        if self._room < 0:
            raise SkillLimitError(
                f"References can carry {MAX_REFERRED_MB} MB in all. Pass the data in a file."
            )
        return own_copy(value)


class Template:
    """Parameters are searched for references once, here. What is filled in later is never searched."""

    def __init__(self, params: Any, find_step: Callable[[Any], int], previous: int | None = None) -> None:
        """Given `previous`, a whole value such as `text_placeholder` refers to that step."""
        self.references: list[Reference] = []
        self._find_step, self._previous = find_step, previous
        # The usual case, a few plain values, needs no walk now and none when it is filled.
        plain = _NO_TEXT if previous is not None else _SCALARS
        self._is_flat = (
            type(params) is dict
            and plain.issuperset(map(type, params.values()))
            and _MARKS.isdisjoint(params)
        )
        self._shape = params.copy() if self._is_flat else self._parse(params, 0)

    def fill(self, outputs: Outputs) -> dict[str, Any]:
        if self._is_flat:
            return dict(self._shape)
        if not isinstance(params := _fill(self._shape, outputs), dict):
            raise SkillValidationError(
                f"A step takes its parameters as an object, not {reprlib.repr(params)}."
            )
        return params

    def _parse(self, value: Any, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise SkillValidationError(f"Its parameters are nested more than {MAX_NESTING} deep.")
        if isinstance(value, dict):
            if "$from" in value:
                return self._refer(self._find_step(value["$from"]), _path_of(value))
            if len(value) == 1 and "$literal" in value:
                return _Literal(value["$literal"])
            return {key: self._parse(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._parse(item, depth + 1) for item in value]
        if self._previous is not None and isinstance(value, str) and _PLACEHOLDER.fullmatch(value):
            if self._previous < 0:
                raise SkillValidationError(
                    f"{reprlib.repr(value)} stands for the previous output, and this is the first step. "
                    'For the text itself, write {"$literal": ...}.'
                )
            return self._refer(self._previous, ())
        return value

    def _refer(self, step: int, path: tuple[str, ...]) -> Reference:
        self.references.append(reference := Reference(step, path))
        return reference


class _Literal(NamedTuple):
    value: Any


def own_copy(value: Any) -> Any:
    """A skill in the host process can change what it is given, and no other step may see that."""
    if type(value) is not dict and type(value) is not list:
        return value
    try:
        return jsonvalue.plain(value)
    except (TypeError, ValueError, RecursionError):
        return value  # The validator refuses it, and says why.


def _path_of(written: dict[Any, Any]) -> tuple[str, ...]:
    if unknown := written.keys() - {"$from", "path"}:
        raise SkillValidationError(f"A reference has no key {reprlib.repr(unknown.pop())}. {_FORM}")
    path = written.get("path", "")
    if isinstance(path, str):
        return tuple(path.split(".")) if path else ()
    parts = path if isinstance(path, list) else [path]
    if not all(type(part) in (str, int) for part in parts):
        raise SkillValidationError(f"{reprlib.repr(path)} is not a path. {_FORM}")
    return tuple(map(str, parts))


def _fill(shape: Any, outputs: Outputs) -> Any:
    kind = type(shape)
    if kind is Reference:
        return outputs.take(shape)
    if kind is dict:
        return {key: _fill(item, outputs) for key, item in shape.items()}
    if kind is list:
        return [_fill(item, outputs) for item in shape]
    return own_copy(shape.value) if kind is _Literal else shape


def _member(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return value[key]
    if isinstance(value, list | tuple) and _INDEX.fullmatch(key):
        return value[int(key)]
    raise KeyError(key)


def _size_of_copy(value: Any) -> int:
    """Its JSON, and the memory of its lists and dicts, which is twenty times the JSON of an empty one."""
    encoded = jsonvalue.encode_output(value, "A step")
    return len(encoded) + 8 * encoded.count(b",") + 64 * (encoded.count(b"[") + encoded.count(b"{"))


def _offer(value: Any, part: str) -> str:
    if isinstance(value, dict):
        # Comparing long texts is slow, and each of a thousand steps can ask for it.
        keys = [str(key) for key in islice(value, 50)]
        return (
            did_you_mean(part[:40], [key for key in keys if len(key) <= 40])
            or f" The keys there are {reprlib.repr(keys)}."
        )
    if isinstance(value, list):
        return f" That is a list of {len(value)}, numbered from 0."
    return f" That is {reprlib.repr(value)}, which has no parts."
