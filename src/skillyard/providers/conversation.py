"""Each model API's tool calls, read from SDK objects or dicts, and its messages for their results."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from skillyard.providers.images import Image
from skillyard.providers.results import ToolResult

Message: TypeAlias = dict[str, Any]
IMAGES_FOLLOW = "The images that the tools above gave."
_HOLDERS = ("message", "tool_calls", "output", "content", "parts", "function_call", "functionCall")
# Gemini gives no part of a call that it could not finish.
_STOPPED_EARLY = (
    "length",
    "content_filter",
    "incomplete",
    "max_tokens",
    "model_context_window_exceeded",
    "refusal",
)


class ToolCall(NamedTuple):
    id: str | None
    name: str
    arguments: Any
    is_cut_off: bool = False
    """The model was stopped while it wrote this call, so arguments may be missing."""


class Answer(NamedTuple):
    call: ToolCall
    result: ToolResult
    images: list[Image]

    @property
    def text(self) -> str:
        return self.result.full_text or "[no output]"  # Anthropic refuses an empty block.


def calls_in(reply: Any) -> list[tuple[str, ToolCall]]:
    """Each call, with the format that it is in. Of several choices or candidates, the first counts."""
    if isinstance(reply, list | tuple):
        return [call for item in reply for call in calls_in(item)]
    if reply is None or isinstance(reply, str):
        return []

    def get(name: str, of: Any = reply) -> Any:
        return of.get(name) if isinstance(of, Mapping) else getattr(of, name, None)

    kind = get("type")
    if (function := get("function")) and kind in ("function", None):
        calls = [("openai", ToolCall(get("id"), get("name", function), get("arguments", function)))]
    elif kind == "function_call":
        calls = [("openai-responses", ToolCall(get("call_id"), get("name"), get("arguments")))]
    elif kind == "tool_use":
        calls = [("anthropic", ToolCall(get("id"), get("name"), get("input")))]
    elif kind is None and get("name") and not get("role"):
        calls = [("gemini", ToolCall(get("id"), get("name"), get("args")))]
    else:
        calls = calls_in((get("choices") or get("candidates") or ())[:1] or list(map(get, _HOLDERS)))
    if calls and (get("stop_reason") or get("finish_reason") or get("status")) in _STOPPED_EARLY:
        calls[-1] = calls[-1][0], calls[-1][1]._replace(is_cut_off=True)
    return calls


def _for_chat(answers: list[Answer]) -> list[Message]:
    messages: list[Message] = [
        {"role": "tool", "tool_call_id": answer.call.id, "content": answer.text} for answer in answers
    ]
    # A tool message holds only text.
    if parts := [{"type": "image_url", "image_url": {"url": i.url}} for a in answers for i in a.images]:
        messages.append({"role": "user", "content": [{"type": "text", "text": IMAGES_FOLLOW}, *parts]})
    return messages


def _for_responses(answers: list[Answer]) -> list[Message]:
    def output(answer: Answer) -> Any:
        parts = [{"type": "input_image", "image_url": image.url} for image in answer.images]
        return [{"type": "input_text", "text": answer.text}, *parts] if parts else answer.text

    return [
        {"type": "function_call_output", "call_id": each.call.id, "output": output(each)} for each in answers
    ]


def _for_anthropic(answers: list[Answer]) -> list[Message]:
    def block(answer: Answer) -> Message:
        parts = [
            {"type": "image", "source": {"type": "base64", "media_type": i.mime_type, "data": i.base64}}
            for i in answer.images
        ]
        return {
            "type": "tool_result",
            "tool_use_id": answer.call.id,
            "content": [{"type": "text", "text": answer.text}, *parts] if parts else answer.text,
            "is_error": answer.result.error is not None,
        }

    return [{"role": "user", "content": list(map(block, answers))}]


def _for_gemini(answers: list[Answer]) -> list[Message]:
    def part(answer: Answer) -> Message:
        # As text, since Gemini reads a `$ref` inside a structured response as a reference of its own.
        response = {"error" if answer.result.error else "output": answer.text}
        named = {"name": answer.call.name, "response": response}
        return {"function_response": named | ({"id": answer.call.id} if answer.call.id else {})}

    messages: list[Message] = [{"role": "user", "parts": list(map(part, answers))}]
    if parts := [
        {"inline_data": {"mime_type": i.mime_type, "data": i.base64}} for a in answers for i in a.images
    ]:
        messages.append({"role": "user", "parts": [{"text": IMAGES_FOLLOW}, *parts]})
    return messages


WRITERS: dict[str, Callable[[list[Answer]], list[Message]]] = {
    "openai": _for_chat,
    "openai-responses": _for_responses,
    "anthropic": _for_anthropic,
    "gemini": _for_gemini,
}
