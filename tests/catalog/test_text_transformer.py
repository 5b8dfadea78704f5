import json
import re

import pytest
from catalog.chat import OVERFLOW, completion
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import SkillError
from skillyard.catalog.text_transformer.extractive import choose, joined
from skillyard.catalog.text_transformer.formatting import apply
from skillyard.catalog.text_transformer.languages import read_language
from skillyard.catalog.text_transformer.pieces import parts, size_of
from skillyard.catalog.text_transformer.sources import Source, sources_in

VOTE = "The town council voted on Monday to build a footbridge over the river at Millford."
COST = "The footbridge will cost the council two million euros and should open to walkers in May."
OTTERS = "Otters were seen near the old weir last winter."
ARTICLE = f"""Millford news

It was a rainy day. {VOTE} Nobody was surprised.

{VOTE.replace("Monday", "Monday night")} Was there cake? {COST}

{OTTERS}

```
council footbridge river Millford council vote build cost.
```
"""
LETTER = (
    "# Title\n\n\nOne line\nand another.\n \n```\ncode\n\nmore code\n```\n\n  - an item\n\n---\n\nThe end.\n"
)
shares_a_runtime = pytest.mark.asyncio(loop_scope="module")
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
texts = st.lists(st.sampled_from([*"\n\n  .-|#\t\r\xad天é", "Word", "two words", "```", "1. "])).map("".join)


async def result_of(writer, name, **params):
    return (await writer.runtime.executor.execute(name, params)).unwrap()


def summary(text, max_sentences=None, max_length=None, query=None):
    return joined(choose(sources_in(text), max_sentences, max_length, query)[0])


def numbered(count, joint=" "):
    return joint.join(f"Crate {number} came in by the late boat." for number in range(count))


@shares_a_runtime
@pytest.mark.parametrize("name", ["text_summarize", "text-transformer.summarize"])
async def test_a_summary_has_the_main_sentences_once_and_sends_nothing_away(writer, chat, name):
    chat.says("Not this")
    result = await result_of(writer, name, text=ARTICLE, max_sentences=2)
    assert result.output == f"{VOTE} {COST}"
    assert result.metadata == {"method": "extractive", "sentences": 2, "source_sentences": 8}
    assert not chat.requests
    assert not writer.runtime.registry.get(name).definition.requires_network


@shares_a_runtime
async def test_search_results_give_prose_and_their_sources(writer):
    hits = [
        {"title": "Vote", "url": "https://a.test/1", "snippet": f"Mar 3, 2026 \u2014 {VOTE}"},
        {"title": "Vote again", "url": "https://b.test/", "snippet": VOTE},
        {"title": "Cost", "url": "https://c.test/", "snippet": COST},
    ]
    result = await result_of(writer, "text_summarize", text=json.dumps(hits))
    assert result.output == f"{VOTE} {COST}"
    assert result.metadata["sources"] == ["https://a.test/1", "https://c.test/"]
    for nothing in ("[]", " \n", '{"id": 7}'):
        assert "nothing to summarise" in await writer.error("text_summarize", text=nothing)


@shares_a_runtime
async def test_max_length_takes_whole_sentences_or_else_marks_the_cut(writer):
    assert await writer.output("text_summarize", text=ARTICLE, max_length=len(VOTE)) == VOTE
    result = await result_of(writer, "text_summarize", text=ARTICLE, max_length=20)
    assert (result.output, result.metadata["shortened"]) == ("The town council\u2026", True)


def test_a_sentence_can_end_in_may():
    assert summary(f"{COST} {OTTERS}", 1) == COST


def test_a_query_steers_the_summary():
    assert summary(ARTICLE, 1, query="otter") == OTTERS


def test_a_wrapped_windows_file_gives_the_same_summary():
    assert summary("\ufeff" + apply(ARTICLE, ["wrap"], 50).replace("\n", "\r\n"), 2) == f"{VOTE} {COST}"


def test_every_part_of_a_book_has_a_say():
    topics = ["bees hives honey", "ships sails harbours", "kilns clay glazes", "looms wool dyes"]
    book = "\n\n".join(f"Page {page} tells of {topic}." for topic in topics for page in range(1000))
    assert re.findall("tells of (.*?)[.]", summary(book, 4)) == topics


def test_a_text_with_no_spaces_is_summarised_by_its_sentences():
    main = "市议会周一投票决定在河上修建一座人行桥。"
    assert summary(f"下雨了。{main}这座人行桥将于五月开放。没有人感到意外。", 1) == main


@quick
@given(texts, st.integers(1, 3))
def test_a_summary_keeps_to_its_count_and_invents_no_word(text, count):
    chosen, _ = choose([Source(text.replace("\r", ""))], count, None, None)
    assert len(chosen) <= count
    letters = iter(text)
    assert all(letter in letters for letter in joined(chosen) if letter.isalnum())


@shares_a_runtime
async def test_an_abstractive_summary_reads_all_of_a_long_text_even_past_the_context(writer, chat):
    read = []

    def answer(text):
        if len(text) > 700:
            return OVERFLOW
        read.extend(re.findall(r"Crate (\d+)", text))
        return "Some crates came in." if "Crate" in text else "Many crates came."

    chat.answers(answer)
    result = await result_of(writer, "text_summarize", text=numbered(200), method="abstractive")
    assert result.output == "Many crates came."
    assert (result.metadata["method"], result.metadata["model"]) == ("abstractive", "tiny.gguf")
    assert sorted(map(int, read)) == list(range(200))


@shares_a_runtime
async def test_a_model_that_writes_too_much_is_held_to_the_length(writer, chat):
    chat.says(f"{VOTE} {COST}")
    result = await result_of(writer, "text_summarize", text=ARTICLE, method="abstractive", max_sentences=1)
    assert (result.output, result.metadata["shortened"]) == (VOTE, True)
    chat.answers(lambda text: text)
    assert "hardly shorter" in await writer.error("text_summarize", text=numbered(99), method="abstractive")


@shares_a_runtime
@pytest.mark.parametrize("name", ["text_translate", "text-transformer.translate"])
async def test_a_translation_keeps_paragraphs_and_leaves_code_alone(writer, chat, name):
    chat.answers(str.upper)
    result = await result_of(writer, name, text=LETTER, target_language="pt_br", source_language="English")
    assert result.output == LETTER.upper().replace("CODE\n\nMORE CODE", "code\n\nmore code")
    assert (
        result.metadata.items() >= {"method": "endpoint", "target_language": "pt-BR", "requests": 1}.items()
    )
    assert "from English into Portuguese (Brazil)" in chat.requests[0]["messages"][0]["content"]


@shares_a_runtime
@pytest.mark.parametrize("joint", [" ", "\n\n"])
@pytest.mark.parametrize(
    "fault",
    [
        lambda text: completion(text[:400].upper(), "length"),
        lambda text: OVERFLOW,
        lambda text: text[:30].upper(),
    ],
    ids=["cut short", "past the context", "mostly left out"],
)
async def test_a_piece_that_does_not_come_back_whole_is_sent_in_smaller_ones(writer, chat, joint, fault):
    chat.answers(lambda text: fault(text) if len(text) > 400 else text.upper())
    text = numbered(60, joint)
    assert await writer.output("text_translate", text=text, target_language="de") == text.upper()
    assert 900 < max(map(len, chat.texts)) <= 1000


@shares_a_runtime
async def test_a_model_that_merges_paragraphs_gets_them_one_by_one(writer, chat):
    chat.answers(lambda text: " ".join(text.upper().split()))
    assert await writer.output("text_translate", text="One.\n\nTwo.", target_language="de") == "ONE.\n\nTWO."


@shares_a_runtime
async def test_a_reply_that_is_always_cut_short_is_never_a_result(writer, chat):
    chat.says(completion("The first", "length"))
    assert "cut short" in await writer.error("text_translate", text=numbered(40), target_language="de")
    assert "cut short" in await writer.error("text_summarize", text=numbered(40), method="abstractive")


@shares_a_runtime
async def test_without_a_provider_each_skill_says_how_to_get_one(writer, endpoint):
    endpoint.clear()
    error = await writer.error("text_translate", text=VOTE, target_language="German")
    assert re.match("unavailable: .*skillyard deps model translation.*Set model_endpoint", error)
    assert re.match(
        "unavailable: .*Set model_endpoint",
        await writer.error("text_summarize", text=VOTE, method="abstractive"),
    )


async def test_a_runtime_with_only_the_short_name_says_what_abstractive_summaries_need(start):
    runtime = await start(enable_builtin=True, builtin_skills=["text_summarize"])
    result = await runtime.executor.execute("text_summarize", {"text": VOTE, "method": "abstractive"})
    assert "summarize_with_model. Add it to builtin_skills" in result.unwrap_err().message


@quick
@given(texts, st.integers(20, 60))
def test_pieces_fit_and_hold_all_of_the_text(text, size):
    pieces = [text[start:end] for start, end in parts(text, (0, len(text)), size)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(size_of(piece) <= size for piece in pieces)


@pytest.mark.parametrize(
    ("tag", "spellings"),
    [
        ("de", ["de", "DE", " German ", "Deutsch", "deu", "ger"]),
        ("pt-BR", ["pt-BR", "pt_br", "Brazilian Portuguese", "Portuguese (Brazil)"]),
        ("zh-Hant", ["zh-Hant", "Traditional Chinese", "Chinese (Traditional)"]),
        ("es", ["español", "Espanol"]),
        ("en-GB", ["English (UK)", "British English"]),
        ("fa", ["Farsi", "Persian"]),
    ],
)
def test_a_language_can_be_written_as_people_write_it(tag, spellings):
    assert {read_language(each, "target").tag for each in spellings} == {tag}


def test_an_unknown_language_is_refused_with_the_nearest():
    with pytest.raises(SkillError, match="Did you mean 'German'"):
        read_language("Germn", "target")


@shares_a_runtime
async def test_operations_apply_in_order_and_the_result_names_them(writer):
    result = await result_of(
        writer,
        "text-transformer.format_text",
        text="one  two\nthree",
        operations=["whitespace", "unwrap", "wrap"],
        width=3,
    )
    assert (result.output, result.metadata["method"]) == ("one\ntwo\nthree", "whitespace, unwrap, wrap")


@pytest.mark.parametrize(
    ("operation", "text", "expected"),
    [
        ("upper", "Größe", "GRÖSSE"),
        ("lower", "ÉA", "éa"),
        (
            "title",
            "the NASA guide to iPhone apps: a user's tale",
            "The NASA Guide to iPhone Apps: A User's Tale",
        ),
        ("title", "1. mail to ada@b.test", "1. Mail to ada@b.test"),
        ("sentence", "HELLO THERE. NOW I'M HERE", "Hello there. Now I'm here"),
        (
            "sentence",
            "we met Ada. it rained\n\nThe Long Way of NASA",
            "We met Ada. It rained\n\nThe long way of NASA",
        ),
        ("snake", "parseHTTPResponse\nUser's Name\n", "parse_http_response\nusers_name\n"),
        ("kebab", "first_name", "first-name"),
        ("camel", "First name", "firstName"),
        ("pascal", "first-name", "FirstName"),
        ("slug", " Ada\u2019s Cafe\u0301 — Größe, Привет! ", "adas-cafe-grosse-privet"),
        ("ascii", "Łódź", "Lodz"),
        ("straight_quotes", "\u201cit\u2019s\u201d", '"it\'s"'),
        ("whitespace", " a \xa0b\u200b \r\n\r\n\r\n\tc ", "a b\n\nc"),
        ("dedent", "  a\n    b", "a\n  b"),
        ("sort_lines", "Item 10\nitem 2\nÉcu\n", "Écu\nitem 2\nItem 10\n"),
        ("sort_lines", "10\n-3\n1.5\n1,000\n\n1.25\n-20\n", "\n-20\n-3\n1.25\n1.5\n10\n1,000\n"),
        ("sort_lines", "v1.10\nv1.9", "v1.9\nv1.10"),
        ("unique_lines", "b\na\nb", "b\na"),
        (
            "wrap",
            "- one two three four\n```\none two three four\n```",
            "- one two\n  three four\n```\none two three four\n```",
        ),
        (
            "unwrap",
            "A well-\nknown exam-\nple of this\nfault.\n\nNext.",
            "A well-known example of this fault.\n\nNext.",
        ),
        ("unwrap", "- an item that\n  goes on\n- eggs", "- an item that goes on\n- eggs"),
        (
            "unwrap",
            "市议会周一投票决定在河上修建一座很长很长的人\n行桥。",
            "市议会周一投票决定在河上修建一座很长很长的人行桥。",
        ),
    ],
)
def test_each_operation_does_what_its_name_says(operation, text, expected):
    assert apply(text, [operation], 12) == expected


def test_unwrap_keeps_headings_addresses_lists_and_tables():
    kept = "Ada Lovelace\n12 High Street\nada@b.test\n\neggs\nmilk\n\n| a b | c |\n| d e | f |\n\n"
    page = "The bridge\n{}\nWhat it costs\n{}"
    wrapped = page.format(*(apply(each, ["wrap"], 44) for each in (VOTE, COST)))
    assert apply(kept + wrapped, ["unwrap"], 80) == kept + page.format(VOTE, COST)


@quick
@given(texts, st.sampled_from(["unwrap", "wrap", "title", "sentence", "whitespace"]))
def test_formatting_loses_no_letter(text, operation):
    assert re.findall(r"\w", apply(text, [operation], 9).lower()) == re.findall(r"\w", text.lower())
