"""Tells what a text is about from the phrases that it uses."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

_ENOUGH = 3
_PHRASES = {
    "Invoices": """invoice, invoice number, invoice no, invoice date, receipt, bill to, billed to, ship to,
        amount due, total due, balance due, due date, subtotal, vat, sales tax, unit price, qty, payment
        terms, amount paid, payment method, order number, purchase order, thank you for your purchase""",
    "Statements": """bank statement, account statement, statement period, statement date, opening balance,
        closing balance, beginning balance, ending balance, available balance, account number, sort code,
        iban, withdrawals, deposits, minimum payment, payslip, gross pay, net pay, pay period""",
    "Taxes": """tax return, tax year, taxable income, taxpayer, income tax, tax withheld, withholding,
        internal revenue service, hmrc, adjusted gross income, filing status, deductions""",
    "Contracts": """agreement, this agreement, this contract, the parties, either party, hereby,
        hereinafter, whereas, governing law, governed by, in witness whereof, indemnify, termination,
        effective date, landlord, tenant, confidential information, terms and conditions""",
    "Resumes": """curriculum vitae, resume, résumé, work experience, professional experience, employment
        history, professional summary, education, skills, certifications, bachelor, references available,
        cover letter, dear hiring manager""",
    "Papers": """abstract, introduction, et al, doi, arxiv, we propose, we present, we show, this paper,
        related work, our results, keywords, corresponding author, proceedings, preprint""",
    "Meetings": """meeting notes, meeting minutes, minutes of, agenda, attendees, action items, action item,
        next meeting, next steps, apologies, call to order, adjourned""",
    "Travel": """boarding pass, itinerary, booking reference, confirmation number, reservation, passenger,
        flight, departure, arrival, baggage, check in, check out, e ticket, seat, gate""",
    "Medical": """patient, patient name, date of birth, diagnosis, prescription, dosage, physician, medical
        history, medical record, blood pressure, lab results, reference range, allergies""",
    "Recipes": """recipe, ingredients, preheat, tablespoon, tablespoons, teaspoon, tbsp, tsp, servings,
        simmer, bake, stir, whisk, prep time""",
    "Manuals": """user manual, user guide, instruction manual, owner s manual, quick start, safety
        instructions, operating instructions, troubleshooting, warranty, installation, specifications""",
}
# Scripts that put no spaces between words: Thai, Lao, kana and Han.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_WORD = re.compile(rf"{_UNSPACED.pattern}|[^\W_]+?(?={_UNSPACED.pattern}|[\W_]|\Z)")
_ASCII_WORD = re.compile("[a-z0-9]+")


def _spaced(text: str) -> str:
    """One space around each word, so that a plain search finds only whole words."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return f" {' '.join((_ASCII_WORD if folded.isascii() else _WORD).findall(folded))} "


def has_words(phrase: str) -> bool:
    return bool(_spaced(phrase).strip())


class Topics:
    def __init__(self, chosen: Mapping[str, Sequence[str]] | None = None) -> None:
        """One phrase is enough for a topic that the caller chose. The usual ones need several."""
        topics = chosen or {topic: phrases.split(",") for topic, phrases in _PHRASES.items()}
        self._phrases = {topic: set(map(_spaced, phrases)) for topic, phrases in topics.items()}
        self._enough = 1 if chosen else _ENOUGH

    def of(self, text: str) -> str | None:
        words = _spaced(text)
        scores = {topic: sum(map(words.__contains__, phrases)) for topic, phrases in self._phrases.items()}
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] >= self._enough else None
