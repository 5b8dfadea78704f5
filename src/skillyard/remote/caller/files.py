"""The caller's side of a remote call's path arguments, which the executor has already checked and staged."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from skillyard.core.arguments import map_paths
from skillyard.remote.parcels import LocalItem, gather
from skillyard.remote.wire import Place, stand_in
from skillyard.sandbox.names import SECRET_NAMES
from skillyard.sandbox.workspace import Workspace
from skillyard.skills import jsonvalue
from skillyard.skills.call import Call
from skillyard.skills.errors import SkillExecutionError, SkillValidationError, as_unicode
from skillyard.skills.hints import Schema
from skillyard.skills.paths import STAGING_NAME, PathMode, final_place
from skillyard.skills.places import is_within, within_any

MAX_LISTED = 50


class TravellingFiles:
    def __init__(self, call: Call, schema: Schema) -> None:
        self._name = call.definition.name
        self._indexes: dict[tuple[str, PathMode], int] = {}
        self.places: list[Place] = []
        self.inputs: dict[int, str] = {}
        self.outputs: dict[int, str] = {}
        self.left_out: list[str] = []
        self.arguments: dict[str, Any] = map_paths(call.arguments, schema, self._number)

    def gather(self, workspace: Workspace) -> list[LocalItem]:
        hidden = workspace.closed_within(self.inputs.values(), ()).hidden
        try:
            return gather(self.inputs, partial(self._admit, hidden))
        except OSError as error:
            raise SkillExecutionError(f"{error.filename} cannot be sent: {error.strerror}.") from None

    def with_own_paths(self, encoded: bytes, call_id: str) -> bytes:
        """What the skill says of its files names them as the caller knows them."""
        folders = {
            b"%d" % index: jsonvalue.encode(as_unicode(str(final_place(Path(path)).parent).rstrip(os.sep)))[
                1:-1
            ]
            for index, path in (self.inputs | self.outputs).items()
        }
        pattern = stand_in(call_id).encode() + rb"/(\d+)"
        return re.sub(pattern, lambda found: folders.get(found[1], found[0]), encoded)

    def _number(self, path: str, mode: PathMode) -> str:
        if mode == "in_place":
            raise SkillValidationError(
                f"{self._name} would change {path} where it is, which a worker on another machine cannot do. "
                "Load its pack here, so that it runs locally."
            )
        index = self._indexes.setdefault((path, mode), len(self.places))
        if index == len(self.places):
            is_folder = mode == "destination" and os.path.isdir(path)
            self.places.append(Place(mode, os.fsencode(final_place(Path(path)).name), is_folder))
            (self.inputs if mode == "input" else self.outputs)[index] = path
        return str(index)

    def _admit(self, hidden: tuple[str, ...], top: str, path: str) -> str | None:
        """A link to a file in the same folder travels as that file. No secret does, however deep it lies."""
        if STAGING_NAME.fullmatch(name := os.path.basename(path)):
            return None
        is_link = os.path.islink(path)
        real = os.path.realpath(path) if is_link else path
        is_plain = os.path.isfile(real) or (not is_link and os.path.isdir(real))
        names = (name, *real.removeprefix(top).split(os.sep)) if is_link else (name,)
        if (
            is_plain
            and is_within(real, top)
            and not (within_any(real, hidden) or any(map(SECRET_NAMES.match, names)))
        ):
            return real
        if len(self.left_out) < MAX_LISTED:
            self.left_out.append(as_unicode(path))
        return None
