"""Makes a summary by either method, and holds it to the length that was asked for."""

from skillyard import Context, SkillNotFoundError, SkillUnavailableError

from .extractive import choose, joined
from .sources import Source, sources_in

_NETWORKED_HALF = "text-transformer.summarize_with_model"


async def summarize(
    text: str,
    max_sentences: int | None,
    max_length: int | None,
    method: str,
    query: str | None,
    context: Context,
) -> str:
    sources = sources_in(text)
    context.metadata["method"] = method
    if method == "extractive":
        chosen, total = choose(sources, max_sentences, max_length, query)
        context.metadata.update(sentences=len(chosen), source_sentences=total)
        summary, sources = joined(chosen), [each.source for each in chosen]
    else:
        prose = "\n\n".join(f"{each.title}\n{each.text}".strip() for each in sources)
        request = {"text": prose, "max_sentences": max_sentences, "max_length": max_length, "query": query}
        try:
            written = await context.call(_NETWORKED_HALF, request)
        except SkillNotFoundError:
            raise SkillUnavailableError(
                f"Abstractive summaries need {_NETWORKED_HALF}. Add it to builtin_skills."
            ) from None
        summary = written.pop("summary")
        context.metadata.update(written)
        # Models count badly.
        if max_sentences or max_length:
            chosen, total = choose([Source(summary)], max_sentences or 100, max_length, query)
            if total > (max_sentences or total) or len(summary) > (max_length or len(summary)):
                summary, context.metadata["shortened"] = joined(chosen), True
    if urls := list(dict.fromkeys(each.url for each in sources if each.url)):
        context.metadata["sources"] = urls[:100]
    if max_length and len(summary) > max_length:
        summary = summary[:max_length].rsplit(" ", 1)[0][: max_length - 1] + "\N{HORIZONTAL ELLIPSIS}"
        context.metadata["shortened"] = True
    return summary
