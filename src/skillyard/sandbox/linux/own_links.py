"""Follows the absolute links that a worker has made into its own folders.

The kernel would follow such a link in the supervisor's view of the files, where /tmp is another folder.
Nothing is decided here: the broker checks whatever it then opens.
"""

import os
import sys
from collections.abc import Callable

from skillyard.sandbox.linux.request import Handler, Request
from skillyard.sandbox.linux.syscalls import MAX_LINKS

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")


class OwnLinks:
    """Walking a path name by name is slow, so it starts only once the worker has made such a link."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = tuple(map(os.fsencode, folders))
        self.exist = False

    def noting(self, make_link: Handler) -> Handler:
        def note_and_make(request: Request) -> int | None:
            self.exist |= request.text(request.words[0]).startswith(self._folders)
            return make_link(request)

        return note_and_make


def without_links(path: bytes, locate: Callable[[bytes], bytes], follow_last: bool) -> bytes | None:
    """The absolute path with its links resolved, or None if it has none. `locate` gives a name to look at."""
    done, remaining, links = b"", path.split(b"/")[::-1], 0
    while remaining and links < MAX_LINKS:
        name = remaining.pop()
        step = done + b"/" + name
        if step == b"/proc":  # Its links lead to open files, and not to names.
            return None
        if remaining and name in (b"", b".", b".."):
            done = done.rpartition(b"/")[0] if name == b".." else done
        elif (remaining or follow_last) and os.path.islink(located := locate(step)):
            target, links = os.readlink(located), links + 1
            remaining += target.split(b"/")[::-1]
            done = b"" if target.startswith(b"/") else done
        else:
            done = step
    return done if links and not remaining else None
