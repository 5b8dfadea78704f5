"""Where `auto_discover` looks for packs. It gives folders, which then load confined like any others."""

import logging
import os
from collections.abc import Iterator
from importlib.metadata import entry_points
from importlib.util import find_spec

from skillyard.loaders.scan import USUAL_FOLDERS, is_usual_folder

ENTRY_POINT_GROUP = "skillyard.packs"

logger = logging.getLogger("skillyard")


def discover_roots(workspace: str) -> list[str]:
    """The workspace's usual folders of skills, then those that installed packages advertise."""
    usual = [os.path.join(workspace, name) for name in ("skills", *USUAL_FOLDERS)]
    folders = (*usual, *_advertised())
    return [
        os.path.realpath(folder) for folder in folders if os.path.isdir(folder) or is_usual_folder(folder)
    ]


def _advertised() -> Iterator[str]:
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.value):
        # To find a dotted name, Python would import its parents. A top-level name runs nothing.
        top, *inner = point.value.split(".")
        spec = find_spec(top) if top.isidentifier() else None
        places = [os.path.join(place, *inner) for place in (spec and spec.submodule_search_locations) or ()]
        if not any(map(os.path.isdir, places)):
            logger.warning(
                "The entry point %s = %s in %s is skipped. It must name a folder, as in `package.packs`.",
                point.name,
                point.value,
                ENTRY_POINT_GROUP,
            )
        yield from places
