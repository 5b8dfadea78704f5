"""A file's ACL and extended attributes. Without its ACL, a restored file could be open to its whole group."""

import os
import struct
import sys
from contextlib import suppress

_ACL = "system.posix_acl_access"
_ACL_VERSION_BYTES, _ACL_ENTRY = 4, struct.Struct("<HHi")
"""An entry is its kind, its rights and the id that it names (`posix_acl_xattr.h`)."""
_NAMED_USER, _NAMED_GROUP, _UNKNOWN_ID = 2, 8, -1
_KEPT = ("user.", _ACL)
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
        # The kernel refuses an ACL with unknown ids. A file that is itself back still has its own.
        with suppress(OSError):
            if (acl := attributes.get(_ACL.encode())) and _ACL not in os.listxattr(path):
                os.setxattr(path, _ACL, _without_unknown_ids(acl))


def _without_unknown_ids(acl: bytes) -> bytes:
    """Read inside a user namespace, an ACL has no ids for other users and groups."""
    return acl[:_ACL_VERSION_BYTES] + b"".join(
        _ACL_ENTRY.pack(kind, rights, named)
        for kind, rights, named in _ACL_ENTRY.iter_unpack(acl[_ACL_VERSION_BYTES:])
        if not (kind in (_NAMED_USER, _NAMED_GROUP) and named == _UNKNOWN_ID)
    )
