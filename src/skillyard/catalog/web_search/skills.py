"""Web search as a skill."""

from skillyard import Context, SkillValidationError, skill, skill_param
from skillyard.catalog.shared.results import object_with

_TEXT = {"type": "string"}


@skill(
    category="web",
    tags=["web", "network", "search"],
    capabilities=["web_search"],
    examples=[
        "Search the web for the latest AI research",
        "Look this up online",
        "Find websites about sourdough starters",
    ],
    read_only=True,
    output_schema={"type": "array", "items": object_with(title=_TEXT, url=_TEXT, snippet=_TEXT)},
)
@skill_param("query", maxLength=400)
@skill_param("max_results", minimum=1, maximum=50)
async def web_search(query: str, context: Context, max_results: int = 5) -> list[dict[str, str]]:
    """Search the web for information. Gives the title, URL and a snippet of each result, best first.

    Args:
        query: What to search for.
        max_results: The most results to give.
    """
    from skillyard.catalog.web_search.providers import search

    if not query.strip():
        raise SkillValidationError("The query is empty. Say what to search for.")
    return await search(query.strip(), max_results, context)
