"""What the client asks of the host's gateway. It loads no HTTP library."""

from typing import Any

import msgspec

from skillyard import Context, SkillNotFoundError, SkillUnavailableError

_GATEWAY = "(gateway)"
"""The host answers a call to this name itself. No skill can have it."""


class NamedSecret(msgspec.Struct):
    """One of the operator's secrets, with a stand-in wherever its value goes."""

    host: str
    renews: bool
    """Whether the gateway fetches a new token after a 401."""
    headers: dict[str, str] = {}
    query: dict[str, str] = {}
    problem: str = ""


class Setup(msgspec.Struct):
    """How this call uses the gateway."""

    own_hosts: list[str]
    secrets: dict[str, NamedSecret]
    stand_ins: list[str]
    authority: str
    """As PEM text, where the gateway opens TLS to some hosts."""
    proxy: str
    """Where the system cannot confine a worker, its connections do not lead to the gateway by themselves."""


async def setup_for(context: Context) -> Setup:
    try:
        answer: Any = await context.call(_GATEWAY)
    except SkillNotFoundError:
        raise SkillUnavailableError(
            "The guarded client works only in a confined skill, since the gateway guards it. Put the skill "
            'in a pack, or give it sandbox_level="basic" and requires_network=True.'
        ) from None
    return msgspec.convert(answer, Setup)


async def raise_its_reason(context: Context, host: str) -> None:
    """If the gateway has refused or failed a connection to the host, raise its error."""
    await context.call(_GATEWAY, {"why": host.rstrip(".")})
