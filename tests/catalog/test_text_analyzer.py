"""What works with no model. test_language_models.py has the rest."""

import unicodedata
from types import SimpleNamespace

import pytest
import pytest_asyncio
from hypothesis import given, settings
from hypothesis import strategies as st
from reportlab.pdfgen.canvas import Canvas

from skillyard import Runtime, SkillsConfig
from skillyard.catalog.data_analyzer.words import summarize
from skillyard.catalog.shared.language.detection import detect_language
from skillyard.catalog.shared.language.sentences import split_pieces, split_sentences
from skillyard.catalog.shared.language.sentiment import sentiments
from skillyard.catalog.text_analyzer.entities import find_mentions
from skillyard.catalog.text_analyzer.readability import syllables_in
from skillyard.fastskill import FastSkillService

on_shared_loop = pytest.mark.asyncio(loop_scope="module")
NO_MODELS = SimpleNamespace(settings={})
GERMAN = "Das ist wirklich ein sehr schlechtes Produkt, und ich will mein Geld zurück."
ARTICLE = (
    "Solar panels are getting cheaper. Dr. Zoë Marsh of Helios Corp said in Lisbon on 3 March 2021 that a "
    "solar panel isn't bad value at $1,250.50.\n\nThe price of solar panels fell by 12% last year, and Marsh "
    "is delighted. See https://example.org/Prices or write to zoe@example.org."
)
ANY_TEXT = st.text() | st.text(st.sampled_from("aA1 .!?\"'(\n\r\t`@$é😀。\x00\ufeff"), max_size=80)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def run():
    async with Runtime(SkillsConfig(enable_builtin=True, builtin_skills=["text-analyzer"])) as runtime:

        async def run(name, text, **arguments):
            result = await runtime.executor.execute(f"text-analyzer.{name}", {"text": text, **arguments})
            return result.unwrap_err() if result.is_err() else result.unwrap().output

        yield run


@on_shared_loop
@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("I love it!", "positive"),
        ("I don\u2019t like it", "negative"),
        ("ok", "positive"),
        ("😡", "negative"),
        ("❤️", "positive"),
        ("The train leaves at six.", "neutral"),
        ("12345", "neutral"),
    ],
)
async def test_sentiment_needs_no_download(run, text, label):
    found = await run("analyze_sentiment", text)
    assert (found["label"], found["method"]) == (label, "VADER lexicon")


@on_shared_loop
async def test_the_end_of_a_long_text_counts_as_much_as_its_start(run):
    found = await run("analyze_sentiment", "The soup was good. " * 1000 + "The soup was horrible. " * 2000)
    assert found["sentences"] == {"positive": 1000, "neutral": 0, "negative": 2000}
    assert found["label"] == "negative"
    assert [quote["text"] for quote in found["most_negative"]] == ["The soup was horrible."]


@on_shared_loop
@pytest.mark.parametrize("name", ["analyze_sentiment", "analyze_readability"])
@pytest.mark.parametrize(
    ("text", "language"), [(GERMAN, "German"), ("Muy malo", "Spanish"), ("Привет", "Russian")]
)
async def test_a_method_for_english_refuses_other_languages(run, name, text, language):
    error = await run(name, text)
    assert error.code == "invalid_params"
    assert language in error.message
    assert (await run(name, text, language="en"))["method"]


@on_shared_loop
async def test_a_foreign_sentence_is_left_out_but_a_foreign_name_is_not(run):
    text = f"Yesterday O'Brien flew to São Paulo. {GERMAN} " + "We think that it works very well. " * 5
    found = await run("analyze_sentiment", text)
    assert sum(found["sentences"].values()) == 6
    assert found["notes"] == ["Left out, as not in English: 1 sentence."]


def test_many_texts_are_judged_in_order_and_a_foreign_one_is_not():
    found, _ = sentiments(NO_MODELS, ["Great. Lovely.", GERMAN, "", "Awful."])
    assert [each["label"] for each in found] == ["positive", None, "neutral", "negative"]
    assert found[1] == {"label": None, "score": None, "language": "de"}


@on_shared_loop
async def test_keywords_join_the_forms_of_a_phrase(run):
    keywords = (await run("extract_keywords", ARTICLE, limit=5))["keywords"]
    assert (keywords[0]["text"].lower(), keywords[0]["count"], len(keywords)) == ("solar panels", 3, 5)
    assert not {"solar", "panels", "the"} & {keyword["text"].lower() for keyword in keywords}
    german = await run(
        "extract_keywords", "Die Katze schläft, und die Katzen des Nachbarn sind auch nicht wach."
    )
    assert (german["language"], german["keywords"][0]["count"]) == ("de", 2)
    assert "Chinese" in (await run("extract_keywords", "今天天气很好。我们去公园散步吧。")).message


@on_shared_loop
async def test_entities_come_with_their_type_and_place(run):
    entities = (await run("extract_entities", ARTICLE))["entities"]
    assert {entity["text"]: entity["type"] for entity in entities} == {
        "Zoë Marsh": "person",
        "Marsh": "person",
        "Helios Corp": "organization",
        "Lisbon": "location",
        "3 March 2021": "date",
        "$1,250.50": "money",
        "12%": "percent",
        "https://example.org/Prices": "url",
        "zoe@example.org": "email",
    }
    assert all(ARTICLE[entity["start"] : entity["end"]] == entity["text"] for entity in entities)


@on_shared_loop
async def test_entities_say_what_they_leave_out(run):
    cut = await run("extract_entities", ARTICLE, limit=2)
    assert (len(cut["entities"]), cut["total"]) == (2, 9)
    assert "Raise limit" in cut["notes"][0]
    german = await run("extract_entities", f"{GERMAN} info@example.de")
    assert [entity["type"] for entity in german["entities"]] == ["email"]
    assert "German" in german["notes"][0]


@on_shared_loop
async def test_a_language_is_named_with_its_doubts(run):
    mixed = await run(
        "detect_language", f"{GERMAN} " * 5 + "This is the part that is written in English. " * 4
    )
    assert [each["name"] for each in mixed["languages"]] == ["German", "English"]
    assert summarize(await run("detect_language", "Sehr gut!")).startswith("The text may be in German.")
    assert (await run("detect_language", "12 + 30"))["language"] is None
    assert detect_language("שלום לכולם, היום אנחנו הולכים לים עם הילדים ועם החברים שלנו")[0] == "he"


@on_shared_loop
async def test_readability_follows_the_published_formulas(run):
    found = await run("analyze_readability", "The cat walked home. It was a beautiful day.")
    assert (found["sentences"], found["words"], found["syllables"]) == (2, 9, 11)
    scores = ("flesch_reading_ease", "flesch_kincaid_grade", "gunning_fog", "smog", "coleman_liau")
    assert [found[name] for name in scores] == [98.9, 0.6, 6.2, 7.2, -0.2]
    words = ["makes", "boxes", "wanted", "tables", "well-known", "don't", "1984"]
    assert list(map(syllables_in, words)) == [1, 2, 2, 2, 2, 1, 1]


@on_shared_loop
@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("analyze_sentiment", "Of 4 sentences, 2 are positive and 2 are neutral."),
        ("extract_keywords", 'keywords are "Solar panels", '),
        ("extract_entities", "People: Zoë Marsh and Marsh. Organizations: Helios Corp."),
        ("detect_language", "The text is in English."),
        ("analyze_readability", "words in 4 sentences."),
    ],
)
async def test_each_result_is_told_alike_however_the_text_was_saved(run, name, told):
    clean = summarize(await run(name, ARTICLE))
    assert told in clean
    for saved in (
        "\ufeff" + ARTICLE.replace("\n", "\r\n"),
        unicodedata.normalize("NFD", ARTICLE).replace("'", "\u2019"),
        ARTICLE.replace(" of ", " of\n").replace(" in ", "\u00a0in\u00a0"),
    ):
        assert summarize(await run(name, saved)) == clean
    assert "empty" in (await run(name, " \n")).message


async def test_the_sentiment_of_a_pdf_is_summarised_in_a_batch(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    page = Canvas("doc1.pdf")
    page.drawString(50, 700, "The staff were wonderful. We left on Monday. I loved the garden.")
    page.save()
    steps = [
        ("text-extractor", "extract_text_from_pdf", {"file_path": "doc1.pdf"}),
        ("text-analyzer", "analyze_sentiment", {"text": "extracted_text_placeholder"}),
        ("data-analyzer", "generate_summary", {"analysis": "sentiment_results_placeholder"}),
    ]
    await (service := FastSkillService()).initialize()
    try:
        operations = [
            dict(zip(("skill_id", "service_name", "parameters"), step, strict=True)) for step in steps
        ]
        results = await service.execution_service.execute_batch(operations)
        wanted = {
            "capabilities": ["analysis"],
            "tags": ["nlp"],
            "max_execution_time": 60,
            "requires_network": False,
        }
        matches = await service.execution_service.search_services(wanted)
    finally:
        await service.shutdown()
    assert results[2]["data"].startswith("The text is positive overall")
    assert "Of 3 sentences, 2 are positive and 1 is neutral." in results[2]["data"]
    assert "extract_keywords" in [match["name"] for match in matches]


@pytest.mark.parametrize(
    "sentences",
    [
        ["(1) How do we go?", "(2) Who pays?", "Dr. Li does.", "We leave at nine."],
        ["1. Open the lid.", "Fill the tank.\n", "2. Shut the lid.", "Press start."],
        ['The pipe is 5" wide.', *["We don't know its length."] * 20, 'The other is 6" wide.'],
        ["\u201cWe left at nine.", *["It rained all day."] * 20, "Ugh.\u201d", "\u201cSo did I.\u201d"],
    ],
)
def test_sentences_end_inside_list_items_and_long_quotations(sentences):
    text = " ".join(sentences)
    assert [text[start:end] for start, end in split_sentences(text)] == list(map(str.strip, sentences))


def test_abbreviations_and_wrapped_lines_end_no_sentence_anywhere_in_a_long_text():
    sentences = ["Dr. Müller 😀 paid $3.50\r\nfor tea.", "Why?", "今天很好。"] * 1000
    text = " ".join(sentences)
    assert [text[start:end] for start, end in split_sentences(text)] == sentences


@settings(derandomize=True, deadline=None)
@given(ANY_TEXT, st.integers(1, 40))
def test_pieces_are_short_and_hold_the_whole_text(text, longest):
    pieces = [text[start:end] for start, end in split_pieces(text, longest)]
    assert all(0 < len(piece) <= longest for piece in pieces)
    assert "".join("".join(pieces).replace("\ufeff", "").split()) == "".join(
        text.replace("\ufeff", "").split()
    )


@settings(derandomize=True, deadline=None)
@given(ANY_TEXT)
def test_any_text_gets_a_score_and_mentions_within_bounds(text):
    assert -1 <= (sentiments(NO_MODELS, [text])[0][0]["score"] or 0) <= 1
    assert all(
        0 <= start < end <= len(text) for start, end, _ in find_mentions(NO_MODELS, text, "en", True)[0]
    )
