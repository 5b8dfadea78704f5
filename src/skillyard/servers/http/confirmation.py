"""How a client confirms a skill that asks for it."""

from functools import partial
from urllib.parse import quote, unquote

from skillyard.core.executor import SkillExecutor
from skillyard.servers.http.exchange import Request
from skillyard.skills.call import Call, Confirm
from skillyard.skills.errors import SkillConfirmationError

CONFIRM_HEADER = "Skillyard-Confirm"
_KEY = CONFIRM_HEADER.lower().encode()


def confirmer(executor: SkillExecutor, request: Request) -> Confirm:
    """The host program's own callback, which no client can overrule, or else the request's header."""
    return executor.confirm or partial(_is_named, request)


def _is_named(request: Request, call: Call) -> bool:
    # By name, so that confirming one skill does not confirm those that it goes on to call.
    names = {name.strip() for name in unquote(request.headers.get(_KEY, b"")).split(",")}
    name = call.definition.name
    if names.isdisjoint([name, *call.definition.aliases]):
        raise SkillConfirmationError(
            f"{name} needs confirmation. Send the request again with `{CONFIRM_HEADER}: {quote(name)}`."
        )
    return True
