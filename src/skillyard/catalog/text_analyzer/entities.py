"""Finds the names in a text, by the local model or by rules, and its dates, amounts and addresses."""

import unicodedata
from itertools import chain

from skillyard import Context
from skillyard.catalog.shared.analysis import Result
from skillyard.catalog.shared.language.detection import foreign_language, language_name
from skillyard.catalog.shared.language.local import Classifier, load, model_folder
from skillyard.catalog.shared.language.sentences import split_pieces

from .languages import left_out, require_text
from .rules import Mention, names_by_rule, patterns_in
from .tagging import names_by_model

_LONGEST_PIECE = 1000


def entities_of(context: Context, text: str, limit: int, language: str | None, use_model: bool) -> Result:
    require_text(text)
    mentions, method, notes = find_mentions(context, text, language, use_model)
    grouped: dict[tuple[str, str], Result] = {}
    for start, end, kind in mentions:
        name = unicodedata.normalize("NFC", " ".join(text[start:end].split()))
        first = {"text": name, "type": kind, "count": 0, "start": start, "end": end}
        grouped.setdefault((name, kind), first)["count"] += 1
    if len(grouped) > limit:
        notes.append(f"Only the {limit:,} commonest of {len(grouped):,} are listed. Raise limit for more.")
    entities = sorted(grouped.values(), key=lambda entity: -entity["count"])[:limit]
    return {
        "analysis": "entities",
        "entities": entities,
        "total": len(grouped),
        "method": method,
        "notes": notes,
    }


def find_mentions(
    context: Context, text: str, language: str | None, use_model: bool
) -> tuple[list[Mention], str, list[str]]:
    """Every mention in order, the method, and notes."""
    patterns = list(patterns_in(text))
    if (language := language or foreign_language(text) or "en") != "en":
        addresses = [mention for mention in patterns if mention.kind in ("email", "url")]
        note = f"Only addresses were looked for, since the text is in {language_name(language)}, not English."
        return addresses, "patterns", [note]
    every = split_pieces(text, _LONGEST_PIECE)
    spans = [(start, end) for start, end in every if not foreign_language(text[start:end])]
    if folder := use_model and model_folder(context, "entities"):
        model = load(Classifier, folder)
        names, method = names_by_model(context, model, text, spans), f"{model.name} and patterns"
    else:
        names, method = names_by_rule(text, spans), "capitalisation rules and patterns"
    taken = bytearray(len(text))
    for start, end, _ in patterns:
        taken[start:end] = b"\1" * (end - start)
    # A date may be part of a name, but a name is no part of an address or a date.
    apart = (name for name in names if not all(taken[name.start : name.end]))
    return sorted(chain(patterns, apart)), method, left_out(len(every) - len(spans))
