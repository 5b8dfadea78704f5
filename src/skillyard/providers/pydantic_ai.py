"""Skills as a pydantic-ai toolset: `Agent(model, toolsets=[SkillToolset(runtime)])`."""

from typing import TYPE_CHECKING, Any, Unpack

from skillyard.providers.apis import ModelTools, Options
from skillyard.providers.conversation import ToolCall
from skillyard.skills.extras import lacking_extra

try:
    from pydantic_ai import BinaryContent, RunContext, ToolDefinition
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
    from pydantic_core import SchemaValidator, core_schema
except ModuleNotFoundError as error:
    raise lacking_extra("pydantic-ai", error) from None

if TYPE_CHECKING:
    from skillyard.providers.toolbox import Toolbox
    from skillyard.runtime import Runtime

_LEFT_TO_THE_EXECUTOR = SchemaValidator(core_schema.any_schema())


class SkillToolset(AbstractToolset[Any]):
    """Listed again at each step, so that it follows the registry."""

    def __init__(self, source: "Runtime | Toolbox", **options: Unpack[Options]) -> None:
        self._tools = ModelTools(source, **options)

    @property
    def id(self) -> str:
        return "skillyard"

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            function["name"]: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=function["name"],
                    description=function["description"],
                    parameters_json_schema=function["parameters"],
                    strict=False,  # Or a model could not pass a handle for a list.
                ),
                max_retries=ctx.max_retries,
                args_validator=_LEFT_TO_THE_EXECUTOR,
            )
            for function in (schema["function"] for schema in self._tools.schemas())
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        answer = await self._tools.answer(ToolCall(ctx.tool_call_id, name, tool_args))
        if answer.result.error:
            raise ToolFailed(answer.text)  # ModelRetry would end the whole run at a second slip.
        images = [BinaryContent(image.data, media_type=image.mime_type) for image in answer.images]
        return [answer.text, *images] if images else answer.text
