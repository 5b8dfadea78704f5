"""Parameter types that name files. The sandbox grants these paths, and nothing else of the user's."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

PathMode: TypeAlias = Literal["input", "output", "in_place"]
PATH_KEYWORD = "x-path"


@dataclass(frozen=True)
class PathMarker:
    mode: PathMode

    def schema(self) -> dict[str, Any]:
        return {"type": "string", "minLength": 1, PATH_KEYWORD: self.mode}

    def __get_pydantic_json_schema__(self, core_schema: object, handler: object) -> dict[str, Any]:
        return self.schema()


InputPath = Annotated[Path, PathMarker("input")]
"""A file or folder that the skill reads."""

OutputPath = Annotated[Path, PathMarker("output")]
"""A file or folder that the skill makes. It appears whole on success, or not at all."""

InPlacePath = Annotated[Path, PathMarker("in_place")]
"""An existing folder or file that the skill changes where it is."""


@dataclass(slots=True)
class PathGrants:
    """The checked, absolute paths that one call may use."""

    read: list[str] = field(default_factory=list)
    write: list[str] = field(default_factory=list)
    staging: list[str] = field(default_factory=list)
    """Private folders that hold outputs until the call succeeds."""
    cache: list[str] = field(default_factory=list)
    """The call's cache folder, if it has one. Unlike the others, it cannot be passed to another skill."""
