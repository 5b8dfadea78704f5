import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard.search import Document, SearchIndex


def index_of(**documents):
    index = SearchIndex()
    for key, document in documents.items():
        index.add(key, Document(key, document) if isinstance(document, str) else document)
    return index


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Converts images", "converting an image"),
        ("Summarises notes", "summarize"),
        ("Analyzes logs", "analysing"),
        ("Sets the precision", "precise"),
        ("getHTTPStatus", "http"),
        ("send_email", "sendEmail"),
        ("Opens GitHub issues", "github"),
        ("pdf2text", "PDF"),
        ("Formats C++ code", "c++"),
        ("Résumé prüfen", "resume"),
        ("Re\u0301sume\u0301", "RÉSUMÉ"),
        ("Straße", "STRASSE"),
        ("\uff30\uff24\uff26", "pdf"),
        ("wide\u00a0gap\u2014dash", "gap"),
        ("Перевод документов", "документы"),
        ("查询城市的天气预报", "明天天气怎么样"),
        ("把PDF转成文字", "pdf"),
        ("猫の写真を探す", "猫"),
        ("画像をダウンロードする", "ダウンロード"),
        ("날씨를 알려줍니다", "날씨"),
        ("พยากรณ์อากาศวันนี้", "อากาศ"),
        ("मौसम की जानकारी", "मौसम"),
        ("تَرْجَمَة النصوص", "ترجمة"),
    ],
)
def test_a_word_is_found_however_it_is_written(text, query):
    assert index_of(other="Compiles C programs, मास", wanted=text).search(query, 5) == ["wanted"]


def test_every_field_is_searched_and_the_name_counts_most():
    index = index_of(
        body=Document("one", body="invoice"),
        keywords=Document("two", keywords="invoice"),
        examples=Document("three", examples=["invoice"]),
        description=Document("four", "invoice"),
        name=Document("invoice_five"),
    )
    assert index.search("invoices", 9) == ["name", "description", "keywords", "examples", "body"]


def test_the_end_of_a_long_body_is_searched():
    index = index_of(long=Document("long", body="filler " * 70_000 + "zebra"))
    assert index.search("zebra", 5) == index.search("filler", 5) == ["long"]


def test_a_rare_word_counts_for_more_than_a_common_one():
    index = index_of(one="read file", two="write file", three="zip folder", four="copy file")
    assert index.search("zip file", 1) == ["three"]


def test_an_exact_name_comes_first_and_only_once():
    index = index_of(read_file_twice="read file read file", readFile="Other.", read_file="Other. " * 50)
    assert index.search("read_file", 5) == ["read_file", "readFile", "read_file_twice"]
    assert index.search("Read file", 5) == ["readFile", "read_file", "read_file_twice"]


def test_stop_words_count_only_when_the_query_has_nothing_else():
    index = index_of(who_am_i="Show the user.", chart="Draw the chart.")
    assert index.search("who", 5) == ["who_am_i"]
    assert index.search("who has the chart", 5) == ["chart"]
    assert index.search("the", 5) == index.search("?!", 5) == index.search("unheard", 5) == []


def test_a_blank_query_lists_what_the_filter_accepts():
    assert index_of(c="", b="", a="").search(" ", 5, lambda key: key != "b") == ["c", "a"]


def test_a_limit_may_be_zero_or_huge_but_not_negative():
    index = index_of(one="text")
    assert index.search("text", 0) == SearchIndex().search("text", 5) == []
    assert index.search("text", 10**30) == ["one"]
    with pytest.raises(ValueError, match="limit must be 0 or more"):
        index.search("text", -1)


def test_ties_keep_their_order_even_after_a_replacement():
    index = index_of(c="same", a="same", b="same")
    index.search("same", 5)
    index.add("c", Document("c", "same"))
    assert index.search("same", 5) == ["c", "a", "b"]


def test_a_filter_that_accepts_only_the_worst_matches_still_fills_the_limit():
    index = SearchIndex()
    for number in range(9000):
        index.add(str(number), Document("item", "report " + "padding " * (number // 100)))
    found = index.search("report", 3, lambda key: int(key) > 8990)
    assert found == ["8991", "8992", "8993"]
    assert index.search("report", 10_000) == [str(number) for number in range(9000)]


def test_a_changed_index_answers_as_a_fresh_one_does():
    chance = random.Random(1)
    words = [f"w{number}" for number in range(30)]
    index, documents = SearchIndex(), {}
    for step in range(2000):
        key, query = chance.choice(words), " ".join(chance.sample(words, 2))
        if chance.random() < 0.3:
            index.remove(key)
            documents.pop(key, None)
        else:
            documents[key] = Document(key, " ".join(chance.choices(words, k=chance.randrange(9))))
            index.add(key, documents[key])
        if step % 3 == 0:
            for text in (query, key, ""):
                assert index.search(text, 10) == index_of(**documents).search(text, 10)


def test_endless_replacement_does_not_grow_the_index():
    index = SearchIndex()
    text = " ".join(f"w{number}" for number in range(500))

    def memory_after_churn():
        for _ in range(500):
            index.add("key", Document("name", text))
            assert index.search("w7", 5) == ["key"]
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        first = memory_after_churn()
        assert memory_after_churn() < first + 100_000
    finally:
        tracemalloc.stop()


def test_threads_can_share_an_index():
    index = SearchIndex()

    def add_and_find(number):
        index.add(str(number), Document("item", f"w{number}"))
        return index.search(f"w{number}", 5)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(add_and_find, range(300))) == [[str(number)] for number in range(300)]


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(codec=None, exclude_categories=())))
def test_any_text_finds_the_document_that_holds_it(text):
    index = index_of(wanted=Document(text, f"{text} anchor", text, text, [text]))
    assert index.search(f"{text} anchor", 5) == ["wanted"]
    assert index.search(text, 5) in ([], ["wanted"])
