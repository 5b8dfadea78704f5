"""Skills as LangChain tools: `create_agent(model, skill_tools(runtime))`."""

from typing import TYPE_CHECKING, Any, Unpack

from skillyard.providers.apis import ModelTools, Options
from skillyard.providers.conversation import ToolCall
from skillyard.skills.extras import lacking_extra

try:
    from langchain_core.tools import BaseTool, ToolException
except ModuleNotFoundError as error:
    raise lacking_extra("langchain", error) from None

if TYPE_CHECKING:
    from skillyard.providers.toolbox import Toolbox
    from skillyard.runtime import Runtime


def skill_tools(source: "Runtime | Toolbox", **options: Unpack[Options]) -> list[BaseTool]:
    tools = ModelTools(source, **options)

    # StructuredTool would keep arguments named `config` or `run_manager` for itself.
    class SkillTool(BaseTool):
        def _run(self, /, *_: Any, **__: Any) -> Any:
            raise NotImplementedError("Skills run on their runtime's event loop. Use ainvoke or astream.")

        async def _arun(self, /, *_: Any, **arguments: Any) -> Any:
            answer = await tools.answer(ToolCall(None, self.name, arguments))
            if answer.result.error:
                raise ToolException(answer.text)
            images = [{"type": "image", "base64": i.base64, "mime_type": i.mime_type} for i in answer.images]
            return [{"type": "text", "text": answer.text}, *images] if images else answer.text

    return [
        SkillTool(
            name=function["name"],
            description=function["description"],
            args_schema=function["parameters"],
            handle_tool_error=True,
        )
        for function in (schema["function"] for schema in tools.schemas())
    ]
