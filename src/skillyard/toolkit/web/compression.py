"""Unpacks a response's body. aiohttp would take a gzip stream that was cut short for a whole one."""

import zlib
from collections.abc import AsyncIterator

from skillyard import SkillExecutionError

from .response import Response

ACCEPTED = "gzip, deflate"
_STEP = 1 << 18
_WITH_HEADER, _BARE = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS
# Any other word is passed over, as in a browser: servers write "none" and even "UTF-8" there.
_CODINGS = ("gzip", "x-gzip", "deflate", "br", "zstd", "compress")


def unpacked(response: Response) -> AsyncIterator[bytes]:
    chunks: AsyncIterator[bytes] = response.head.content.iter_any()
    named = ",".join(response.head.headers.getall("Content-Encoding", ())).lower().replace(" ", "")
    codings = [coding for coding in named.split(",") if coding in _CODINGS]
    return _inflated(chunks, codings, response.url) if codings else chunks


async def _inflated(chunks: AsyncIterator[bytes], codings: list[str], url: str) -> AsyncIterator[bytes]:
    stream = None
    async for data in chunks:
        if codings not in (["gzip"], ["x-gzip"], ["deflate"]):
            raise SkillExecutionError(
                f"{url} compressed its answer as {', '.join(codings[:3])}, though it was asked for one of "
                f"{ACCEPTED}. Get it from another address."
            )
        while data:
            if stream is None or stream.eof:  # One gzip stream may follow another.
                # Some servers leave out deflate's header, whose low bits are 8.
                stream = zlib.decompressobj(
                    _BARE if "deflate" in codings and data[0] & 15 != 8 else _WITH_HEADER
                )
            yield stream.decompress(data, _STEP)
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
    if stream:
        yield stream.flush()
        if not stream.eof:
            raise SkillExecutionError(
                f"{url} cut its compressed answer short. It may have acted on the request. "
                "If it is safe to repeat, try again."
            )
