"""Skills as tools of the OpenAI Agents SDK: `Agent(name=..., tools=skill_tools(runtime))`."""

from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from skillyard.providers.apis import ModelTools, Options
from skillyard.providers.conversation import ToolCall
from skillyard.skills.extras import lacking_extra

try:
    from agents import FunctionTool, Tool, ToolOutputImage, ToolOutputText
except ModuleNotFoundError as error:
    raise lacking_extra("openai-agents", error) from None

if TYPE_CHECKING:
    from skillyard.providers.toolbox import Toolbox
    from skillyard.runtime import Runtime


def skill_tools(
    source: "Runtime | Toolbox", *, strict: bool = False, **options: Unpack[Options]
) -> list[Tool]:
    tools = ModelTools(source, "openai-responses", strict=strict, **options)

    async def invoke(name: str, _context: object, arguments: str) -> Any:
        answer = await tools.answer(ToolCall(None, name, arguments))
        images = [ToolOutputImage(image_url=image.url) for image in answer.images]
        return [ToolOutputText(text=answer.text), *images] if images else answer.text

    return [
        FunctionTool(
            name=schema["name"],
            description=schema["description"],
            params_json_schema=schema["parameters"],
            on_invoke_tool=partial(invoke, schema["name"]),
            strict_json_schema=schema["strict"],
        )
        for schema in tools.schemas()
    ]
