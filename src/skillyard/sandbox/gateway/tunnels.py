"""Carries TLS that stays closed between two sockets.

Package installs and clones pass this way. asyncio's streams would copy each byte three more times.
"""

import asyncio
import socket
from contextlib import suppress

from skillyard.sandbox.gateway.http import READ_BYTES


async def receive_exactly(source: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (part := await asyncio.get_running_loop().sock_recv(source, size - len(data))):
            raise EOFError
        data += part
    return bytes(data)


async def carry(near: socket.socket, far: socket.socket, start: bytes) -> None:
    """Until the far side ends. `start` is what has already been read from the worker."""

    async def send() -> None:
        ending = socket.SHUT_WR  # A worker that has only finished sending still gets its answer.
        try:
            await asyncio.get_running_loop().sock_sendall(far, start)
            await _pour(near, far)
        except OSError:
            ending = socket.SHUT_RDWR
        with suppress(OSError):
            far.shutdown(ending)

    # The group waits for its task, so the loop has let go of both sockets before the caller closes them.
    async with asyncio.TaskGroup() as group:
        sending = group.create_task(send())
        with suppress(OSError):
            await _pour(far, near)
        sending.cancel()


async def _pour(source: socket.socket, sink: socket.socket) -> None:
    loop, buffer = asyncio.get_running_loop(), memoryview(bytearray(READ_BYTES))
    while size := await loop.sock_recv_into(source, buffer):
        await loop.sock_sendall(sink, buffer[:size])
        await asyncio.sleep(0)  # Neither of those gives way while the sockets keep up.
