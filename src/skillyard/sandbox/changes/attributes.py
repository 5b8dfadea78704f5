"""A file's ACL and extended attributes. Without its ACL, a restored file could be open to its whole group."""

import os
import sys
from contextlib import suppress

_KEPT = ("user.", "system.posix_acl_access")
"""Not those of the system's security, such as capabilities, which an undo must not hand out."""


def attributes_of(descriptor: int) -> dict[bytes, bytes]:
    if sys.platform == "linux":
        with suppress(OSError):  # The file system has none.
            names = [name for name in os.listxattr(descriptor) if name.startswith(_KEPT)]
            return {os.fsencode(name): os.getxattr(descriptor, name) for name in names}
    return {}


def set_attributes(path: str, attributes: dict[bytes, bytes]) -> None:
    if sys.platform == "linux":
        # The ACL comes last, since it may take away the right to set the others.
        for name, value in sorted(attributes.items(), reverse=True):
            with suppress(OSError):  # The file may be another user's, and then it has kept them.
                os.setxattr(path, name, value)
