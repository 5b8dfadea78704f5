"""A function's signature and docstring, read as a skill's parameters."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Annotated, Any, NamedTuple, get_args, get_type_hints

from skillyard.skills import jsonvalue
from skillyard.skills.call import Context
from skillyard.skills.errors import SkillValidationError, did_you_mean
from skillyard.skills.hints import Schema, converter_for, schema_of

_EMPTY = inspect.Parameter.empty


class DeclaredParameter(NamedTuple):
    """What `@skill_param` says of one parameter."""

    schema: Schema
    required: bool | None


class Signature:
    """Gives a `FunctionSkill` its schemas, and turns valid JSON arguments into the hinted types."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = getattr(function, "func", function)  # Of a partial
        self.name = getattr(self.function, "__name__", type(function).__name__)
        signature = inspect.signature(function)
        self.context_name: str | None = None
        self.takes_any = False
        self.hints: dict[str, Any] = {}
        self.defaults: dict[str, Any] = {}
        self._returns = signature.return_annotation
        self._late_imports: dict[str, Any] = {}
        self._converters: dict[str, Callable[[Any], Any]] = {}
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                self.takes_any = True
                continue
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                raise TypeError(
                    f"{self.name}: a skill's arguments come by name, so {name!r} cannot be positional. "
                    "If it is no skill, start its name with _."
                )
            hint = self._resolve(parameter.annotation, name)
            if Context in (hint, *get_args(hint)):
                self.context_name = name
                continue
            default = parameter.default
            if type(default).__name__ == "FieldInfo":  # pydantic's `n: int = Field(5, ge=0)`
                hint = Annotated[hint, default]
                default = _EMPTY if default.is_required() else default.get_default(call_default_factory=True)
            self.hints[name] = hint
            if default is not _EMPTY:
                self.defaults[name] = default

    def bind(self, arguments: dict[str, Any], context: Context) -> dict[str, Any]:
        """Keyword arguments of the hinted types, from valid JSON arguments."""
        hints = self.hints
        bound = {}
        for name, value in arguments.items():
            bound[name] = value if type(value) is hints.get(name) else self._convert(name, value)
        if len(bound) < len(hints):
            # `required=False` can make a parameter optional although the function gives it no default.
            bound = dict.fromkeys(hints.keys() - self.defaults.keys()) | bound
        if self.context_name:
            bound[self.context_name] = context
        return bound

    def describe(self, declared: Mapping[str, DeclaredParameter]) -> tuple[str, Schema, Schema | None]:
        """The description, the parameters' schema and the output's schema."""
        description, documented = _read_docstring(inspect.getdoc(self.function) or "")
        definitions: Schema = {}
        properties: Schema = {}
        required = []
        for name in {**self.hints, **declared}:
            if name not in self.hints and not self.takes_any:
                raise TypeError(f"{self.name} has no parameter {name!r}.{did_you_mean(name, self.hints)}")
            stated = declared.get(name, DeclaredParameter({}, None))
            properties[name] = schema = self._parameter_schema(name, stated.schema, definitions)
            if name in documented:
                schema.setdefault("description", " ".join(documented[name].split()))
            implied = name in self.hints and name not in self.defaults and "default" not in schema
            if implied if stated.required is None else stated.required:
                required.append(name)
                schema.pop("default", None)
        parameters = {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": self.takes_any,
        }
        return description, _with_definitions(parameters, definitions), self._output_schema()

    def _parameter_schema(self, name: str, stated: Schema, definitions: Schema) -> Schema:
        try:
            schema = schema_of(self.hints.get(name, Any), definitions)
        except TypeError as error:
            raise TypeError(f"{self.name}, parameter {name!r}: {error}.") from error
        if (default := self._json_default(name)) is not _EMPTY:
            schema["default"] = default
        return schema | stated

    def _json_default(self, name: str) -> Any:
        """A sentinel or infinity has none. It stays out of the schema, and the function supplies it."""
        with suppress(KeyError, TypeError):
            form = jsonvalue.decode(jsonvalue.encode(self.defaults[name]))
            if form is not None or self.defaults[name] is None:
                return form
        return _EMPTY

    def _output_schema(self) -> Schema | None:
        definitions: Schema = {}
        try:
            schema = schema_of(self._resolve(self._returns, "return"), definitions, output=True)
        except TypeError:
            # An array or a table has no schema, yet its value can be sent.
            return None
        return _with_definitions(schema, definitions) or None

    def _resolve(self, annotation: Any, name: str) -> Any:
        if annotation is _EMPTY:
            return Any
        if type(annotation) is type:
            return annotation
        holder = type("Hints", (), {"__annotations__": {name: annotation}})
        target = inspect.unwrap(self.function)
        namespace = getattr(target, "__globals__", None) or vars(inspect.getmodule(target))
        try:
            return get_type_hints(holder, namespace, self._late_imports, include_extras=True)[name]
        except NameError as error:
            # A result's type is not worth importing a library that the function may never need.
            if name != "return" and error.name and error.name not in self._late_imports:
                from skillyard.skills.hint_imports import import_for_hints

                self._late_imports |= import_for_hints(error.name, namespace)
                if error.name in self._late_imports:
                    return self._resolve(annotation, name)
            raise TypeError(
                f"{self.name}: the hint of {name!r} cannot be read ({error}). Define or import the type at "
                "the top of the module."
            ) from error

    def _convert(self, name: str, value: Any) -> Any:
        if name not in self.hints:
            if self.takes_any:
                return value
            raise SkillValidationError(
                f"{self.name} has no parameter {name!r}.{did_you_mean(name, self.hints)}"
            )
        if value is None:
            return None
        form = self._json_default(name) if value or self.hints[name] is Any else _EMPTY
        default = self.defaults.get(name)
        if type(form) is type(value) and form == value and repr(default) != repr(form):
            # The default itself, which may be more than its JSON form can say.
            return deepcopy(default) if isinstance(value, list | dict) else default
        if name not in self._converters:
            self._converters[name] = converter_for(self.hints[name])
        try:
            return self._converters[name](value)
        except ValueError as error:
            reasons = [entry["msg"] for entry in error.errors()] if hasattr(error, "errors") else [str(error)]
            raise SkillValidationError(f"{self.name}: '{name}': {'; '.join(reasons)}.") from error


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description, and that of each parameter."""
    if "\n" not in text:  # It has no sections, and the parser is slow to import.
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse(text)
    description = "\n\n".join(filter(None, (parsed.description or "").strip().split("\n\n")))
    return description, {entry.arg_name: entry.description for entry in parsed.params if entry.description}


def _with_definitions(schema: Schema, definitions: Schema) -> Schema:
    return {**schema, "$defs": definitions} if definitions else schema
