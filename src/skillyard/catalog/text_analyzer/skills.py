"""Each skill takes text, never a path, so that its worker stays warm and keeps its model loaded."""

from collections.abc import Callable
from typing import Any

from skillyard import Context, FunctionSkill, skill, skill_param
from skillyard.catalog.shared.analysis import Result, fields, output

_LONGEST_TEXT = 5_000_000
_LANGUAGE = "The text's ISO 639-1 code, such as en. Give it only if the language is detected wrongly."
_QUOTE = fields(text="string", score="number")


def _text_skill(
    tags: list[str], schema: Result, examples: list[str]
) -> Callable[[Callable[..., Any]], FunctionSkill[..., Any]]:
    def decorate(function: Callable[..., Any]) -> FunctionSkill[..., Any]:
        described = skill_param("text", description="The text itself.", maxLength=_LONGEST_TEXT)(function)
        return skill(
            tags=["text", "nlp", *tags],
            capabilities=["text_analysis", "analysis"],
            output_schema=schema,
            examples=examples,
            read_only=True,
            idempotent=True,
        )(described)

    return decorate


_takes_language = skill_param("language", description=_LANGUAGE, pattern="^[a-z]{2,3}$")


@_text_skill(
    ["sentiment"],
    output(
        label="string",
        score="number",
        method="string",
        sentences="object",
        most_positive=_QUOTE,
        most_negative=_QUOTE,
    ),
    [
        "Is this review positive or negative?",
        "What is the tone of this customer's message?",
        "Analyze the sentiment of this feedback",
        "Is the writer happy or angry?",
    ],
)
@_takes_language
def analyze_sentiment(
    text: str, context: Context, language: str | None = None, use_model: bool = True
) -> Result:
    """Say whether an English text is positive, neutral or negative, with a score from -1 to 1.

    It also counts the sentences of each kind, and quotes the strongest.

    Args:
        use_model: Use the local model if it is installed. False is far quicker, and less accurate.
    """
    from .opinions import sentiment_of

    return sentiment_of(context, text, language, use_model)


@_text_skill(
    ["keywords"],
    output(
        keywords=fields(text="string", count="integer", score="number"), language="string", method="string"
    ),
    [
        "What are the main topics of this article?",
        "Extract the keywords and key phrases",
        "Suggest tags for this blog post",
    ],
)
@_takes_language
@skill_param("limit", minimum=1, maximum=200)
def extract_keywords(text: str, limit: int = 10, language: str | None = None) -> Result:
    """Find the words and phrases that a text is about, best first.

    Args:
        limit: The most keywords to return.
    """
    from .keywords import keywords_of

    return keywords_of(text, limit, language)


@_text_skill(
    ["entities", "ner"],
    output(
        entities=fields(text="string", type="string", count="integer", start="integer", end="integer"),
        total="integer",
        method="string",
    ),
    [
        "Which people, companies and places does this text mention?",
        "Run named entity recognition on this article",
        "Pull the dates, amounts and email addresses out of this message",
    ],
)
@_takes_language
@skill_param("limit", minimum=1, maximum=10_000)
def extract_entities(
    text: str, context: Context, limit: int = 100, language: str | None = None, use_model: bool = True
) -> Result:
    """Find the people, organizations, places, dates, amounts and addresses that an English text names.

    Each is listed once, commonest first, with its count and the character offsets of its first mention.

    Args:
        limit: The most entities to return. `total` counts them all.
        use_model: Use the local model if it is installed. False is far quicker, and less accurate.
    """
    from .entities import entities_of

    return entities_of(context, text, limit, language, use_model)


@_text_skill(
    ["language"],
    output(
        language="string?",
        name="string?",
        reliable="boolean",
        languages=fields(language="string", name="string", share="number"),
        method="string",
    ),
    [
        "What language is this written in?",
        "Detect the language of this message",
        "Is this Spanish or Italian?",
    ],
)
def detect_language(text: str) -> Result:
    """Name a text's language, with its ISO 639-1 code. A mixed text gets up to three, with their shares."""
    from .languages import language_of

    return language_of(text)


@_text_skill(
    ["readability"],
    output(
        level="string",
        flesch_reading_ease="number",
        flesch_kincaid_grade="number",
        gunning_fog="number",
        smog="number",
        coleman_liau="number",
        automated_readability="number",
        sentences="integer",
        words="integer",
        syllables="integer",
        method="string",
    ),
    [
        "How hard is this text to read?",
        "What reading grade level is this essay?",
        "Calculate the Flesch score of this paragraph",
    ],
)
@_takes_language
def analyze_readability(text: str, language: str | None = None) -> Result:
    """Score how easy an English text is to read: Flesch reading ease, and five US school grade levels."""
    from .readability import readability_of

    return readability_of(text, language)
