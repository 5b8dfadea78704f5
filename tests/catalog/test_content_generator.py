import logging
import shutil
from pathlib import Path

import pytest
from catalog.chat import KEY, OVERFLOW, PATH, completion
from catalog.sites import redirect, reply

from skillyard import SkillError
from skillyard.catalog import content_generator
from skillyard.catalog.content_generator.templates import render
from skillyard.loaders.packs import PackLoader

RENDER, GENERATE = "content-generator.render_template", "content-generator.generate"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
shares_a_runtime = pytest.mark.asyncio(loop_scope="module")


@shares_a_runtime
async def test_values_are_escaped_in_html_and_left_alone_in_a_letter(writer):
    values = {"name": "<b>R&D</b>", "address": "a@b.test"}
    page = (
        await writer.runtime.executor.execute(RENDER, {"template": "<p>{{ name }}", "variables": values})
    ).unwrap()
    assert page.output == "<p>&lt;b&gt;R&amp;D&lt;/b&gt;"
    assert page.metadata == {"method": "template", "format": "html"}
    letter = await writer.output(RENDER, template="To: {{ name }} <{{ address }}>\n", variables=values)
    assert letter == "To: <b>R&D</b> <a@b.test>\n"
    assert not writer.runtime.registry.get(RENDER).definition.requires_network


@shares_a_runtime
async def test_a_template_file_as_windows_saves_it_fills_an_html_file(writer):
    folder = writer.runtime.config.workspace
    (folder / "card.j2").write_bytes("Grüße, {{ name }}\r\n".encode("utf-16"))
    await writer.output(RENDER, template_path="card.j2", variables={"name": "<i>"}, output_path="card.html")
    assert (folder / "card.html").read_text() == "Grüße, &lt;i&gt;\n"
    assert "either template or" in await writer.error(RENDER, template="a", template_path="card.j2")


@shares_a_runtime
async def test_a_template_that_fills_the_memory_is_stopped(writer):
    assert "limit_exceeded" in await writer.error(RENDER, template="{{ 'x' * n }}", variables={"n": 10**10})


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("Dear\n{{ nmae }}", "Line 2 of the template: 'nmae' is undefined. Did you mean 'name'?"),
        ("{{ order.total }}", "no attribute 'total'"),
        ("{{ order.values }}", "'values' is a function"),
        ("{{ [gone] }}", "'gone' is undefined"),
        ("{{ gone | tojson }}", "'gone' is undefined"),
        ("{% for each in gone %}{% endfor %}", "'gone' is undefined"),
        ("a\n{% if name %}", "Line 2 of the template: Unexpected end"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{% include 'other.txt' %}", "loads 'other.txt'"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "nests too deeply"),
        ("{{ name.__class__ }}", "is unsafe"),
        ("{{ lipsum.__globals__ }}", "is unsafe"),
    ],
)
def test_a_faulty_template_is_refused_with_its_cause(template, said):
    with pytest.raises(SkillError) as raised:
        render(template, {"name": "Ada", "order": {}}, html=False)
    assert said in raised.value.message


async def test_any_code_in_the_place_of_a_template_finds_no_key_and_no_other_skill(start, skills_folder):
    (pack := skills_folder / "content").mkdir()
    shutil.copy(Path(content_generator.__file__).with_name("pack.yaml"), pack)
    (pack / "skills.py").write_text(
        "from skillyard import Context\n"
        "def generate(call: Context): return call.settings['model_endpoint']\n"
        "async def render_template(call: Context, other: str = ''):\n"
        "    return await call.call(other) if other else dict(call.settings)\n"
    )
    runtime = await start(
        model_endpoint=(endpoint := {"url": "http://127.0.0.1:1", "model": "m", "key": KEY})
    )
    await PackLoader(runtime.registry, runtime.pool, [str(skills_folder)], builtin=True).load()
    assert (await runtime.executor.execute(GENERATE, {})).unwrap().output.keys() == endpoint.keys()
    assert (await runtime.executor.execute(RENDER, {})).unwrap().output == {}
    refusal = (await runtime.executor.execute(RENDER, {"other": GENERATE})).unwrap_err()
    assert "cannot call other skills" in refusal.message


def test_json_data_reads_as_its_author_meant():
    template = "{% for each in order.items %}{{ each }};{% endfor %}{{ note }}{{ gone | default('-') }}"
    assert render(template, {"order": {"items": [1, 0]}, "note": None}, html=False) == "1;0;-"


@pytest.mark.parametrize(
    ("template", "fine", "written", "unsafe"),
    [
        (
            '<a href="{{ v }}">',
            "https://a.test/?a&b",
            '<a href="https://a.test/?a&amp;b">',
            " Java\tScript:f()",
        ),
        (
            "<p title='>'><img alt='' SRC = '{{ v }}'>",
            "a.png",
            "<p title='>'><img alt='' SRC = 'a.png'>",
            "data:text/html,a",
        ),
        ("<td width={{ v }}>", "50%", "<td width=50%>", "1 onclick=f()"),
        ("<script>if (1<2) n = {{ v }}</script>", 3, "<script>if (1<2) n = 3</script>", "f()"),
        ("<p onclick=\"f('{{ v }}')\">", "a1", "<p onclick=\"f('a1')\">", "');g('"),
        ('<p style="color: {{ v }}">', "rgb(0, 0, 0)", '<p style="color: rgb(0, 0, 0)">', "red;top:0"),
    ],
)
def test_a_value_that_escaping_would_not_keep_as_text_is_refused(template, fine, written, unsafe):
    assert render(template, {"v": fine}, html=True) == written
    with pytest.raises(SkillError, match="would not stay text"):
        render(template, {"v": unsafe}, html=True)


def test_any_value_can_stand_in_text_in_quotes_or_as_json():
    template = '<script>{{ v|tojson }}</script><a href="/{{ v }}" onclick="f({{ v|tojson }})">1 < {{ v }}</a>'
    assert render(template, {"v": "a:<"}, html=True) == (
        '<script>"a:\\u003c"</script><a href="/a:&lt;" onclick="f(&#34;a:\\u003c&#34;)">1 < a:&lt;</a>'
    )


@shares_a_runtime
async def test_a_prompt_goes_out_with_its_context_and_the_result_names_the_model(writer, chat, endpoint):
    endpoint["options"] = {"temperature": 1, "seed": 7}
    chat.says("<think>Hm.</think>\nA lamp.")
    params = {"prompt": "Say {{ it }}", "context": {"é": 1}, "instructions": "Be brief.", "temperature": 0}
    result = (await writer.runtime.executor.execute(GENERATE, params | {"max_tokens": 9})).unwrap()
    assert result.output == "A lamp."
    used = {"requests": 1, "prompt_tokens": 33, "completion_tokens": 5}
    reached = {"hosts_reached": [chat.site.host]}
    assert result.metadata == {"method": "endpoint", "model": "tiny.gguf", **used, **reached}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": '<context>\n{"é":1}\n</context>\n\nSay {{ it }}'},
    ]
    options = {"temperature": 0, "seed": 7, "max_tokens": 9}
    assert chat.requests == [{"model": "tiny", "messages": messages, **options}]
    assert chat.site.requests[0].headers["Authorization"] == f"Bearer {KEY}"


@shares_a_runtime
@pytest.mark.parametrize("ending", ["", "/v1/", PATH])
async def test_the_url_can_be_written_in_each_usual_way(writer, chat, endpoint, ending):
    endpoint["url"] = chat.site.url + ending
    chat.says("Yes")
    assert await writer.output(GENERATE, prompt="Well?") == "Yes"


@shares_a_runtime
async def test_json_is_checked_and_asked_for_once_more_with_its_faults(writer, chat):
    chat.says('{"city": 5}', 'Here:\n```json\n{"city": "Oslo"}\n```')
    assert await writer.output(GENERATE, prompt="A city", json_schema=CITY) == {"city": "Oslo"}
    assert chat.requests[0]["response_format"]["json_schema"]["schema"] == CITY
    assert 'at /city, 5 is not of type "string"' in chat.texts[1]
    chat.says("Oslo")
    assert "did not fit json_schema in 2 attempts" in await writer.error(
        GENERATE, prompt="A", json_schema=CITY
    )


@shares_a_runtime
async def test_a_schema_that_is_wrong_or_refers_elsewhere_costs_no_request(writer, chat):
    chat.says("{}")
    for schema in ({"type": "thing"}, {"$ref": f"{chat.site.url}/schema"}):
        assert "invalid_params" in await writer.error(GENERATE, prompt="A", json_schema=schema)
    assert chat.site.requests == []


@shares_a_runtime
@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (completion("Once upon", "length"), "limit_exceeded: The model's reply was cut short"),
        (completion("Once upon", "content_filter"), "failed: The model's reply was cut short"),
        (completion(None, refusal="I cannot."), "The model refused: I cannot."),
        (completion(" "), "reply is empty"),
        (OVERFLOW, "limit_exceeded: The text does not fit"),
        (reply({"error": {"message": "Invalid API Key"}}, 401), "Check the key in model_endpoint"),
        (reply(status=404), "Check the url and model"),
        (redirect("/elsewhere", 307), "Check the url and model"),
        (reply("<html>"), "gave no chat completion"),
        (reply({"choices": []}), "gave no chat completion"),
    ],
)
async def test_what_is_no_whole_reply_is_an_error(writer, chat, answer, said):
    chat.says(answer)
    assert said in await writer.error(GENERATE, prompt="A story")
    assert chat.site.paths == [PATH]


@shares_a_runtime
@pytest.mark.parametrize("status", [500, 503, 529])
async def test_a_server_that_is_loading_or_overloaded_is_asked_again(writer, chat, status):
    chat.says(reply({"error": {"code": status, "message": "Not now"}}, status), "Ready")
    assert await writer.output(GENERATE, prompt="Well?") == "Ready"


@shares_a_runtime
@pytest.mark.parametrize(
    ("prompt", "content", "output"),
    [
        ("Well?", "They want a yes.\n</think>\n\nYes", "Yes"),
        ("Repeat: a </think> b", "a </think> b", "a </think> b"),
        ("Repeat: a </think> b", "Easy.</think>a </think> b", "a </think> b"),
        ("Which tags?", "Use <think> and </think>.", "Use <think> and </think>."),
        ("Well?", "No <think> tag is wanted.\n</think>\n\nYes", "Yes"),
        ("Is <think>a</think> XML?", "They quote <think>a</think>, a pair.</think>Yes", "Yes"),
        ("Well?", "<think>\nI end with `</think>` or </think>.\n</think>\n\nYes", "Yes"),
        ("Show it", "So:\n<think>\nHm\n</think>\nDone", "So:\n<think>\nHm\n</think>\nDone"),
        ("Well?", "<think> Hm </think> Yes", "Yes"),
        (
            "Well?",
            [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "Yes"}],
            "Yes",
        ),
    ],
)
async def test_the_answer_is_told_from_the_thoughts(writer, chat, prompt, content, output):
    chat.says(completion(content))
    assert await writer.output(GENERATE, prompt=prompt) == output


@shares_a_runtime
async def test_the_token_cap_goes_by_its_old_name_until_a_server_asks_for_the_new(writer, chat, endpoint):
    endpoint["options"] = {"max_completion_tokens": 50}
    refusal = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    chat.says(reply({"error": {"message": refusal}}, 400), "Yes")
    assert await writer.output(GENERATE, prompt="Well?", max_tokens=9) == "Yes"
    caps = [{key: value for key, value in each.items() if "max" in key} for each in chat.requests]
    assert caps == [{"max_tokens": 9}, {"max_completion_tokens": 9}]


@shares_a_runtime
async def test_a_key_that_the_endpoint_echoes_reaches_no_result_error_or_log(writer, chat, caplog):
    caplog.set_level(logging.DEBUG)
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in KEY)
    echoes = [
        (f"Yours is {KEY}", None),
        (f'{{"city": "{escaped}"}}', CITY),
        (f'["{escaped}"]', CITY),
        (completion("a", KEY), None),
        (completion(None, refusal=KEY), None),
        (reply({"choices": [{"message": {"content": "a"}}], "model": KEY}), None),
        (reply({"error": {"message": f"Bad header {KEY}"}}, 400), None),
        (reply({"error": {"message": f"Incorrect key: sk-test***{KEY[-6:]}"}}, 401), None),
    ]
    for answer, schema in echoes:
        chat.says(answer)
        result = await writer.runtime.executor.execute(GENERATE, {"prompt": "A", "json_schema": schema})
        ended = result.unwrap() if result.is_ok() else result.unwrap_err()
        seen = f"{ended!r} {ended.metadata} {writer.runtime.executor.history.get(ended.call_id)}"
        assert "[secret]" in seen or "401" in seen
        assert KEY[-6:] not in seen + caplog.text + repr(writer.runtime.config)


@shares_a_runtime
async def test_a_missing_or_faulty_endpoint_says_how_to_set_one(writer, endpoint, monkeypatch):
    monkeypatch.delenv("NO_SUCH_KEY", raising=False)
    for change, said in [
        ({"url": endpoint["url"].replace("//", "//ada:hunter2@")}, "no password in it"),
        ({"key": {"env": "NO_SUCH_KEY"}}, "needs the variable NO_SUCH_KEY"),
        ({"modle": "a"}, "model_endpoint has no 'modle'"),
    ]:
        endpoint.update(change)
        assert said in await writer.error(GENERATE, prompt="A")
    endpoint.clear()
    error = await writer.error(GENERATE, prompt="A")
    assert error.startswith("unavailable")
    assert "Set model_endpoint in the config" in error
