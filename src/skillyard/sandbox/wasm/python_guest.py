"""What `import skillyard` gives inside a component that `skillyard build` made.

It may use only the standard library. Schemas and checks stay with the host, so the decorators do nothing.
"""

import base64
import dataclasses
import datetime
import enum
import inspect
import json
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path, PurePath
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints, is_typeddict
from uuid import UUID

from skillyard.skills import errors

__all__ = ["Context", "InPlacePath", "InputPath", "OutputPath", "skill", "skill_param"]

InputPath = OutputPath = InPlacePath = Path
_TIMES = (datetime.date, datetime.time)


def __getattr__(name: str) -> Any:
    if name.startswith("Skill") and hasattr(errors, name):
        return getattr(errors, name)
    raise AttributeError(f"skillyard.{name} does not exist in a WASM skill")


def skill(function: Any = None, /, **options: Any) -> Any:
    return function or skill


def skill_param(*arguments: Any, **keywords: Any) -> Any:
    return skill


class Context:
    def __init__(self) -> None:
        self.metadata: dict[str, Any] = {}

    def log(self, message: str) -> None:
        print(message, file=sys.stderr)

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        self.log(f"{done}{'' if total is None else f'/{total}'} {message}".strip())

    def __getattr__(self, name: str) -> Any:
        raise errors.SkillUnavailableError(f"A WASM skill has no Context.{name}. Make it a Python pack.")


class Pack:
    """Made while the component is built. What it has imported by then is all that a call can import."""

    def __init__(self, root: str, module: str, functions: dict[str, str], imports: list[str]) -> None:
        package = ModuleSpec("_pack", None, is_package=True)
        package.submodule_search_locations = [root]
        sys.modules["_pack"] = module_from_spec(package)
        sys.path.insert(0, f"{root}/{module}".rpartition("/")[0])
        loaded = import_module(f"_pack.{module.removesuffix('.py').replace('/', '.')}")
        self._functions = {name: getattr(loaded, attribute) for name, attribute in functions.items()}
        for name in imports:
            with suppress(ImportError):
                import_module(name, loaded.__package__)

    def execute(self, text: str) -> str:
        operation, context = "", Context()
        try:
            request = json.loads(text)
            operation = request["operation"]
            result = _call(self._functions[operation], request["data"], context)
            answer = {"success": True, "result": result, "metadata": context.metadata}
            return _encode(answer)
        except BaseException as raised:
            if isinstance(raised, MemoryError):
                return '{"success": false, "error": "out of memory"}'
            if not isinstance(raised, errors.SkillError):
                traceback.print_exc()
            error = errors.as_skill_error(raised, operation)
            return _encode({"success": False, "error": error.message, "code": error.code})
        finally:
            sys.stdout.flush()
            sys.stderr.flush()


def _call(function: Callable[..., Any], data: dict[str, Any], context: Context) -> Any:
    hints = get_type_hints(function)
    arguments = {name: _convert(value, hints.get(name)) for name, value in data.items()}
    for name, parameter in inspect.signature(function).parameters.items():
        if Context in (hints.get(name), *get_args(hints.get(name))):
            arguments[name] = context
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD:
            arguments.setdefault(name, None)
    result = function(**arguments)
    if not inspect.iscoroutine(result):
        return result
    try:
        while True:
            result.send(None)
    except StopIteration as done:
        return done.value


def _convert(value: Any, hint: Any) -> Any:
    """A valid JSON value as the hinted type."""
    kind: Any = get_origin(hint) or hint
    members = get_args(hint)
    if value is None:
        return None
    if kind in (Union, UnionType):
        if type(value) not in members:
            for member in members:
                with suppress(TypeError, ValueError, ArithmeticError):
                    if (converted := _convert(value, member)) is not value:
                        return converted
        return value
    if not inspect.isclass(get_origin(hint) or hint):
        return value
    if isinstance(value, list):
        if kind is tuple and members and members[-1] is not Ellipsis:
            return tuple(map(_convert, value, members))
        items = [_convert(item, members[0] if members else None) for item in value]
        if hasattr(kind, "_fields"):
            return kind(*map(_convert, value, get_type_hints(kind).values()))
        return kind(items) if kind in (tuple, set, frozenset) else items
    if isinstance(value, dict):
        if dataclasses.is_dataclass(kind) or is_typeddict(kind):
            hints = get_type_hints(kind)
            return kind(**{key: _convert(item, hints.get(key)) for key, item in value.items()})
        keys, items_hint = members if len(members) == 2 else (None, None)
        return {
            int(key) if keys is int else _convert(key, keys): _convert(item, items_hint)
            for key, item in value.items()
        }
    if issubclass(kind, _TIMES):
        return kind.fromisoformat(value)
    if kind is Decimal:
        return Decimal(str(value))
    if kind is bytes and isinstance(value, str):
        return value.encode()
    if kind is datetime.timedelta:
        raise errors.SkillUnavailableError("A WASM skill cannot take a timedelta. Take seconds as a float.")
    is_whole = kind is int and isinstance(value, float) and value.is_integer()
    is_wrapped = issubclass(kind, enum.Enum | PurePath | UUID)
    return kind(value) if is_whole or is_wrapped or (kind is float and type(value) is int) else value


def _encode(answer: dict[str, Any]) -> str:
    try:
        return json.dumps(answer, default=_simplify, allow_nan=False)
    except ValueError:
        # As in a Python pack, NaN and the infinities become null.
        return json.dumps(json.loads(json.dumps(answer, default=_simplify), parse_constant=lambda _: None))


def _simplify(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, _TIMES):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, PurePath | UUID | Decimal):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    raise TypeError(f"a {type(value).__name__} has no JSON form. Return text, numbers, lists or dicts")
