"""Skills as a model's tools: what to list, how to call, and results that fit a context window."""

from skillyard.providers.apis import ModelTools
from skillyard.providers.images import Image
from skillyard.providers.results import ToolResult
from skillyard.providers.schemas.tools import Tool
from skillyard.providers.toolbox import Toolbox

__all__ = ["Image", "ModelTools", "Tool", "ToolResult", "Toolbox"]
