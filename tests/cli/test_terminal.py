import json
import re

import pytest

TOOLS = r"""
    import time
    from skillyard import Context, OutputPath, skill

    NASTY = "[red]a[/red] :smile: \x1b]0;title\x07 \x9b2J b\rc"

    @skill(description=NASTY, tags=[NASTY])
    def nasty(context: Context, fail: bool = False, wrap: bool = False):
        print(NASTY)
        context.metadata[NASTY] = NASTY
        if fail:
            raise ValueError(NASTY)
        return [NASTY] if wrap else NASTY

    def quick(path: OutputPath):
        return path.write_text("done")

    def slow(path: OutputPath, context: Context):
        path.write_text("half")
        context.progress(3, 12, "pages " + NASTY * 9)
        time.sleep(25)

    @skill(requires_confirmation=True)
    def risky(target: str):
        return "did it"
"""


@pytest.fixture(autouse=True)
def tools(write_pack):
    write_pack("t", TOOLS)


def without_styles(text):
    return re.sub(r"\x1b\[[0-9;]*m|\r\x1b\[K", "", text)


@pytest.mark.parametrize(
    "line", ["run t.nasty", "run t.nasty fail=1 --verbose", "run t.nasty wrap=1", "list", "show t.nasty"]
)
def test_text_from_a_pack_cannot_steer_the_terminal(terminal, line):
    screen = terminal(*line.split(), columns=200)
    screen.finish()
    assert "[red]a[/red] :smile: \\x1b]0;title\\x07 \\x9b2J" in screen.text
    assert not re.search("[\x1b\x07\x9b\r]", without_styles(screen.text))


def test_json_on_a_terminal_is_indented_harmless_and_still_exact(terminal, cli):
    screen = terminal("show", "t.nasty", "--json")
    screen.finish()
    assert json.loads(screen.text) == cli("show", "t.nasty", "--json").json
    assert '\n  "name": "t.nasty"' in screen.text
    assert "\x9b" not in screen.text


def test_metadata_follows_the_output(terminal, workspace):
    screen = terminal("run", "t.quick", "path=out.txt")
    assert screen.finish() == 0
    assert "4\n[change_id = " in screen.text
    assert screen.text.endswith(f'[files = ["{workspace}/out.txt"]]\n')


def test_a_table_fits_the_terminal_and_keeps_names_whole(terminal):
    screen = terminal("list", columns=80)
    assert screen.finish() == 0
    lines = without_styles(screen.text).splitlines()
    assert lines[0].split() == ["Skill", "Description"]
    assert max(map(len, lines)) <= 80
    assert any(line.startswith("text-extractor.extract_text_from_pdf ") for line in lines)


def test_a_long_call_shows_progress_and_ctrl_c_ends_it_leaving_nothing(terminal, workspace):
    screen = terminal("run", "t.slow", "path=out.txt")
    screen.expect("3/12 (25%) pages")
    screen.type("\x03")
    assert screen.finish() == 130
    frames = screen.text.replace("^C", "").split("\r\x1b[K")
    assert frames[-1] == ""
    assert all(len(frame) < 80 and frame.isprintable() for frame in frames)
    assert [path.name for path in workspace.iterdir()] == [".agents"]


@pytest.mark.parametrize(("keys", "code"), [("y\n", 0), ("n\n", 5), ("\n", 5), ("\x04", 5), ("\x03", 130)])
def test_a_prompt_shows_the_arguments_and_only_yes_runs_the_skill(terminal, keys, code):
    screen = terminal("run", "t.risky", "target=prod")
    screen.expect('target = "prod"\nRun t.risky? [y/N] ')
    screen.type(keys)
    assert screen.finish() == code
    assert ("did it" in screen.text) == (code == 0)
    assert "Traceback" not in screen.text
