"""Skills as LangChain tools: `create_agent(model, skill_tools(runtime))`."""

from typing import TYPE_CHECKING, Any, Unpack

from skillyard.providers.apis import ModelTools, Options
from skillyard.providers.conversation import IMAGES_FOLLOW, Answer, ToolCall
from skillyard.providers.schemas.portable import as_meant, for_any_model
from skillyard.skills.extras import lacking_extra

try:
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langchain_core.tools import BaseTool, ToolException
except ModuleNotFoundError as error:
    raise lacking_extra("langchain", error) from None

try:
    from langgraph.prebuilt import ToolRuntime
    from langgraph.types import Command
except ModuleNotFoundError:  # Then no agent runs the tools, and nothing is injected.
    if not TYPE_CHECKING:
        ToolRuntime = object

if TYPE_CHECKING:
    from skillyard.providers.toolbox import Toolbox
    from skillyard.runtime import Runtime

_TAKE_IMAGES_FROM_TOOLS = ("anthropic", "google_genai", "google_vertexai", "bedrock", "bedrock_converse")
_CALL_IT_LAST = "\n[Its images can be shown only if this is the last tool call of your reply.]"


def skill_tools(source: "Runtime | Toolbox", **options: Unpack[Options]) -> list[BaseTool]:
    tools = ModelTools(source, **options)
    functions = {schema["function"]["name"]: schema["function"] for schema in tools.schemas()}

    # StructuredTool would keep arguments named `config` or `run_manager` for itself.
    class SkillTool(BaseTool):
        def _run(self, /, *_: Any, **__: Any) -> Any:
            raise NotImplementedError("Skills run on their runtime's event loop. Use ainvoke or astream.")

        async def _arun(self, /, *_: Any, agent_runtime_: ToolRuntime | None = None, **arguments: Any) -> Any:
            meant = as_meant(arguments, functions[self.name]["parameters"])
            answer = await tools.answer(ToolCall(None, self.name, meant))
            if answer.result.error:
                raise ToolException(answer.text)
            return _with_images(answer, agent_runtime_) if answer.images else (answer.text, None)

        @property
        def coroutine(self) -> Any:
            """Where an agent looks for what to inject."""
            return self._arun

    return [
        SkillTool(
            name=name,
            description=function["description"],
            args_schema=for_any_model(function["parameters"]),
            handle_tool_error=True,
            response_format="content_and_artifact",
        )
        for name, function in functions.items()
    ]


def _with_images(answer: Answer, agent: ToolRuntime | None) -> tuple[Any, Any]:
    """The content and the artifact. Chat Completions refuses a request with an image in a tool's message."""
    images: list[Any] = [
        {"type": "image", "base64": i.base64, "mime_type": i.mime_type} for i in answer.images
    ]
    state: Any = agent and agent.state
    messages = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", None)
    asking = next((each for each in reversed(messages or ()) if isinstance(each, AIMessage)), None)
    if not (agent and asking):
        return answer.text, images
    if _takes_images_from_tools(asking):
        return [{"type": "text", "text": answer.text}, *images], None
    # Nor may a user's message stand between the answers to one reply.
    if [call["id"] for call in asking.tool_calls[-1:]] != [agent.tool_call_id]:
        return answer.text + _CALL_IT_LAST, images
    text = ToolMessage(answer.text, tool_call_id=agent.tool_call_id, name=answer.call.name)
    shown = HumanMessage([{"type": "text", "text": IMAGES_FOLLOW}, *images])
    return Command(update={"messages": [text, shown]}), None


def _takes_images_from_tools(reply: AIMessage) -> bool:
    about = reply.response_metadata
    if about.get("model_provider") == "openai":
        return about.get("object") == "response"
    return about.get("model_provider") in (None, *_TAKE_IMAGES_FROM_TOOLS)
