"""What a model is told of a call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skillyard.providers import handles
from skillyard.providers.handle_store import ResultStore
from skillyard.providers.images import IMAGE_MARK, Image, returned_images
from skillyard.providers.previews import CUT_KEY, CUT_MARK, allowing_cuts, preview
from skillyard.skills import jsonvalue
from skillyard.skills.errors import SkillError
from skillyard.skills.hints import Schema

MAX_METADATA_BYTES = 2000
_MAX_PREVIEW_BYTES = 4000
_NOTE_BYTES = 600


@dataclass(slots=True)
class ToolResult:
    text: str
    """The output as text or JSON, or `code: message`. A cut one ends with a note that gives its handle."""
    value: Any
    """The output, or a preview of the same shape. Either satisfies the tool's `output_schema`."""
    metadata: dict[str, Any]
    error: SkillError | None = None
    images: Sequence[Image] = ()
    cut: bool = False
    handle: str | None = None
    """Stands for the whole output, if it was cut or held images, and could be kept."""

    @classmethod
    def of_error(cls, error: SkillError) -> "ToolResult":
        return cls(error.with_code, None, {}, error)

    @property
    def full_text(self) -> str:
        """The text and then the metadata, for a front that has no other place for it."""
        if not self.metadata:
            return self.text
        return f"{self.text}\n[metadata: {jsonvalue.as_json(self.metadata)}]"


class Bounds:
    """Makes large outputs and metadata fit, and keeps the whole under a handle. Its methods block."""

    def __init__(self, store: ResultStore, size: int) -> None:
        self._store, self._size = store, size

    def output(self, value: Any, content: bytes, schema: Schema | None, user_id: str | None) -> ToolResult:
        is_text, whole = isinstance(value, str), len(content)
        found = list(returned_images(value)) if not is_text and IMAGE_MARK in content else []
        if not found and whole <= self._size:
            return ToolResult(content.decode(), value, {})
        handle, advice = self._keep(value, content, user_id)
        for holder, steps, _ in found:
            key = "data" if isinstance(holder.get("data"), str) else "base64"
            holder[key] = handles.part_of(handle, [*steps, key]) if handle else CUT_MARK
        images = [image for _, _, image in found]
        if found and len(content := jsonvalue.encode(value)) <= self._size:
            return ToolResult(content.decode(), value, {}, images=images, handle=handle)
        note = f"[cut: this is a preview of {whole} bytes. {advice}]"
        room = min(_MAX_PREVIEW_BYTES, self._size - _NOTE_BYTES)
        value = preview(value, room, schema and allowing_cuts(schema))
        # Required members can make the value larger than was asked for, but never the text.
        text = f"{handles.as_bytes(value)[: room + 200].decode(errors='ignore')}\n{note}"
        if isinstance(value, dict):
            value = {**value, CUT_KEY: note}
        return ToolResult(text, text if is_text else value, {}, None, images, True, handle)

    def metadata(self, metadata: dict[str, Any], user_id: str | None) -> dict[str, Any]:
        _, advice = self._keep(metadata, jsonvalue.encode(metadata), user_id)
        return {**preview(metadata, MAX_METADATA_BYTES - _NOTE_BYTES), CUT_KEY: advice}

    def _keep(self, value: Any, content: bytes, user_id: str | None) -> tuple[str | None, str]:
        try:
            handle = handles.keep(self._store, value, content, user_id)
        except OSError as error:
            # The skill has done its work, so this is no failure of the call.
            return None, f"The rest could not be kept: {str(error.strerror or error)[:100]}. Ask for less."
        parts = "" if isinstance(value, str) else " Add /KEY or /INDEX for a part."
        return handle, (
            f"The whole is {handle} . Page through it with read_result, or pass that handle as any "
            f"tool's argument in place of the content.{parts} Add ?as=NAME.EXT to pass it as a file."
        )
