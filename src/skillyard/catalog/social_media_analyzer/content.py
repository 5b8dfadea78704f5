"""What posts say: their tags and their sentiment."""

import polars as pl

from skillyard import Context

from .engagement import Measured, Result, cut

_LABELS = ("positive", "neutral", "negative")


def tags(measured: Measured, top: int) -> Result:
    uses = measured.frame.drop("text").with_row_index("post").filter(pl.col("tags").list.len() > 0)
    uses = uses.explode("tags").with_columns(tag=pl.col("tags").str.normalize("NFKC").str.to_lowercase())
    # Lower case alone would keep STRASSE and Straße apart.
    folded = pl.Series([tag.casefold() for tag in uses["tag"].to_list()], dtype=pl.String)
    uses = uses.with_columns(key=folded).filter(pl.struct("post", "key").is_first_distinct())
    groups = uses.group_by("key").agg(pl.col("tag").first(), **measured.figures()).drop("key")
    most = groups.sort("posts", "mean_engagement", "tag", descending=[True, True, False], nulls_last=True)
    return {
        "distinct": groups.height,
        "tagged_posts": uses["post"].n_unique(),
        "most_used": [row | {"tag": cut(row["tag"])} for row in most.head(top).to_dicts()],
    }


def sentiment(measured: Measured, context: Context) -> Result | None:
    from skillyard.catalog.shared.language.sentiment import caveat, sentiments

    frame = measured.frame.filter(pl.col("text") != "")
    if frame.is_empty():
        return None
    # Words in an address are not the author's.
    texts = frame["text"].str.replace_all(r"https?://\S+", "")
    verdicts, method = sentiments(context, texts.to_list())
    frame = frame.with_columns(
        label=pl.Series([verdict["label"] for verdict in verdicts], dtype=pl.String),
        score=pl.Series([verdict["score"] for verdict in verdicts], dtype=pl.Float64),
    )
    judged = frame.filter(texts.str.strip_chars() != "").drop_nulls("label")
    groups = {group.pop("label"): group for group in measured.by(judged, "label").to_dicts()}
    return {
        "method": method,
        **caveat(method),
        "posts": judged.height,
        "not_judged": measured.frame.height - judged.height,
        "mean_score": judged.select(pl.col("score").mean().round(3)).item(),
        "by_label": {label: groups[label] for label in _LABELS if label in groups},
    }
