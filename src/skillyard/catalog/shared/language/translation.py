"""Translation by the local model, which `skillyard deps model translation` installs.

A pack that uses it needs these lines in its pack.yaml:

    extra: language
    settings: {$ref: skillyard.catalog.shared.models}
    execution: {timeout: 300, memory_limit_mb: 1024}

The model stays loaded between calls that name no path. Such a pack's results are not cached.
"""

import json
from itertools import count, islice
from pathlib import Path
from statistics import fmean

import regex

from skillyard import Context, SkillUnavailableError

from .local import BATCH_TOKENS, THREADS, Model, installed_folder, load, model_folder
from .sentences import ADDRESS, replaced, split_pieces

_LONGEST_PIECE = 400
_LONGEST_PHRASE = 4
"""In words. A longer piece has many right translations, so the model's doubt says little about it."""
_LEAST_CONFIDENCE = -0.5
"""The mean log-probability of a phrase's tokens. Below it, most of the default model's answers are wrong."""
_LETTER = regex.compile(r"\p{L}")
# The model drops digits from a number such as 1,234,567.89, or makes 1,200,50 of 1,200.50.
_NUMBER = r"[^\s\d]{0,4}\d+(?:[,.]\d+){2,}"
_CHUNK = regex.compile(
    rf"({ADDRESS.pattern}|`[^`\n]+`|</?\w[^<>\n]*>|[\w/+=]{{40,}}|{_NUMBER})|\S*[^\s.,;:!?]"
)
_LONG_NUMBER = regex.compile(r"\d{3,}")
_SPELT_NUMBER = regex.compile(r"(?i)\d|hundred|thousand|illion")
# Such models learn from parliaments' records, and fall back on a speech where a phrase is new to them.
_SPEECH = regex.compile(r"(?i)pr[äé]sident|pre[şș]edin|parl[ae]ment")
_CAUSE_OF_A_SPEECH = regex.compile(r"(?i)pr[eäé]sid|pre[şș]edin|chair|speaker|parl")


def is_no_translation(original: str, answer: str) -> bool:
    """Whether the answer is far too long or too short, or holds a number or a speech out of nowhere."""
    return bool(
        len(answer) > 1.7 * len(original) + 12
        or len(answer) < len(original) / 2.5 - 8
        or (_LONG_NUMBER.search(answer) and not _SPELT_NUMBER.search(original))
        or (_SPEECH.search(answer) and not _CAUSE_OF_A_SPEECH.search(original))
    )


def model_caveat(context: Context) -> str:
    """For a result: how small the model is. It has a byte for each parameter."""
    size = Path(model_folder(context, "translation") or "", "model.bin").stat().st_size
    return (
        f"The local model is small, with about {round(size / 1e7) * 10} million parameters. It gets "
        "greetings, idioms and short phrases wrong, so have the result checked. A model in model_endpoint "
        "does better."
    )


def local_pairs(context: Context) -> set[tuple[str, str]]:
    """The ISO 639-1 pairs that the installed model was trained on. Empty if none is installed."""
    folder = installed_folder(context, "translation")
    prefixes = json.loads(Path(folder, "model.json").read_bytes())["prefixes"] if folder else {}
    return {(source, target) for source, targets in prefixes.items() for target in targets}


def translate_locally(
    context: Context, sentences: list[str], source: str, target: str, refused: list[str] | None = None
) -> tuple[list[str], str]:
    """One translation for each piece of text, and the method's name.

    Nothing is cut. Addresses, tags, `code`, long numbers and words that the model cannot spell are kept.
    A sentence whose answer is a guess, or plainly no translation, stays as it is and is added to `refused`.
    """
    folder, pairs = model_folder(context, "translation"), local_pairs(context)
    if not folder:
        raise SkillUnavailableError(
            "No translation model is installed. Run `skillyard deps model translation`."
        )
    if (source, target) not in pairs:
        known = ", ".join(map(" to ".join, sorted(pairs)))
        raise SkillUnavailableError(f"The local model cannot translate {source} to {target}, only {known}.")
    model = load(_Translator, folder)
    prefix = model.facts["prefixes"][source][target]
    # Given two sentences, the model often answers with one.
    spans = [split_pieces(text, _LONGEST_PIECE, source) for text in sentences]
    pieces = [text[start:end] for text, own in zip(sentences, spans, strict=True) for start, end in own]
    answers = dict(zip(pieces, model.translate(prefix, pieces), strict=True))
    guesses = model.guesses_among(prefix, answers)
    wrong = [piece for piece in answers if piece in guesses or is_no_translation(piece, answers[piece])]
    if refused is not None:
        refused += wrong
    answers |= {piece: piece for piece in wrong}
    translated = (answers[piece] for piece in pieces)
    return [
        replaced(text, own, islice(translated, len(own))) for text, own in zip(sentences, spans, strict=True)
    ], model.name


class _Translator(Model):
    """Runs the local model on pieces of text, and keeps from it the parts that it would garble."""

    def __init__(self, folder: str) -> None:
        from ctranslate2 import Translator

        super().__init__(folder)
        self._translator = Translator(folder, inter_threads=THREADS, intra_threads=1)

    def translate(self, prefix: str, pieces: list[str]) -> list[str]:
        masks = {piece: self._mask(piece) for piece in pieces}
        answers = self._answers(prefix, [masked for masked, _ in masks.values()])
        done = {
            piece: _unmasked(answer, kept) or self._in_parts(prefix, piece)
            for (piece, (_, kept)), answer in zip(masks.items(), answers, strict=True)
        }
        return [done[piece] for piece in pieces]

    def guesses_among(self, prefix: str, answers: dict[str, str]) -> set[str]:
        """The short phrases, such as a letter's closing, whose answers the model itself finds unlikely."""
        phrases = [
            piece
            for piece, answer in answers.items()
            if len(piece.split()) <= _LONGEST_PHRASE and answer != piece and not self._verbatim(piece)
        ]
        scores = self._translator.score_batch(
            [[*self.tokens_of(prefix + phrase), "</s>"] for phrase in phrases],
            [self.tokens_of(answers[phrase]) for phrase in phrases],
            max_batch_size=BATCH_TOKENS,
            batch_type="tokens",
        )
        return {
            phrase
            for phrase, score in zip(phrases, scores, strict=True)
            if fmean(score.log_probs) < _LEAST_CONFIDENCE
        }

    def _verbatim(self, piece: str) -> list[tuple[int, int]]:
        chunks = _CHUNK.finditer(piece)
        return [chunk.span() for chunk in chunks if chunk[1] or "<unk>" in self.tokens_of(chunk[0])]

    def _mask(self, piece: str) -> tuple[str, dict[str, str]]:
        """Puts a name that the model copies in place of each part that it would garble."""
        names = (name for number in count(1) if (name := f"X{number}") not in piece)
        spans = self._verbatim(piece)
        kept = {next(names): piece[start:end] for start, end in spans}
        return replaced(piece, spans, kept), kept

    def _in_parts(self, prefix: str, piece: str) -> str:
        """For a piece that the model did not finish, or of which it dropped a name."""
        if verbatim := self._verbatim(piece):
            edges = [0, *(edge for span in verbatim for edge in span), len(piece)]
            spans = [
                (start + first, start + last)
                for start, end in zip(edges[::2], edges[1::2], strict=True)
                for first, last in split_pieces(piece[start:end], _LONGEST_PIECE)
            ]
        elif len(piece.split()) > 1:
            spans = split_pieces(piece, max(len(piece) * 2 // 3, *map(len, piece.split())))
        else:
            return piece
        return replaced(piece, spans, self.translate(prefix, [piece[a:b] for a, b in spans]))

    def _answers(self, prefix: str, pieces: list[str]) -> list[str]:
        """An empty answer is one that ran on without an end."""
        wordy = [piece for piece in pieces if _LETTER.search(regex.sub(r"\bX\d+", "", piece))]
        rows = [[*self.tokens_of(prefix + piece), "</s>"] for piece in wordy]
        results = self._translator.translate_batch(
            rows,
            max_batch_size=BATCH_TOKENS,
            batch_type="tokens",
            beam_size=2,
            max_input_length=0,
            max_decoding_length=3 * max(map(len, rows), default=1),
            disable_unk=True,
            return_end_token=True,
        )
        answers = {}
        for piece, row, result in zip(wordy, rows, results, strict=True):
            *tokens, last = result.hypotheses[0]
            ids = [self.tokenizer.token_to_id(token) or 0 for token in tokens]
            ended = last == "</s>" and len(tokens) < 3 * len(row)
            answers[piece] = self.tokenizer.decode(ids).strip() if ended else ""
        return [answers.get(piece, piece) for piece in pieces]


def _unmasked(answer: str, kept: dict[str, str]) -> str:
    """Empty unless each name is in the answer once."""
    found = [name for name in regex.finditer(r"X\d+", answer) if name[0] in kept]
    if sorted(name[0] for name in found) != sorted(kept):
        return ""
    return replaced(answer, [name.span() for name in found], (kept[name[0]] for name in found))
