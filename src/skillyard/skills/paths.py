"""Parameter types that name files. The sandbox grants these paths, and nothing else of the user's."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Struct

from skillyard.skills.places import within_any

PathMode: TypeAlias = Literal["input", "output", "destination", "in_place"]
PATH_KEYWORD = "x-path"
STAGED_MODES = ("output", "destination")
USERS_FOLDER = "skillyard-users"
"""In a server's workspace, it holds each user's own."""
STAGING_NAME = re.compile(r"\.skillyard-[0-9a-f]{16}")
"""The private folder that holds a call's outputs until it succeeds."""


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

DestinationPath = Annotated[Path, PathMarker("destination")]
"""An `OutputPath` that may also name an existing folder. The skill then gets an empty one, and the files that
it puts there are added to the real one on success. They replace nothing."""

InPlacePath = Annotated[Path, PathMarker("in_place")]
"""An existing folder or file that the skill changes where it is."""


def new_staging_name() -> str:
    return f".skillyard-{os.urandom(8).hex()}"


def final_place(output: Path) -> Path:
    """Where an output will be once the call has succeeded."""
    parts = output.parts
    first = next(filter(STAGING_NAME.fullmatch, parts), "")
    if parts.count(first) > 1:  # The folder lies elsewhere, and the real path follows its first name.
        parts = (output.anchor, *parts[parts.index(first) :])
    return Path(*(part for part in parts if not STAGING_NAME.fullmatch(part)))


def with_its_holder(staging: str) -> str:
    """What to remove along with a private folder. One that lies out of sight has another around it."""
    name = os.path.basename(staging)
    return staging[: staging.index(name) + len(name)] if STAGING_NAME.fullmatch(name) else staging


class Recording(Struct, frozen=True):
    """Where and for whom a call's changes are recorded, so that they can be undone."""

    store: str
    workspace: str
    user: str | None
    skill: str
    limit_mb: float
    rolls_back: bool = True
    """Whether they are taken back when the call is stopped. A session's are not."""
    left_out: tuple[str, ...] = ()
    """Folders that hold none of the user's files."""
    undoes: str = ""
    forced: bool = False

    def covers(self, path: str) -> bool:
        is_staged = ".skillyard-" in path and STAGING_NAME.search(path)
        return not (is_staged or within_any(path, self.left_out))


@dataclass(slots=True)
class PathGrants:
    """The checked, absolute paths that one call may use."""

    read: list[str] = field(default_factory=list)
    write: list[str] = field(default_factory=list)
    staging: list[str] = field(default_factory=list)
    """Private folders that hold outputs until the call succeeds."""
    cache: list[str] = field(default_factory=list)
    """The call's cache folder, if it has one. Unlike the others, it cannot be passed to another skill."""
    recording: Recording | None = None

    def allows(self, path: str, mode: PathMode) -> bool:
        """Whether the call may hand the path on to another skill."""
        return within_any(path, [*self.write, *self.staging, *(self.read if mode == "input" else ())])
