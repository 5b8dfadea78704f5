"""What the skills that send requests say of themselves. It is light, so a `skills.py` can import it."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypeVar

from skillyard import skill_param

Method: TypeAlias = Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]
_Function = TypeVar("_Function", bound=Callable[..., Any])

RESPONSE: dict[str, Any] = {
    "type": "object",
    "properties": {
        "status": {"type": "integer"},
        "url": {"type": "string"},
        "headers": {"type": "object", "additionalProperties": {"type": "string"}},
        "body": {"description": "Parsed JSON, or text. Null for binary content."},
        "binary_bytes": {"type": "integer"},
    },
    "required": ["status", "url", "headers", "body"],
}

_DESCRIPTIONS = {
    "url": "An http or https address.",
    "method": "The HTTP method.",
    "query": "Parameters to set in the URL. A list repeats its name.",
    "headers": "More request headers.",
    "body": "An object or list to send as JSON, or text to send as it is.",
    "form": "Fields to send as a URL-encoded form, in place of body.",
    "secret": "The name of the operator's secret for this host, as api-client.list_secrets gives it.",
}


def sends_request(function: _Function) -> _Function:
    """Describe the usual parameters of a request. It goes below `@skill`."""
    for name in _DESCRIPTIONS.keys() & function.__annotations__.keys():
        function = skill_param(name, description=_DESCRIPTIONS[name])(function)
    return function
