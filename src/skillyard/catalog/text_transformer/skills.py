"""Summaries, translation and formatting as skills."""

from typing import Any, Literal

from skillyard import Context, skill, skill_param
from skillyard.catalog.shared.results import object_with

Operation = Literal[
    "upper",
    "lower",
    "title",
    "sentence",
    "snake",
    "kebab",
    "camel",
    "pascal",
    "slug",
    "ascii",
    "straight_quotes",
    "whitespace",
    "dedent",
    "unwrap",
    "wrap",
    "sort_lines",
    "unique_lines",
]
_TEXT, _NULL = {"type": "string"}, {"type": "null"}
_takes_text = skill_param("text", maxLength=20_000_000)
_takes_sentences = skill_param(
    "max_sentences", anyOf=[{"type": "integer", "minimum": 1, "maximum": 100}, _NULL]
)
_takes_length = skill_param("max_length", anyOf=[{"type": "integer", "minimum": 10}, _NULL])


@skill(
    tags=["text", "summary", "summarization"],
    capabilities=["summarization"],
    examples=[
        "Summarize this article in three sentences",
        "Give me the key points of this report",
        "What is the gist of these search results?",
        "TL;DR of this long document",
    ],
    read_only=True,
)
@_takes_text
@_takes_sentences
@_takes_length
async def summarize(
    text: str,
    context: Context,
    max_sentences: int | None = None,
    max_length: int | None = None,
    method: Literal["extractive", "abstractive"] = "extractive",
    query: str | None = None,
) -> str:
    """Summarize text content of any length, from an article or search results to a whole book.

    Args:
        text: The text, or the JSON of search results.
        max_sentences: The most sentences to give. By default 3 for an article, and up to 12 for a book.
        max_length: The most characters to give.
        method: extractive picks the text's own sentences. abstractive uses the configured language model.
        query: A topic or question that the summary should attend to.
    """
    from skillyard.catalog.text_transformer import summaries

    return await summaries.summarize(text, max_sentences, max_length, method, query, context)


@skill(
    tags=["search-hidden"],
    read_only=True,
    output_schema=object_with(summary=_TEXT, method=_TEXT, model=_TEXT),
)
@skill_param("text", minLength=1)
@_takes_text
@_takes_sentences
@_takes_length
async def summarize_with_model(
    text: str,
    context: Context,
    max_sentences: int | None = None,
    max_length: int | None = None,
    query: str | None = None,
) -> dict[str, Any]:
    """The networked half of `text-transformer.summarize`, which is the skill to call."""
    from skillyard.catalog.text_transformer import abstractive

    summary, account = await abstractive.summarize(text, max_sentences, max_length, query, context)
    return {"summary": summary, "method": "abstractive", **account}


@skill(
    tags=["text", "translation", "language"],
    capabilities=["translation"],
    examples=[
        "Translate this text into German",
        "How do you say this in French?",
        "Put this Spanish email into English",
    ],
    read_only=True,
)
@_takes_text
@skill_param("target_language", maxLength=100)
@skill_param("source_language", anyOf=[{"type": "string", "maxLength": 100}, _NULL])
async def translate(
    text: str,
    target_language: str,
    context: Context,
    source_language: str | None = None,
    method: Literal["auto", "endpoint", "local"] = "auto",
) -> str:
    """Translate text between languages. Long text is translated whole, and keeps its paragraphs.

    Args:
        text: The text to translate.
        target_language: A name or a code, such as German, de or pt-BR.
        source_language: The text's language. Leave it out to have it detected.
        method: endpoint is the configured language model, and local sends nothing away. auto takes the
            endpoint if there is one.
    """
    from skillyard.catalog.text_transformer import translating

    return await translating.translate(text, target_language, source_language, method, context)


@skill(
    tags=["text", "formatting", "case", "slug", "whitespace"],
    capabilities=["text_formatting"],
    examples=[
        "Convert this heading to title case",
        "Make a URL slug from this title",
        "Remove the line breaks from text copied out of a PDF",
        "Wrap this text at 72 columns",
        "Turn these names into snake_case",
    ],
    read_only=True,
)
@_takes_text
@skill_param("operations", minItems=1, maxItems=20)
@skill_param("width", minimum=1)
def format_text(text: str, operations: list[Operation], context: Context, width: int = 80) -> str:
    """Format text: change its case, tidy whitespace, wrap or unwrap lines, make slugs, or sort lines.

    Args:
        text: The text to format.
        operations: What to do, in order. title and sentence are cases. whitespace collapses spaces and blank
            lines. unwrap joins lines and words that a PDF or an email broke.
        width: The columns for wrap.
    """
    from skillyard.catalog.text_transformer.formatting import apply

    context.metadata["method"] = ", ".join(operations)
    return apply(text, operations, width)
