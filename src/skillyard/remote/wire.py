"""The wire format. A frame is the version, a space, a message as one line of JSON, and then any bytes."""

from typing import Annotated, Any, Literal, Self, TypeAlias

import msgspec
from msgspec import Meta, Raw, Struct

from skillyard.skills.definition import SkillDefinition, Source
from skillyard.skills.errors import SkillError, error_with_code
from skillyard.skills.request import Progress, Route

VERSION = 1
ALL_WORKERS = "skillyard.workers"
STATUSES = "skillyard.status"
QUEUE_GROUP = "workers"
TICK_SECONDS = 0.5
"""How often a worker says that it lives, and which calls it holds."""

Id: TypeAlias = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
"""Ids become parts of subjects and of objects' names."""
Count: TypeAlias = Annotated[int, Meta(ge=0, lt=1 << 53)]
Positive: TypeAlias = Annotated[int, Meta(gt=0, lt=1 << 53)]


def inbox(role: str, peer: str, last: str = "in") -> str:
    return f"skillyard.{role}.{peer}.{last}"


def queue_of(key: str) -> str:
    return f"skillyard.pack.{key}"


def stand_in(call: str) -> str:
    """What a worker writes in its answer for the folder that held the call's places."""
    return f"<{call}>"


class OfferedSkill(Struct):
    definition: SkillDefinition
    content_hash: Annotated[str, Meta(max_length=128)]
    instructions: str = ""
    accepted_schema: dict[str, Any] | None = None
    enabled: bool = True
    edits_workspace: bool = False
    origin: Source = "injected"
    """Where a caller keeps the definition's `source`, once that says "remote"."""


class Offer(Struct):
    skills: list[OfferedSkill]
    description: str = ""
    mount_path: str | None = None
    default_skill: str | None = None


class Listing(Struct):
    """One pack in a worker's catalogue."""

    name: str
    version: str
    key: Id
    """The same on every worker that holds the same code."""
    since: float
    offer: Raw
    """Decoded only for the version that a caller chooses."""
    problem: str = ""
    """Why it did not load."""


class Place(Struct):
    """A path argument. In the arguments it is written as its index among the call's places."""

    mode: Literal["input", "output", "destination"]
    name: bytes
    is_folder: bool = False
    """A destination that exists, to which the skill adds files."""


class Bound(Struct):
    """The confined skill on whose behalf a call is made, and whose reach it may not exceed."""

    skill: str
    has_network: bool


class Failure(Struct):
    code: str
    message: str
    retryable: bool = False
    metadata: dict[str, Any] = {}

    @classmethod
    def of(cls, error: SkillError) -> Self:
        # A caller could read nothing of a failure whose metadata is no object.
        metadata = error.metadata if isinstance(error.metadata, dict) else {}
        return cls(error.code, error.message, error.retryable, metadata)

    def error(self) -> SkillError:
        return error_with_code(self.code, self.message, self.retryable, self.metadata)


class Result(Struct, omit_defaults=True):
    """The value in an answer's parcel."""

    output: Any = None
    metadata: dict[str, Any] = {}
    cached: bool = False
    failure: Failure | None = None


class Message(Struct, tag=True, kw_only=True, omit_defaults=True):
    sender: Id = ""


class Ping(Message):
    """Shows that a caller lives, and asks for a `Status`."""

    wants_peers: bool = False


class Fetch(Message):
    catalogue: Id
    offset: Count


class Request(Message):
    """Followed by the parcel of the arguments, unless that is `stored`."""

    call: Id
    key: Id
    skill: str
    seconds: Annotated[float, Meta(lt=1e9)]
    user_id: str | None = None
    session_id: str | None = None
    confirmed: bool = False
    has_choice: bool = False
    """Other workers could take it, so one with no idle core should not."""
    stored: bool = False
    places: Annotated[list[Place], Meta(max_length=1000)] = []
    bound: Bound | None = None
    route: Route | None = None
    trace: dict[str, str] = {}
    has_own_workspace: bool = False
    """On the caller's machine, so the user must get one on the worker too."""


class Cancel(Message):
    call: Id


class Verdict(Message):
    call: Id
    question: Count
    agreed: bool = False
    failure: Failure | None = None


class Status(Message):
    catalogue: Id
    running: Count
    slots: Positive
    cores: Positive
    state: Literal["serving", "draining", "gone"] = "serving"
    peers: list[Id] = []


class Page(Message):
    """Followed by part of a catalogue, which is a compressed list of `Listing`."""

    catalogue: Id
    offset: Count
    total: Count


class Holding(Message):
    calls: list[Id]


class Refusal(Message):
    """The call has not started, and never will on account of this request."""

    call: Id
    running: Count
    is_firm: bool


class Events(Message):
    call: Id
    events: list[str | Progress]


class Question(Message):
    """A skill that the call has reached needs confirmation."""

    call: Id
    question: Count
    definition: SkillDefinition
    arguments: dict[str, Any]


class Answer(Message):
    """Followed by the parcel of a `Result`, unless that is `stored`."""

    call: Id
    running: Count
    stored: bool = False
    cut_off: bool = False
    """The worker stopped it for reasons of its own, so another might finish it."""


class OtherVersionError(ValueError):
    pass


_PREFIX = b"%d " % VERSION
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(
    Ping | Fetch | Request | Cancel | Verdict | Status | Page | Holding | Refusal | Events | Question | Answer
).decode


def frame(message: Message, body: bytes = b"") -> bytes:
    return b"%b%b\n%b" % (_PREFIX, _encode(message), body)


def unframe(data: bytes) -> tuple[Message, bytes]:
    """Raises ValueError for anything else than a frame of this version."""
    if not data.startswith(_PREFIX):
        if (version := data[:8].partition(b" ")[0]).isdigit():
            raise OtherVersionError(int(version))
        raise ValueError("it has no version")
    line, _, body = data.partition(b"\n")
    try:
        message: Message = _decode(line[len(_PREFIX) :])
    except (RecursionError, TypeError) as error:
        raise ValueError(error) from None
    if not message.sender:
        raise ValueError("it has no sender")
    return message, body
