"""The guarded HTTP client, for any pack that has the network. docs/reference/toolkit.md describes it.

    from skillyard.toolkit.web import Client

    async with Client(context) as client:
        response = await client.request("GET", url)
    return response.require_success().text

aiohttp is loaded when one of these names is first used, so that a pack can describe its skills without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .addresses import parse_url
    from .client import Client, Credential
    from .response import Response

__all__ = ["Client", "Credential", "Response", "parse_url"]
_MODULES = {"Client": "client", "Credential": "client", "Response": "response", "parse_url": "addresses"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
