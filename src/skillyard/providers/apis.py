"""One user's tools for one model API."""

import asyncio
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from skillyard.providers.conversation import WRITERS, Answer, Message, ToolCall, calls_in
from skillyard.providers.handles import SCHEME
from skillyard.providers.results import ToolResult
from skillyard.providers.schemas.dialects import without_placeholders
from skillyard.providers.schemas.flat import flatten
from skillyard.providers.schemas.formats import MAX_TOOLS, check_format, export, strict_schema
from skillyard.providers.schemas.tools import Tool
from skillyard.providers.toolbox import Toolbox
from skillyard.skills import jsonvalue
from skillyard.skills.call import Confirm
from skillyard.skills.errors import SkillValidationError
from skillyard.skills.hints import Schema

if TYPE_CHECKING:
    from skillyard.runtime import Runtime

_HANDLE_SCHEMA = {"type": "string", "pattern": f"^{SCHEME}.+$"}


class Options(TypedDict, total=False):
    user_id: str | None
    session_id: str | None
    confirm: Confirm | None
    images: bool
    """False for a model that takes only text."""


class ModelTools:
    """`schemas()` is what a request takes as `tools`, and `respond` answers the calls in its reply."""

    def __init__(
        self,
        source: "Runtime | Toolbox",
        format: str = "openai",
        *,
        strict: bool = False,
        **options: Unpack[Options],
    ) -> None:
        check_format(format, strict)
        if unknown := min(options.keys() - Options.__optional_keys__, default=None):
            raise TypeError(f"There is no option {unknown!r}. Use: {', '.join(Options.__annotations__)}.")
        self._toolbox = source if isinstance(source, Toolbox) else Toolbox(source)
        self._format, self._strict, self._options = format, strict, options
        self._exported: tuple[tuple[Tool, ...], bytes] = (), b"[]"

    def schemas(self) -> list[dict[str, Any]]:
        """The tools as they are now, in a copy that is the caller's to change."""
        tools = self._tools()
        if tools is not self._exported[0]:
            self._exported = (
                tools,
                jsonvalue.encode(export(tools, self._format, self._strict, _HANDLE_SCHEMA)),
            )
        schemas: list[dict[str, Any]] = jsonvalue.decode(self._exported[1])
        return schemas

    async def respond(self, reply: Any) -> list[Message]:
        """Run the calls in a response, a message or a list, all at once. Gives the messages to append."""
        calls = calls_in(reply)
        for format, _ in calls:
            if format != self._format:
                raise ValueError(f"These calls are not in the format {self._format!r}. Use {format!r}.")
        answers = await asyncio.gather(*(self.answer(call) for _, call in calls))
        return WRITERS[self._format](answers) if answers else []

    async def answer(self, call: ToolCall) -> Answer:
        options, name = self._options, str(call.name)
        if call.is_cut_off:
            error = SkillValidationError(f"{name} did not run, since your reply was cut off. Call it again.")
            return Answer(call, ToolResult.of_error(error), [])
        arguments = self._as_meant(name, call.arguments) if self._strict else call.arguments
        result = await self._toolbox.call(
            name, arguments, options.get("user_id"), options.get("session_id"), confirm=options.get("confirm")
        )
        images = [image for image in result.images if image.is_raster and options.get("images", True)]
        return Answer(call, result, images)

    def _tools(self) -> tuple[Tool, ...]:
        return self._toolbox.tools(self._options.get("user_id"), max_tools=MAX_TOOLS[self._format])

    def _as_meant(self, name: str, arguments: Any) -> Any:
        """The executor would keep a null where the parameter takes one, and so lose its default."""
        for tool in self._tools():
            if tool.name == name and (flat := _flat_if_strict(tool)):
                with suppress(ValueError, RecursionError):  # The toolbox tells the model what is wrong.
                    decoded = jsonvalue.decode(arguments) if isinstance(arguments, str) else arguments
                    return without_placeholders(decoded, flat)
        return arguments


@lru_cache(maxsize=256)
def _flat_if_strict(tool: Tool) -> Schema | None:
    return flatten(tool.input_schema) if strict_schema(tool, _HANDLE_SCHEMA) else None
