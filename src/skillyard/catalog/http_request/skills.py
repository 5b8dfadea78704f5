"""Any HTTP request as a skill. It is opt-in, since it can change things on any public host."""

from typing import Any

from skillyard import Context, skill
from skillyard.toolkit.web.parameters import RESPONSE, Method, sends_request


@skill(
    category="web",
    tags=["web", "network", "http"],
    capabilities=["http_requests"],
    examples=["Send a POST request to this webhook", "Fetch this URL and show the status and headers"],
    output_schema=RESPONSE,
)
@sends_request
async def http_request(
    url: str,
    context: Context,
    method: Method = "GET",
    query: dict[str, Any] | None = None,
    headers: dict[str, str] | None = None,
    body: Any = None,
    form: dict[str, Any] | None = None,
    secret: str | None = None,
) -> dict[str, Any]:
    """Send an HTTP request with any method to a URL, and get the status, headers and content."""
    from skillyard.toolkit.web.api import exchange

    return await exchange(context, method, url, query, headers, body, form, secret)
