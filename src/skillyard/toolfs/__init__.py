"""Skills at virtual paths, such as `/toolfs/rag/search?text=AI`."""

from skillyard.core.mounts import Mount
from skillyard.toolfs.dispatcher import Answer, ToolFS
from skillyard.toolfs.targets import Target

__all__ = ["Answer", "Mount", "Target", "ToolFS"]
