"""What a caller knows of each worker, and which of them should get the next call."""

import asyncio
import heapq
import random
import zlib
from dataclasses import dataclass, field

import msgspec

from skillyard.remote.wire import Listing, Page
from skillyard.skills.definition import MEGABYTE

MAX_CATALOGUE_MB = 256
QUIET_TICKS = 3

_decode = msgspec.json.Decoder(list[Listing]).decode


@dataclass(eq=False, slots=True)
class Peer:
    id: str
    running: int = 0
    slots: int = 1
    cores: int = 1
    is_draining: bool = False
    is_full: bool = False
    """It has refused a call, and will say when it has room."""
    silent: int = 0
    """Ticks since it was last heard."""
    announced: str = ""
    catalogue: str = ""
    """The one that `listings` came from."""
    listings: dict[str, Listing] = field(default_factory=dict)
    download: bytearray = field(default_factory=bytearray)
    download_silent: int = 0

    @property
    def is_known(self) -> bool:
        return bool(self.catalogue) and self.catalogue == self.announced

    @property
    def is_calm(self) -> bool:
        """It is as good a choice as any, so the queue group may choose."""
        is_idle = self.running < self.cores and not self.is_full
        return is_idle and self.silent < QUIET_TICKS and self.is_known

    def take(self, page: Page, body: bytes) -> None:
        """Raises ValueError for a catalogue that cannot be used."""
        self.download += body
        self.download_silent, limit = 0, MAX_CATALOGUE_MB * MEGABYTE
        if body and len(self.download) < page.total <= limit:
            return
        packed, self.download = self.download, bytearray()
        self.catalogue, self.listings = page.catalogue, {}
        try:
            # One that is over the limit is cut, and then is not JSON.
            listings = _decode(zlib.decompressobj().decompress(packed, limit))
        except (ValueError, RecursionError, zlib.error):
            raise ValueError(f"it is damaged, or over {MAX_CATALOGUE_MB} MB") from None
        self.listings = {listing.name: listing for listing in listings}


def least_busy(peers: list[Peer]) -> Peer:
    return min(
        peers, key=lambda peer: (peer.silent >= QUIET_TICKS, peer.running / peer.cores, random.random())
    )


class WaitingLines:
    """Calls wait here, by pack and in order, while no worker has room: in a worker they would be stuck."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[tuple[int, asyncio.Future[None]]]] = {}

    async def wait(self, pack: str, ticket: int) -> None:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self.waiting.setdefault(pack, []), (ticket, turn))
        await turn

    def wake(self, pack: str, count: float = float("inf")) -> None:
        line = self.waiting[pack]
        while line and (count > 0 or line[0][1].done()):
            if not (turn := heapq.heappop(line)[1]).done():
                turn.set_result(None)
                count -= 1
        if not line:
            del self.waiting[pack]
