"""What the host and a WASM worker say to each other."""

import struct
from enum import IntEnum
from typing import Any

import msgspec
from msgspec import Struct

SOCKET_BYTES = 4 << 20
"""Asked of the kernel, so that a large message goes out in one piece."""
TO_WORKER = struct.Struct("<QQ")
"""The sizes of a call's `Access`, which may be absent, and of its request. Both follow."""
FROM_WORKER = struct.Struct("<BQQ")
"""A `Kind`, the guest's memory in bytes if it is known, and the size of what follows."""


class Kind(IntEnum):
    READY = 0
    UNFIT = 1
    """Why the file cannot run at all."""
    LOG = 2
    ANSWER = 3
    FAILED = 4
    """What the guest did in place of answering. Any further lines are for the log."""
    EXCEEDED = 5
    """The name of a limit."""


class Setup(Struct, frozen=True):
    file: str
    data: str
    """The pack's folder of data, or nothing."""
    cache: str
    memory_bytes: int
    output_bytes: int
    file_bytes: int
    scratch_bytes: int


class Access(Struct, omit_defaults=True):
    """What one call is granted."""

    variables: dict[str, str] = {}
    folders: dict[str, bool] = {}
    """Opened to the guest as they are. True where it may change one."""
    view: str = ""
    """A private folder that the guest sees as its root."""
    copied: list[str] = []
    """Files and folders that appear in the view."""
    hidden: list[bytes] = []
    """As bytes, since the names that a search has found need not be Unicode."""
    edited: list[str] = []
    """The copied files that the guest may change."""
    staging: list[str] = []


class Answer(Struct):
    success: bool
    result: Any = None
    error: Any = None
    code: str | int | None = None
    metadata: dict[str, Any] | None = None


decode_answer = msgspec.json.Decoder(Answer).decode


class Stop(Exception):
    """Ends a call, or a worker's start, with something other than an answer."""

    def __init__(self, kind: Kind, text: str) -> None:
        self.kind, self.text = kind, text
