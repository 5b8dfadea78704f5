"""Engagement and its rates, over all posts and over groups of them."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from skillyard import SkillValidationError

from .posts import Posts
from .roles import COUNTS, DENOMINATORS, INTERACTIONS

Result = dict[str, Any]

_EXCERPT = 200
_ENGAGEMENT = pl.col("engagement")


@dataclass(frozen=True)
class Measured:
    """`frame` gains `engagement`, which is null for a post that lacks one of the `counted` counts."""

    frame: pl.DataFrame
    counted: list[str]
    denominators: list[str]
    rate_by: str | None

    def figures(self) -> dict[str, pl.Expr]:
        """What is said of each group of posts."""
        return {
            "posts": pl.len(),
            "measured": _ENGAGEMENT.count(),
            "mean_engagement": _ENGAGEMENT.mean().round(2),
            "median_engagement": _ENGAGEMENT.median(),
            "rate_percent": _pooled_rate(self.rate_by) if self.rate_by else pl.lit(None),
        }

    def by(self, frame: pl.DataFrame, key: str) -> pl.DataFrame:
        return frame.drop_nulls(key).group_by(key).agg(**self.figures()).sort(key)


def _rated(denominator: str) -> pl.Expr:
    return _ENGAGEMENT.is_not_null() & (pl.col(denominator) > 0)


def _rate(denominator: str) -> pl.Expr:
    return pl.when(_rated(denominator)).then(100 * _ENGAGEMENT / pl.col(denominator))


def _pooled_rate(denominator: str) -> pl.Expr:
    above, below = (pl.col(name).filter(_rated(denominator)).sum() for name in ("engagement", denominator))
    return (100 * above / below).fill_nan(None).round_sig_figs(4)


def measure(posts: Posts, rate_by: str | None, followers: int | None) -> Measured:
    if followers:
        posts.frame = posts.frame.with_columns(followers=pl.lit(followers, pl.Int64))
    counted = posts.known(["engagements"]) or posts.known(INTERACTIONS)
    total = pl.sum_horizontal(counted, ignore_nulls=False) if counted else pl.lit(None, pl.Int64)
    frame = posts.frame.with_columns(engagement=total)
    # YouTube's impressions count thumbnails, and a video can have more views than those.
    unfit = "impressions" if posts.source == "youtube" else None
    order = [name for name in DENOMINATORS if name != unfit or name == rate_by]
    covered = {name: frame.filter(_rated(name)).height for name in order}
    usable = [name for name in covered if covered[name]]
    if rate_by and rate_by not in usable:
        fix = "Give followers" if rate_by == "followers" else "Name its column in columns"
        raise SkillValidationError(f"No post has both engagement and {rate_by}. {fix}, or leave out rate_by.")
    # LinkedIn has views for its videos only, so a denominator must cover enough of the posts.
    rate_by = rate_by or next((name for name in usable if covered[name] * 2 >= max(covered.values())), None)

    if not counted:
        posts.notes.append(
            "The posts have no counts of likes, comments or shares, so there is no engagement."
        )
    elif not rate_by:
        posts.notes.append("There is no rate without impressions, reach, views or followers. Give followers.")
    elif rate_by == "followers":
        posts.notes.append("The rate is per follower as counted now, who may be more than a post had then.")
    if counted and (lacking := frame["engagement"].null_count()):
        gaps = [role for role in counted if frame[role].null_count()]
        posts.notes.append(
            f"Posts that lack {' or '.join(gaps)} are in no mean, median or rate: {lacking:,}. "
            f'To do without a count, set columns={{"{gaps[0]}": null}}.'
        )
    return Measured(frame, counted, usable, rate_by)


def totals(posts: Posts) -> Result:
    """Followers are the same people for each post, so they have no total."""
    columns = (posts.frame[role] for role in posts.known(COUNTS) if role != "followers")
    return {column.name: {"sum": column.sum(), "posts": column.count()} for column in columns}


def summary(measured: Measured) -> Result | None:
    if not measured.counted:
        return None
    frame = measured.frame
    rates = {
        name: frame.select(
            percent=_pooled_rate(name),
            median_percent=_rate(name).median().round_sig_figs(4),
            posts=_rated(name).sum(),
        ).row(0, named=True)
        for name in measured.denominators
    }
    overall = frame.select(
        posts=_ENGAGEMENT.count(),
        total=_ENGAGEMENT.sum(),
        mean=_ENGAGEMENT.mean().round(2),
        median=_ENGAGEMENT.median(),
    )
    return {
        "counts": measured.counted,
        **overall.row(0, named=True),
        "rate_by": measured.rate_by,
        "rates": rates,
    }


def top_posts(measured: Measured, rank_by: str, top: int) -> Result:
    frame, counted, rate_by = measured.frame, measured.counted, measured.rate_by
    if rank_by == "rate" and not rate_by:
        raise SkillValidationError("No post has a rate to rank by. Give followers, or leave out rank_by.")
    # A post that lacks one count still has at least the sum of the others.
    least = pl.when(pl.any_horizontal(False, *(pl.col(role).is_not_null() for role in counted)))
    frame = frame.with_columns(
        rate=_rate(rate_by) if rate_by else pl.lit(None, pl.Float64),
        least=least.then(pl.sum_horizontal(0, *counted)),
    )
    key = "rate" if rank_by == "rate" else "least"
    if not counted:
        seen = [name for name in ("views", "impressions", "reach") if frame[name].count()]
        if not seen:
            return {"ranked_by": None, "posts": []}
        rank_by = key = seen[0]
    best = frame.drop_nulls(key).sort(key, "least", descending=True, maintain_order=True).head(top)
    rows = best.with_columns(pl.col("rate").round_sig_figs(4)).iter_rows(named=True)
    return {"ranked_by": rank_by, "posts": [_described(post, counted) for post in rows]}


def _described(post: Result, counted: list[str]) -> Result:
    missing = [role for role in counted if post[role] is None]
    fields = {
        **{name: cut(post[name]) for name in ("text", "author", "id")},
        "url": cut(post["url"], 1000),
        "published": post["when"],
        "engagement": post["engagement"],
        "engagement_at_least": post["least"] if missing else None,
        "missing": missing or None,
        "rate_percent": post["rate"],
        **{role: post[role] for role in COUNTS},
    }
    return {name: value for name, value in fields.items() if value is not None}


def cut(text: str | None, most: int = _EXCERPT) -> str | None:
    return text and (text if len(text) <= most else text[: most - 1] + "…")
