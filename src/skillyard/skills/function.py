"""Python functions as skills."""

import contextvars
import inspect
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import cache, cached_property, partial, update_wrapper
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, Unpack, overload

from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.definition import SkillDefinition, SkillOptions
from skillyard.skills.errors import as_skill_error, did_you_mean
from skillyard.skills.signature import DeclaredParameter, Signature

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_DECLARED = "__skill_parameters__"


class FunctionSkill(Skill, Generic[P, R]):
    """A sync or async function with a definition. It can still be called as the function it wraps."""

    def __init__(self, function: Callable[P, R], definition: SkillDefinition | None = None) -> None:
        # A decorator above `@skill` must not shed its permissions or its sandbox.
        inner = inspect.unwrap(function, stop=lambda each: isinstance(each, FunctionSkill))
        self.options: SkillOptions = inner.options.copy() if isinstance(inner, FunctionSkill) else {}
        self._given: SkillDefinition | None = definition or getattr(inner, "_given", None)
        self.function: Callable[P, R] = function.function if isinstance(function, FunctionSkill) else function
        update_wrapper(self, self.function, updated=())
        self.is_async = inspect.iscoroutinefunction(self.function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionSkill[..., R]":
        """Bind like a method, so that a class can hold skills that use its state."""
        if instance is None:
            return self
        bound: FunctionSkill[..., R] = FunctionSkill(self.function.__get__(instance, owner), self._given)
        bound.options = self.options
        return bound

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function)

    # Made on first use, because a fresh worker runs the decorator for every call and needs no schema.
    @cached_property
    def definition(self) -> SkillDefinition:  # type: ignore[override]
        if self._given:
            return replace(self._given, **self.options) if self.options else self._given
        return SkillDefinition(**self.stated_fields())

    def stated_fields(self) -> SkillOptions:
        """The fields that the function and its decorators give, without the defaults."""
        declared = getattr(inspect.unwrap(self.function), _DECLARED, {}) | getattr(
            self.function, _DECLARED, {}
        )
        description, parameters, output = self.signature.describe(declared)
        return {
            "name": self.signature.name,
            "description": description,
            "parameters_schema": parameters,
            "output_schema": output,
            **self.options,
        }

    def _host_code(self) -> object:
        return self.function

    def run(self, call: Call) -> Coroutine[Any, Any, Any]:
        arguments = self.signature.bind(call.arguments, call)
        function: Callable[..., Any] = self.function
        if self.is_async:
            running: Coroutine[Any, Any, Any] = function(**arguments)
            return running
        return _run_in_thread(partial(function, **arguments), call)


async def _run_in_thread(work: Callable[[], Any], call: Call) -> Any:
    import asyncio

    def guarded() -> Any:
        try:
            return work()
        except StopIteration as error:  # A future cannot carry it, and its waiter would never wake.
            raise as_skill_error(error, call.definition.name) from error

    call.loop = asyncio.get_running_loop()
    output = await call.loop.run_in_executor(_threads(), contextvars.copy_context().run, guarded)
    return await output if inspect.isawaitable(output) else output


@cache
def _threads() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    # The executor's slots set the real bound. A thread cannot be stopped at its deadline, so the spare room
    # keeps those that overran from starving later calls.
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="skill")


@overload
def skill(function: Callable[P, R], /, **options: Unpack[SkillOptions]) -> FunctionSkill[P, R]: ...
@overload
def skill(**options: Unpack[SkillOptions]) -> Callable[[Callable[P, R]], FunctionSkill[P, R]]: ...
def skill(function: Callable[..., Any] | None = None, /, **options: Unpack[SkillOptions]) -> Any:
    """Make a function a skill. Its schema comes from its type hints and its docstring."""
    if unknown := options.keys() - SkillOptions.__annotations__.keys():
        key = min(unknown)
        raise TypeError(f"@skill has no option {key!r}.{did_you_mean(key, SkillOptions.__annotations__)}")
    if function is None:
        return partial(skill, **options)
    if not callable(function):
        raise TypeError(f"@skill takes its options by name, as in @skill(name={function!r}).")
    made = FunctionSkill(function)
    made.options |= options
    return made


def skill_param(
    name: str,
    type: str | None = None,
    description: str | None = None,
    required: bool | None = None,
    **keywords: Any,
) -> Callable[[F], F]:
    """Add to one parameter's schema. Other keywords, such as `enum` or `minimum`, are JSON Schema's."""
    schema = {key: value for key, value in (("type", type), ("description", description)) if value} | keywords

    def declare(target: F) -> F:
        function = target.function if isinstance(target, FunctionSkill) else target
        declared = {name: DeclaredParameter(schema, required), **getattr(function, _DECLARED, {})}
        setattr(function, _DECLARED, declared)
        return target

    return declare
