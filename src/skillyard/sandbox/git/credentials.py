"""The tokens that people and CI systems leave in a repository's config, which git must be able to read.

Such a config is closed like any secret. Scripts and the shell read a copy without them in its place.
"""

import os
import re
from contextlib import suppress

from skillyard.sandbox.git.config import read_text
from skillyard.sandbox.names import STAND_IN_PREFIX

# A short name with no password is only a login, as in Bitbucket's and Azure's URLs.
_IN_A_URL = r'(?<=://)(?:[^/@:\s"]*:[^/\s"]+|[^/@:\s"]{20,})@'
_NAMES = r"extraheader|(?:smtp)?pass|[\w-]*(?:password|token|secret|api-?key)"
_IN_A_SETTING = rf"(?:^|(?<=\]))[ \t]*(?:(?:{_NAMES})[ \t]*=|helper[ \t]*=.{{0,500}}password=).*"
_CREDENTIAL = re.compile(f"{_IN_A_URL}|{_IN_A_SETTING}", re.IGNORECASE | re.MULTILINE)


def without_credentials(config: str) -> str | None:
    """The text that a skill may read of a git folder's config. None if all may be, or for another file."""
    folder, name = os.path.split(config)
    # Mostly by its name, since a script can remove what else marks a git folder.
    if name != "config" or not (f".git{os.sep}" in config or os.path.isdir(f"{folder}/objects")):
        return None
    text = read_text(config).replace("\\\n", "")
    # A skill that clones with the stand-in for its key must keep the use of its clone.
    cleaned = _CREDENTIAL.sub(lambda found: found[0] if STAND_IN_PREFIX in found[0] else "", text)
    return cleaned if cleaned != text else None


def configs_with_credentials(git_folder: str) -> list[str]:
    """Its own, and those of its submodules."""
    found, waiting = [], [git_folder]
    while waiting:
        if os.path.exists(config := f"{(folder := waiting.pop())}/config") and not os.path.isdir(config):
            found += [config] if without_credentials(config) is not None else []
            if os.path.isdir(modules := f"{folder}/modules") and not os.path.islink(modules):
                waiting.append(modules)
        elif folder != git_folder:  # A submodule's name may have several parts.
            with suppress(OSError), os.scandir(folder) as entries:
                waiting += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return found
