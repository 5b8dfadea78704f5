"""Read the JSON of Mastodon and Bluesky. Only the fields named here are built, so a large archive fits."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any

import msgspec
import polars as pl
from msgspec import Raw, Struct
from msgspec.json import Decoder, decode

from skillyard import SkillLimitError, SkillValidationError

from .posts import MAX_COUNT, SCHEMA, Posts, html_as_text

Count = Annotated[int, msgspec.Meta(ge=-MAX_COUNT, le=MAX_COUNT)] | None
# A post, or the reason to leave the item out.
Reading = dict[str, Any] | str

_MAX_DEPTH = 8
_ABSENT = Raw()
_PUBLIC = {"https://www.w3.org/ns/activitystreams#Public", "as:Public", "Public"}


def _moment(text: str | None) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text or "")
        if 1970 < moment.year < 9000:
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _text(warning: str | None, content: str | None) -> str:
    return "\n".join(filter(None, [warning, content and html_as_text(content)]))


class _Account(Struct):
    acct: str
    followers_count: Count = None


class _Tag(Struct):
    name: str = ""
    type: str = "Hashtag"


class _Status(Struct):
    """Mastodon's Status entity."""

    account: _Account
    created_at: str
    id: str | int | None = None
    uri: str | None = None
    url: str | None = None
    content: str | None = None
    spoiler_text: str | None = None
    visibility: str | None = None
    tags: list[_Tag] = []
    reblog: "_Status | None" = None
    favourites_count: Count = None
    replies_count: Count = None
    reblogs_count: Count = None
    quotes_count: Count = None

    def read(self) -> Reading:
        if self.reblog:
            return self.reblog.read() if self.reblog.account.acct == self.account.acct else "reposts"
        if self.visibility == "direct":
            return "private_messages"
        return {
            "id": self.uri or (self.id and str(self.id)),
            "url": self.url,
            "author": self.account.acct,
            "text": _text(self.spoiler_text, self.content),
            "tags": [tag.name for tag in self.tags],
            "published": _moment(self.created_at),
            "likes": self.favourites_count,
            "comments": self.replies_count,
            "reposts": self.reblogs_count,
            "quotes": self.quotes_count,
            "followers": self.account.followers_count,
        }


class _Collection(Struct, rename="camel"):
    total_items: Count = None


class _Note(Struct, rename="camel"):
    id: str | None = None
    url: str | None = None
    published: str | None = None
    summary: str | None = None
    content: str | None = None
    to: list[str] | str = []
    cc: list[str] | str = []
    tag: list[_Tag] | _Tag = []
    # `replies` lists only the author's own, so it is no count of comments.
    likes: _Collection | str | None = None
    shares: _Collection | str | None = None


class _Activity(Struct):
    """An item of an ActivityPub outbox."""

    type: str
    actor: str
    object: _Note | str

    def read(self) -> Reading:
        if self.type != "Create" or isinstance(note := self.object, str):
            return "reposts" if self.type == "Announce" else "not_posts"
        audience = [*_listed(note.to), *_listed(note.cc)]
        if not any(each in _PUBLIC or each.endswith("/followers") for each in audience):
            return "private_messages"
        return {
            "id": note.id,
            "url": note.url,
            "author": self.actor,
            "text": _text(note.summary, note.content),
            "tags": [tag.name.removeprefix("#") for tag in _listed(note.tag) if tag.type == "Hashtag"],
            "published": _moment(note.published),
            "likes": getattr(note.likes, "total_items", None),
            "reposts": getattr(note.shares, "total_items", None),
        }


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class _Profile(Struct):
    did: str
    handle: str | None = None


class _Feature(Struct):
    tag: str | None = None


class _Facet(Struct):
    features: list[_Feature] = []


class _Record(Struct, rename="camel"):
    text: str = ""
    created_at: str | None = None
    facets: list[_Facet] | None = None
    tags: list[str] | None = None


class _PostView(Struct, rename="camel"):
    """app.bsky.feed.defs#postView"""

    uri: str
    author: _Profile
    record: _Record
    indexed_at: str | None = None
    like_count: Count = None
    reply_count: Count = None
    repost_count: Count = None
    quote_count: Count = None
    bookmark_count: Count = None

    def read(self) -> Reading:
        record = self.record
        marked = [feature.tag for facet in record.facets or () for feature in facet.features if feature.tag]
        # A client may declare any time, so one after the server first saw the post is not believed.
        times = filter(None, map(_moment, (record.created_at, self.indexed_at)))
        return {
            "id": self.uri,
            "url": f"https://bsky.app/profile/{self.author.did}/post/{self.uri.rpartition('/')[2]}",
            "author": self.author.handle or self.author.did,
            "text": record.text,
            "tags": marked + (record.tags or []),
            "published": min(times, default=None),
            "likes": self.like_count,
            "comments": self.reply_count,
            "reposts": self.repost_count,
            "quotes": self.quote_count,
            "saves": self.bookmark_count,
        }


class _Reason(Struct):
    """A repost says who made it. A pin does not."""

    by: _Profile | None = None


class _FeedItem(Struct):
    """app.bsky.feed.defs#feedViewPost"""

    post: _PostView
    reason: _Reason | None = None

    def read(self) -> Reading:
        reposter = self.reason and self.reason.by
        return "reposts" if reposter and reposter.did != self.post.author.did else self.post.read()


# The key that tells each kind of item from the others, and from a flat row.
_KINDS: list[tuple[str, str, Decoder[Any]]] = [
    ("account", "mastodon", Decoder(_Status, strict=False)),
    ("post", "bluesky", Decoder(_FeedItem, strict=False)),
    ("record", "bluesky", Decoder(_PostView, strict=False)),
    ("actor", "mastodon", Decoder(_Activity, strict=False)),
]
# Where the networks' responses, and api-client's results, keep their lists.
_WRAPPERS = ("feed", "posts", "statuses", "orderedItems", "items", "data", "body", "output")
_MEMBERS = Decoder(dict[str, Raw])
_ELEMENTS = Decoder(list[Raw])


def _opens(value: Raw) -> bytes:
    return bytes(memoryview(value)[:1])


def items(value: Raw, depth: int = 0) -> Iterator[Raw]:
    """Give the items of lists, of pages and of lists of pages."""
    if depth > _MAX_DEPTH:
        raise SkillLimitError(f"The posts lie more than {_MAX_DEPTH} levels deep. Give a list of them.")
    if _opens(value) == b"[":
        inner = _ELEMENTS.decode(value)
    else:
        members = _MEMBERS.decode(value) if _opens(value) == b"{" else {}
        inner = [members[key] for key in _WRAPPERS if _opens(members.get(key, _ABSENT)) in (b"[", b"{")]
        if not inner:
            yield value
    for each in inner:
        yield from items(each, depth + 1)


def _kind(item: Raw) -> tuple[str, Decoder[Any]] | None:
    members = _MEMBERS.decode(item) if _opens(item) == b"{" else {}
    for key, network, decoder in _KINDS:
        if key in members and ("object" in members if key == "actor" else _opens(members[key]) == b"{"):
            return network, decoder
    return None


def read_feed(found: list[Raw]) -> Posts | None:
    """Give None if the items are of neither network."""
    if not any(map(_kind, found[:20])):
        return None
    networks, left_out = set[str](), Counter[str]()

    def posts() -> Iterator[dict[str, Any]]:
        for number, item in enumerate(found, 1):
            if (kind := _kind(item)) is None:
                raise SkillValidationError(
                    f"Item {number} is no Mastodon or Bluesky post, as the others are: "
                    f"{str(decode(item))[:120]}. Remove it, or fetch its page again."
                )
            networks.add(kind[0])
            try:
                reading = kind[1].decode(item).read()
            except msgspec.ValidationError as error:
                raise SkillValidationError(
                    f"Item {number} is not as {kind[0].title()} gives it: {error}. Correct or remove it."
                ) from None
            if isinstance(reading, str):
                left_out[reading] += 1
            else:
                yield reading

    frames, each = [pl.DataFrame(schema=SCHEMA)], posts()
    while batch := list(islice(each, 5000)):
        frames.append(pl.DataFrame({name: [post.get(name) for post in batch] for name in SCHEMA}, SCHEMA))
    # A count below zero stands for a hidden one.
    counts = pl.col(pl.Int64)
    frame = pl.concat(frames).with_columns(pl.when(counts >= 0).then(counts), timed=pl.lit(True))
    return Posts(frame, " and ".join(sorted(networks)), left_out)
