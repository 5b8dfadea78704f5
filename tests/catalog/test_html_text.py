import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import SkillLimitError
from skillyard.toolkit.documents.html import read_html

STORY = [
    f"The {crop} in the north field did better this year than the gardeners had dared to hope, and "
    f"the {crop} went to the food bank in crates, week after week, until the first frost ended the season."
    for crop in ("beans", "apples", "leeks")
]
PAGE = f"""<!doctype html><title> Yard  news </title><style>p {{color: red}}</style>
<nav><a href="/">Home</a> <a href="/shop">Shop</a></nav><script>track()</script>
<article><p>{STORY[0]} See <a href="plan">the plan</a>.</p><p>{STORY[1]}</p><p>{STORY[2]}</p></article>
<footer>Cookie settings</footer>"""


@pytest.fixture
def extract(runtime):
    return lambda html, **more: runtime.executor.execute(
        "html_content_extractor", {"html_content": html, **more}
    )


@pytest.fixture
def site():
    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            media_type, body = {
                "/news/today": ("text/html; charset=windows-1252", f"{PAGE}Café".encode("cp1252")),
                "/notes": ("text/plain", b"a <b>\nc"),
            }.get(self.path, ("text/html", b""))
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", media_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


async def test_a_page_gives_all_its_text_or_its_article_or_its_scripts_too(extract):
    story = f"{STORY[0]} See the plan.\n\n{STORY[1]}\n\n{STORY[2]}"
    whole = (await extract(PAGE)).unwrap()
    assert whole.output == f"Home Shop\n\n{story}\n\nCookie settings"
    assert whole.metadata["title"] == "Yard news"
    for _ in range(3):
        assert (await extract(PAGE, main_content=True)).unwrap().output == story
    with_code = (await extract(PAGE, remove_scripts=False)).unwrap().output
    assert with_code.startswith("p {color: red}\n\nHome Shop\n\ntrack()\n\n")
    assert "No article" in (await extract("<hr>", main_content=True)).unwrap_err().message
    for path in ("saved page.html", "file:///page"):
        assert "use extract_text" in (await extract(path)).unwrap_err().message


@pytest.mark.parametrize("line", ["<font size=2><p>{}</p>", "<p><b>{}", "<div><p>{}</p>", "<div>{}"])
async def test_an_article_whose_tags_never_close_is_whole(extract, line):
    lines = [f"Paragraph {number} says enough to be a part of an article, truly." for number in range(600)]
    article = (await extract("".join(map(line.format, lines)), main_content=True)).unwrap().output
    assert article.split() == " ".join(lines).split()


@pytest.mark.parametrize(
    ("part", "text"),
    [
        ("<p>It holds 10<sup>6</sup> litres.</p>", "It holds 10⁶ litres."),
        ("<p>Call <code>open()</code> first.</p>", "Call open() first."),
        ("<p>It costs <span hidden>not </span>much.</p>", "It costs much."),
        ("<p>Take <math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> cup.</p>", "Take 1/2 cup."),
        ("<ol start=4><li><p>Dig the bed<li>Sow the seed</ol>", "- 4. Dig the bed\n- 5. Sow the seed"),
    ],
)
def test_an_article_says_what_its_page_shows(part, text):
    page = f"<article><p>{STORY[0]}</p>{part}<p>{STORY[1]}</p><p>{STORY[2]}</p></article>"
    assert read_html(page, main_content=True).text == "\n\n".join([STORY[0], text, *STORY[1:]])


async def test_a_url_is_fetched_through_the_guarded_client(start, site, extract):
    assert (await extract(f"http://{site}/news/today")).unwrap_err().code == "permission_denied"
    runtime = await start(enable_builtin=True, allow_hosts=[site])

    def fetch(path, **more):
        return runtime.executor.execute(
            "html_content_extractor", {"html_content": f" http://{site}{path}\n", **more}
        )

    assert (await fetch("/news/today")).unwrap().output.endswith("Café")
    article = (await fetch("/news/today", main_content=True, preserve_links=True)).unwrap().output
    assert "See the plan [1]." in article
    assert article.endswith(f"\n\n[1]: http://{site}/news/plan")
    assert (await fetch("/notes")).unwrap().output == "a <b>\nc"
    assert "404" in (await fetch("/gone")).unwrap_err().message


def test_links_become_numbered_references_each_address_once():
    html = """<base href="https://example.org/docs/"><a href=a>one</a>, <a href="#top">up</a>,
    <a href=a>two </a>and <a href="javascript:x()">run</a>
    <a href="mailto:a@example.org"><img alt="mail"></a>"""
    assert read_html(html, references=True).text == (
        "one [1], up, two [1] and run mail [2]\n\n[1]: https://example.org/docs/a\n[2]: mailto:a@example.org"
    )


SHOWN = {
    "spaces and entities": ("<p> a \n <b>b</b>c&nbsp;&lt;d&gt; </p><div>e<br>f</div>", "a bc <d>\n\ne\nf"),
    "hidden parts": ("a<!-- b --><i hidden>c</i><i style='DISPLAY: none'>d</i><template>e</template>", "a"),
    "code": ("<pre>\nif a:\n    b</pre>", "if a:\n    b"),
    "lists": ("<ol start=3><li>a<ul><li>b</ul><li value=9><p>c<p>d</ol>", "3. a\n   - b\n9. c\n\n   d"),
    "merged cells": (
        "<table><tr><td rowspan=2>a<td colspan=2>b<td>c<tr><td>d<td>e<td>f",
        "a\tb\t\tc\n\td\te\tf",
    ),
    "a table for layout": ("<table><tr><td><h1>a</h1><td><table><tr><td>b<td>c</table></table>", "a\n\nb\tc"),
    "an exponent": ("10<sup>6</sup> m", "10⁶ m"),
    "tags that never close": ("<font size=1>a " * 1500, " ".join("a" * 1500)),
    "nothing": ("", ""),
}


@pytest.mark.parametrize("case", SHOWN)
def test_the_text_is_what_a_browser_shows(case):
    html, text = SHOWN[case]
    assert read_html(html).text == text


def test_markdown_keeps_the_structure_and_escapes_the_text():
    html = "<h2>A *b*</h2><blockquote># c <code>d`e</code></blockquote><pre>```</pre><table><tr><th>f<td>g"
    assert read_html(html, markdown=True).text == (
        "## A \\*b\\*\n\n> \\# c `` d`e ``\n\n````\n```\n````\n\n| f | g |\n| --- | --- |"
    )


@pytest.mark.parametrize(
    "tags", ["<div>", "<div/>", "<h1><span>", "<dd><li>", "<div></section>", "<div><!--</div>-->", "<i></b>"]
)
@pytest.mark.parametrize("start", ["", "<table>", "<p>a" * 20_000], ids=["at once", "in a table", "late"])
def test_tags_that_nest_past_the_limit_are_refused_even_where_hidden(start, tags):
    with pytest.raises(SkillLimitError, match="5,000 tags deep"):
        read_html(f"{start}<div hidden>{tags * 500_000}")


@pytest.mark.parametrize(
    ("html", "count"),
    [
        ("<div>a " * 5000, 5000),
        ("<table>" + "<tr><td><font><div>a<td><b>-" * 12_000, 12_000),
        ("<table><form><font>" + "<tr><td><span>a" * 12_000, 12_000),
        ("<script>" + r"'<div><\/div>'," * 12_000 + "</script>a", 1),
    ],
    ids=["at the limit", "cells", "strays", "script"],
)
def test_many_tags_with_no_end_tag_are_read_if_they_nest_within_the_limit(html, count):
    assert read_html(html).text.count("a") == count


def test_a_table_past_the_limit_is_refused():
    with pytest.raises(SkillLimitError):
        read_html("<table><tr><th>" + "<td colspan=1000>" * 6000)


TAGS = [
    "p",
    "b",
    "a href=x",
    "ul",
    "ol",
    "li",
    "table",
    "tr",
    "td",
    "th",
    "caption",
    "pre",
    "h1",
    "br",
    "blockquote",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(TAGS), st.booleans()), max_size=15), st.booleans())
def test_tag_soup_loses_no_word_and_repeats_none(tags, markdown):
    html = "".join(f"<{'/' * closing}{tag}>w{at}w" for at, (tag, closing) in enumerate(tags))
    text = read_html(html, markdown).text
    assert [text.count(f"w{at}w") for at in range(len(tags))] == [1] * len(tags)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("<math><mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><mn>2</mn></mfrac></math>", "(a+1)/2"),
        ("<math><msqrt><msup><mn>10</mn><mn>2</mn></msup></msqrt></math>", "√(10^2)"),
        ("<math><mn>2</mn><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "2 1/2"),
        ("<math><msup><mi>a</mi><mi>n</mi></msup><mi>b</mi></math>", "a^n b"),
        ("<math><mn>2</mn><mfenced><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow></mfenced></math>", "2(a+b)"),
        ("<math><mo>(</mo><mfrac linethickness=0><mi>n</mi><mi>k</mi></mfrac><mo>)</mo></math>", "(n; k)"),
        ("<math><mroot><mi>x</mi><mn>3</mn></mroot></math>", "x^(1/3)"),
        ("In 2020<sup>1,2</sup> and 2021<sup>3-5</sup>", "In 2020¹,² and 2021³⁻⁵"),
        ("2<sup>n+1</sup> or 2<sup>n </sup>or e<sup>-x</sup>", "2^(n+1) or 2^n or e^(-x)"),
        ("1010<sub>2</sub>, log<sub>10</sub>100, H<sub>2</sub>O", "1010₂, log₁₀100, H2O"),
        ("The 5<sup>th</sup> of May<sup>[1]</sup>", "The 5th of May[1]"),
        ('So <img class="mwe-math-fallback-image-inline" alt="E=mc^2">. <img alt="logo">', "So E=mc^2."),
        ("<button>Yes</button><button>No</button>", "Yes No"),
        ('<div hidden id="S:0">Streamed</div><div hidden>Not</div>', "Streamed"),
        ("<table><tfoot><tr><td>Sum<td>3<tbody><tr><td>a<td>3</table>", "a\t3\nSum\t3"),
    ],
)
def test_what_a_browser_shows_is_neither_lost_nor_run_together(source, text):
    assert read_html(source).text == text
