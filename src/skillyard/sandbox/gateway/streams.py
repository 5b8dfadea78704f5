"""Copies between two connections, with keys masked in what comes from the far side."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from skillyard.sandbox.gateway.http import READ_BYTES, ProtocolError
from skillyard.sandbox.gateway.keys import Key, same_length_mask
from skillyard.skills.hiding import HiddenStream

MAX_WEBSOCKET_MESSAGE = 64 << 20
_FINAL, _RESERVED_BITS, _CONTROL, _MASKED = 0x80, 0x70, 0x08, 0x80


class Mask:
    """Masks keys in one body or message."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self._streams = [
            HiddenStream(key.redactor, partial(key.redactor.replace, replacement_for=same_length_mask))
            for key in keys
        ]

    def feed(self, data: bytes, is_last: bool = False) -> bytes:
        if not self._streams:
            return data
        text = data.decode("latin-1")
        for stream in self._streams:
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
    """A server's frames (RFC 6455). A message goes on whole, since a key may span its fragments."""
    early, message, kind = bytearray(first), bytearray(), 0

    async def read(size: int) -> bytes:
        taken = bytes(early[:size])
        del early[:size]
        return taken + await reader.readexactly(size - len(taken))

    while True:
        flags, size = await _frame_head(read)
        if len(message) + size > MAX_WEBSOCKET_MESSAGE:
            raise ProtocolError
        payload = await read(size)
        if not flags & _CONTROL:
            message += payload
            kind = flags & 0xF or kind
            if not flags & _FINAL:
                continue
            flags, payload, message = _FINAL | kind, bytes(message), bytearray()
        size = len(payload)
        length = bytes([size]) if size < 126 else b"~" + size.to_bytes(2) if size < 1 << 16 else b""
        writer.write(bytes([flags]) + (length or b"\x7f" + size.to_bytes(8)) + Mask(keys).feed(payload, True))
        await writer.drain()


async def _frame_head(read: Callable[[int], Awaitable[bytes]]) -> tuple[int, int]:
    flags, size = await read(2)
    if flags & _RESERVED_BITS or size & _MASKED:  # Compressed or scrambled, so a key could not be found.
        raise ProtocolError
    return flags, size if size < 126 else int.from_bytes(await read(2 if size == 126 else 8))
