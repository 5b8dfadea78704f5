"""Calls to REST APIs as skills."""

from typing import Any

from skillyard import Context, SkillPermissionError, skill, skill_param
from skillyard.catalog.shared.results import object_with
from skillyard.toolkit.web.gateway import setup_for
from skillyard.toolkit.web.parameters import RESPONSE, Method, sends_request

_TAGS = ["web", "network", "api", "http", "rest"]


@skill(
    category="web",
    tags=_TAGS,
    capabilities=["http_requests", "authentication", "rate_limiting"],
    supported_formats=["json"],
    examples=[
        "Call this REST API endpoint",
        "Get the order from our API with the stored token",
        "Create a ticket through the API",
    ],
    output_schema=RESPONSE,
)
@sends_request
async def request(
    url: str,
    context: Context,
    method: Method = "GET",
    query: dict[str, Any] | None = None,
    headers: dict[str, str] | None = None,
    body: Any = None,
    form: dict[str, Any] | None = None,
    secret: str | None = None,
) -> dict[str, Any]:
    """Call a REST API, signed in with a named secret. Without a secret it can only read."""
    from skillyard.toolkit.web.api import exchange
    from skillyard.toolkit.web.client import SAFE_METHODS

    if method not in SAFE_METHODS and not secret:
        raise SkillPermissionError(
            f"api-client sends a {method} only with a named secret. For other hosts use http_request, "
            "which the operator turns on with --builtin http_request."
        )
    return await exchange(context, method, url, query, headers, body, form, secret)


@skill(
    category="web",
    tags=[*_TAGS, "pagination"],
    capabilities=["http_requests", "authentication", "rate_limiting", "pagination"],
    supported_formats=["json"],
    examples=["Get all pages of this API's results", "List every record of a paginated endpoint"],
    read_only=True,
    output_schema=object_with(
        items={"type": "array"},
        pages={"type": "integer"},
        next_url={"type": ["string", "null"], "description": "Where to go on, if pages are left."},
        stopped={"type": "string", "description": "Why no further page was read."},
    ),
)
@sends_request
@skill_param("max_pages", minimum=1, maximum=1000)
async def get_all(
    url: str,
    context: Context,
    query: dict[str, Any] | None = None,
    headers: dict[str, str] | None = None,
    secret: str | None = None,
    items_path: str | None = None,
    next_path: str | None = None,
    cursor_param: str | None = None,
    page_param: str | None = None,
    offset_param: str | None = None,
    max_pages: int = 20,
) -> dict[str, Any]:
    """Collect the items of a paginated JSON API. By default it follows Link headers and `next` URLs.

    Args:
        items_path: Where a page has its list, such as "data.items". Not needed if it has only one.
        next_path: Where a page has the next URL or cursor, such as "meta.next_cursor".
        cursor_param: The query parameter that takes the cursor from next_path.
        page_param: The query parameter that counts pages, from its value in the URL or from the first.
        offset_param: The query parameter that counts the items to skip.
        max_pages: The most pages to read.
    """
    from skillyard.catalog.api_client.paging import Paging, collect

    paging = Paging(items_path, next_path, cursor_param, page_param, offset_param)
    return await collect(context, url, query, headers, secret, paging, max_pages)


@skill(
    category="web",
    tags=_TAGS,
    capabilities=["authentication"],
    examples=["Which APIs can I sign in to?"],
    read_only=True,
)
async def list_secrets(context: Context) -> dict[str, str]:
    """List the names of the API credentials that you may use, each with its host. Values are never shown."""
    return {name: secret.host for name, secret in (await setup_for(context)).secrets.items()}
