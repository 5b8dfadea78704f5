"""The social media analyzer as a skill."""

from typing import Any, Literal

from skillyard import Context, InputPath, skill, skill_param
from skillyard.catalog.shared.results import object_with
from skillyard.catalog.social_media_analyzer.roles import COUNTS, ROLES
from skillyard.toolkit.tables import takes_read_options

_NAME, _NAMES = {"type": "string"}, {"type": "array", "items": {"type": "string"}}
_COLUMNS = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        role: {"type": ["string", "array", "null"], "items": _NAME}
        if role in (*COUNTS, "text")
        else {"type": ["string", "null"]}
        for role in ROLES
    },
}


def _part(description: str, *required: str, optional: bool = False) -> dict[str, Any]:
    kind = ["object", "null"] if optional else "object"
    return {"type": kind, "description": description, "required": list(required)}


_OUTPUT: dict[str, dict[str, Any]] = {
    "posts": {"type": "integer", "description": "How many posts were analysed."},
    "authors": {"type": ["integer", "null"]},
    "left_out": _part("How many items were left out, by reason."),
    "totals": _part("For each count, its sum and how many posts have it."),
    "engagement": _part(
        "`counts` are what it adds up. `rates` are by denominator, and every rate_percent is per `rate_by`.",
        *("counts", "posts", "total", "mean", "median", "rate_by", "rates"),
        optional=True,
    ),
    "top_posts": _part("The best posts, best first.", "ranked_by", "posts"),
    "tags": _part("Hashtags, with the engagement of their posts.", "distinct", "tagged_posts", "most_used"),
    "timing": _part(
        "Posts by hour and weekday in `timezone`. Pass on the `caution` of a best hour or weekday.",
        *("timezone", "first", "last", "best_hour", "best_weekday", "by_hour", "by_weekday"),
        optional=True,
    ),
    "sentiment": _part(
        "The tone of the posts' own text, not of the replies to them.",
        *("method", "posts", "not_judged", "mean_score", "by_label"),
        optional=True,
    ),
    "notes": _NAMES,
}


@skill(
    tags=["web", "social media", "engagement", "hashtags", "analytics"],
    capabilities=["engagement_analysis", "hashtag_analysis", "timing_analysis", "sentiment_analysis"],
    supported_formats=["csv", "xlsx", "xls", "json", "jsonl"],
    examples=[
        "What is the engagement rate of our posts in this Twitter analytics export?",
        "Which of my Instagram or Facebook posts did best?",
        "When is the best time to post on LinkedIn?",
        "Which hashtags get the most likes on my TikTok and YouTube videos?",
        "Analyze my Mastodon archive or Bluesky feed",
    ],
    read_only=True,
    output_schema=object_with(**_OUTPUT),
)
@takes_read_options
@skill_param("columns", anyOf=[_COLUMNS, {"type": "null"}])
@skill_param("followers", minimum=1, maximum=10**12)
@skill_param("top", minimum=1, maximum=100)
def analyze(
    context: Context,
    file_path: InputPath | None = None,
    posts: list[Any] | dict[str, Any] | None = None,
    timezone: str | None = None,
    source_timezone: str | None = None,
    followers: int | None = None,
    rate_by: Literal["impressions", "reach", "views", "followers"] | None = None,
    rank_by: Literal["engagement", "rate"] = "engagement",
    top: int = 5,
    sentiment: bool = True,
    columns: dict[str, Any] | None = None,
    read_options: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Analyze social media posts: engagement rates, top posts, hashtags, best times and sentiment.

    Args:
        file_path: An export with a row for each post (X, Facebook, Instagram, LinkedIn, TikTok, YouTube or
            your own), or Mastodon or Bluesky JSON.
        posts: In place of a file: rows, a Mastodon or Bluesky response, or a list of responses.
        timezone: The zone for hours and weekdays, such as Europe/Oslo. By default source_timezone, or UTC.
        source_timezone: The zone of the export's times, if they state none.
        followers: The account's followers, for a rate per follower.
        rate_by: The denominator of the posts' rates. By default the first of these that the posts have.
        rank_by: What makes a top post.
        top: How many posts and tags to list.
        sentiment: Judge the tone of the posts. Turn it off to read a large export faster.
        columns: Which column holds what, such as {"likes": "Hearts"}, where it is not recognised. A list of
            counts is added up, and null leaves one out.
    """
    from skillyard.catalog.social_media_analyzer import content, engagement, source, timing

    read = source.load(file_path, posts, columns or {}, read_options or {}, context.metadata)
    context.metadata["source"] = read.source
    if read.columns:
        context.metadata.update(columns=read.columns, unused_columns=read.unused_columns[:100])
    measured = engagement.measure(read, rate_by, followers)
    measured, zone = timing.localise(measured, timezone, source_timezone, read.notes)
    return {
        "posts": read.frame.height,
        "authors": read.frame["author"].drop_nulls().n_unique() or None,
        "left_out": dict(+read.left_out),
        "totals": engagement.totals(read),
        "engagement": engagement.summary(measured),
        "top_posts": engagement.top_posts(measured, rank_by, top),
        "tags": content.tags(measured, top),
        "timing": timing.timing(measured, zone, read.notes),
        "sentiment": content.sentiment(measured, context) if sentiment else None,
        "notes": read.notes,
    }
