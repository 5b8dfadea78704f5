"""Copies between two connections, with keys masked in what comes from the far side."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from skillyard.sandbox.gateway.http import READ_BYTES, ProtocolError
from skillyard.sandbox.gateway.keys import Key
from skillyard.skills.hiding import HiddenStream

WEBSOCKET_FRAGMENT_BYTES = 1 << 20
_MAX_CONTROL_BYTES = 125
"""Also the longest payload whose size fits the second byte of its frame."""
_FINAL, _RESERVED_BITS, _CONTROL, _MASKED = 0x80, 0x70, 0x08, 0x80


class Mask:
    """Masks keys in one body or message."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self._streams = [(key, HiddenStream(key.redactor, key.masked)) for key in keys]

    def feed(self, data: bytes, is_last: bool = False) -> bytes:
        if not self._streams:
            return data
        text = data.decode("latin-1")
        for key, stream in self._streams:
            stream.redactor = key.redactor  # A token may have been renewed since the last piece.
            text = stream.feed(text, is_last)
        return text.encode("latin-1")


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, keys: Sequence[Key] = ()) -> None:
    mask = Mask(keys)
    while data := await reader.read(READ_BYTES):
        writer.write(mask.feed(data))
        await writer.drain()
    writer.write(mask.feed(b"", is_last=True))


async def both_ways(outward: Awaitable[None], inward: Awaitable[None], far: asyncio.StreamWriter) -> None:
    """Until the far side ends. Where the worker has only finished sending, it still gets its answer."""

    async def send() -> None:
        try:
            await outward
            far.write_eof()
        except (OSError, NotImplementedError):  # TLS cannot close one direction alone.
            far.close()

    sending = asyncio.create_task(send())
    try:
        await inward
    finally:
        sending.cancel()


async def copy_websocket(
    first: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, keys: Sequence[Key]
) -> None:
    """A server's frames (RFC 6455). A long message goes on in fragments, and one mask covers them all."""
    early, message, kind, mask = bytearray(first), bytearray(), 0, Mask(keys)

    async def read(size: int) -> bytes:
        taken = bytes(early[:size])
        del early[:size]
        return taken + await reader.readexactly(size - len(taken))

    while True:
        flags, size = await _frame_head(read)
        if flags & _CONTROL:
            await _send_frame(writer, flags, Mask(keys).feed(await read(size), is_last=True))
            continue
        kind = flags & 0xF or kind
        while len(message) + size > WEBSOCKET_FRAGMENT_BYTES:
            part = await read(WEBSOCKET_FRAGMENT_BYTES - len(message))
            await _send_frame(writer, kind, mask.feed(bytes(message) + part))
            message, kind, size = bytearray(), 0, size - len(part)
        message += await read(size)
        if flags & _FINAL:
            await _send_frame(writer, _FINAL | kind, mask.feed(bytes(message), is_last=True))
            message.clear()


async def _send_frame(writer: asyncio.StreamWriter, flags: int, payload: bytes) -> None:
    if (size := len(payload)) <= _MAX_CONTROL_BYTES:
        length = bytes([size])
    else:
        length = b"\x7e" + size.to_bytes(2) if size < 1 << 16 else b"\x7f" + size.to_bytes(8)
    writer.write(bytes([flags]) + length + payload)
    await writer.drain()


async def _frame_head(read: Callable[[int], Awaitable[bytes]]) -> tuple[int, int]:
    flags, size = await read(2)
    if flags & _RESERVED_BITS or size & _MASKED:  # Compressed or scrambled, so a key could not be found.
        raise ProtocolError
    if flags & _CONTROL and size > _MAX_CONTROL_BYTES:
        raise ProtocolError
    return flags, size if size < 126 else int.from_bytes(await read(2 if size == 126 else 8))
