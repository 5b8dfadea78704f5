"""Names a text's language, and refuses one that a method does not know."""

from skillyard import SkillValidationError
from skillyard.catalog.shared.analysis import Result
from skillyard.catalog.shared.language.detection import METHOD, language_name, languages_in
from skillyard.catalog.shared.results import counted


def language_of(text: str) -> Result:
    require_text(text)
    shares = (sure := languages_in(text)) or languages_in(text, guess=True)
    language = next(iter(shares), None)
    doubt = "There is too little text to be sure." if language else "No known language was found."
    return {
        "analysis": "language",
        "language": language,
        "name": language and language_name(language),
        "reliable": bool(sure),
        "languages": [
            {"language": code, "name": language_name(code), "share": round(share, 2)}
            for code, share in shares.items()
        ],
        "method": METHOD,
        "notes": [] if sure else [doubt],
    }


def require_text(text: str) -> None:
    if not text.replace("\ufeff", "").strip():
        raise SkillValidationError("text is empty. Pass the text itself.")


def require_english(language: str | None, subject: str) -> None:
    if language and language != "en":
        raise SkillValidationError(
            f"{subject} is known only for English, and the text seems to be in {language_name(language)}. "
            "Use an English text or, if this is one, pass language=en."
        )


def left_out(foreign: int) -> list[str]:
    return [f"Left out, as not in English: {counted(foreign, 'sentence')}."] if foreign else []
