"""Finds the plugin that a skill belongs to. Its skills share code, and name it by `${CLAUDE_PLUGIN_ROOT}`."""

import os

from skillyard.skills.places import is_within

_MAX_LEVELS = 4


def plugin_root(pack_folder: str) -> str | None:
    """The nearest folder, from the pack's own upwards, that has a `.claude-plugin` folder."""
    folder = os.path.realpath(pack_folder)
    for _ in range(_MAX_LEVELS + 1):
        if os.path.isdir(os.path.join(folder, ".claude-plugin")):
            return None if is_within(os.path.realpath(os.path.expanduser("~")), folder) else folder
        folder = os.path.dirname(folder)
    return None
