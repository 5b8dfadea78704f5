"""Whole jobs in the console: bringing a file, taking one away, and coming back to a call."""

import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from parity.processes import eventually
from playwright.sync_api import expect

SAMPLE = Path(__file__).parents[2] / "examples" / "sample.pdf"
DROP = """(input, [name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    input.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def downloaded(console, label):
    with console.page.expect_download() as saved:
        console.press(label)
    return saved.value.suggested_filename, saved.value.path().read_bytes()


def test_a_file_of_ones_own_is_chosen_or_picked_and_pages_are_typed_as_the_help_shows(console):
    console.open("text-extractor.extract_text_from_pdf")
    for expected in ("uploads/sample.pdf", "uploads/sample (2).pdf"):
        console.field("File for file_path").set_input_files(SAMPLE)
        expect(console.field("file_path")).to_have_value(expected)
    for label in ("Pick from the workspace…", "uploads/", "sample.pdf"):
        console.press(label)
    expect(console.field("file_path")).to_have_value("uploads/sample.pdf")
    assert '"page_range":[1,2]' in console.run(page_range="[1, 2]")
    assert '"page_range":[2,"1-1"]' in console.run(page_range="2, 1-1")


def test_a_dropped_file_is_converted_and_the_result_downloaded_under_its_name(console):
    console.open("format-converter.convert")
    console.field("file_path").evaluate(DROP, ["my plan.md", "# Plan\n\nFeed the walrus."])
    expect(console.field("file_path")).to_have_value("uploads/my plan.md")
    console.run(output_path="out/Plan #1.pdf")
    name, content = downloaded(console, "Download Plan #1.pdf")
    assert (name, content[:5]) == ("Plan #1.pdf", b"%PDF-")


def test_a_calls_changes_have_a_diff_and_are_undone_and_so_is_a_deletion(console, server):
    (file := server.workspace / "diary.txt").write_text("one\n")
    console.open("lab.append")
    console.run(file="diary.txt", line="<b>two</b>")
    console.result.get_by_text("Diff").click()
    expect(console.field("Diff")).to_contain_text("+<b>two</b>")
    console.press("Undo")
    expect(console.field("Changes")).to_contain_text("undone")
    assert file.read_text() == "one\n"
    console.press("Files", "link")
    assert downloaded(console, "Download diary.txt") == ("diary.txt", b"one\n")
    console.press("Delete diary.txt")
    console.press("Undo")
    expect(console.field("Changes")).to_contain_text("undone")
    assert file.read_text() == "one\n"
    console.press("Changes", "link")
    expect(console.page.locator("main summary").nth(3)).to_contain_text("lab.append diary.txtundone")


def test_going_back_after_signing_out_shows_the_sign_in_form(console, server):
    page = console.page
    console.open("lab.echo")
    page.goto(f"{server.url}/health")
    page.goto(server.after("Console: "))
    console.press("Sign out")
    expect(console.field("Token")).to_be_visible()
    page.evaluate("history.go(-2)")
    eventually(lambda: page.wait_for_timeout(50) or page.url.endswith("lab.echo"))
    expect(console.field("Token")).to_be_visible()
    expect(page.get_by_role("button", name="Run")).to_have_count(0)


def test_the_page_follows_a_pack_that_is_added_and_then_broken(console, server):
    (pack := server.skills / "aardvark").mkdir()
    (pack / "tools.py").write_text("def dig() -> str:\n    'Dig.'\n    return 'old'")
    (pack / "pack.yaml").write_text("name: aardvark\nmodule: tools.py")
    console.page.get_by_role("link", name="aardvark").click()
    console.run()
    (pack / "tools.py").write_text("def dig(:")
    expect(console.page.get_by_role("note")).to_contain_text("runs the old code")
    expect(console.page.get_by_role("note")).to_contain_text("invalid syntax")
    console.run("Old code")
    console.press("1 pack did not load")
    console.page.go_back()
    expect(console.page.get_by_role("dialog")).to_have_count(0)


def test_a_run_that_is_declined_or_has_a_wrong_field_clears_the_earlier_result(console):
    status = console.result.get_by_role("status")
    console.open("lab.log_in")
    for name, value in {"user": "ada", "password": "hunter2"}.items():
        console.field(name).fill(value)
    for choice, outcome in [("Confirm and run", "Succeeded"), ("Do not run", "Not run")] * 2:
        console.press("Run")
        assert "hunter2" not in console.field("Arguments to confirm").text_content()
        console.press(choice)
        expect(status).to_contain_text(outcome)
    expect(console.result).not_to_contain_text("is in")
    console.open("lab.echo")
    console.run(value="1")
    console.field("value").fill("[1,")
    console.press("Run")
    expect(status).to_have_text("Not run")


def test_a_nested_question_shows_its_own_arguments_and_waits_while_one_types(console):
    question = console.page.get_by_role("dialog", name="Run lab.log_in?")
    console.open("lab.chore")
    console.field("note").fill("first")
    console.page.keyboard.press("Enter")
    expect(question).to_contain_text('"user": "root"')
    console.page.keyboard.type(" and more ")
    expect(console.field("note")).to_have_value("first and more ")
    assert "hunter2" not in question.text_content()
    console.page.reload()
    console.press("Confirm and run")
    expect(console.result).to_contain_text("root is in")
    expect(console.field("Log")).to_have_text("the chore starts")


def test_a_cut_table_says_so_and_is_copied_and_saved_whole_as_text(console):
    console.open("data-processor.query")
    sql = "select sold / 3 as third, '=1+1' as note from data where sold > 0 order by sold"
    console.run(sql=sql, file_path="sales.csv")
    expect(console.result.get_by_role("note")).to_contain_text("only the first 100 rows")
    expect(console.result.get_by_role("cell").first).to_have_text("0.3333333333")
    lines = downloaded(console, "Download CSV")[1].decode("utf-8-sig").splitlines()
    assert (len(lines), lines[:2]) == (101, ["third,note", "0.3333333333333333,'=1+1"])
    console.press("Copy table")
    expect(console.result).to_contain_text("Copied")
    assert console.page.evaluate("navigator.clipboard.readText()").splitlines()[0] == "third\tnote"


def test_what_was_typed_survives_a_reload_and_a_switch_but_a_password_is_not_stored(console):
    page, field, as_json = console.page, console.field, console.field("Edit as JSON")
    console.open("lab.order")
    as_json.check()
    given = '{"size": 3, "gift": false, "labels": ["a"], "buyer": {"name": "B"}, "payment": {"coins": 2}}'
    field("Arguments as JSON").fill(given)
    as_json.uncheck()
    field("price").fill("1,5")
    page.reload()
    expect(field("price")).to_have_value("1,5")
    expect(field("gift")).not_to_be_checked()
    assert console.run(price="") == given.replace(" ", "")
    as_json.check()
    field("Arguments as JSON").fill('{"size": 3, "text": ""}')
    as_json.click()
    expect(page.get_by_role("alert")).to_contain_text("cannot show text")
    page.reload()
    expect(field("Arguments as JSON")).to_have_value('{"size": 3, "text": ""}')
    console.open("lab.log_in")
    field("password").fill("hunter2")
    as_json.check()
    assert "hunter2" not in page.evaluate("JSON.stringify(sessionStorage)")


@contextmanager
def relay(port):
    """Passes connections on to the port. Gives its own port, and the sockets that it has open."""

    def pump(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                opened.extend(pair := (listener.accept()[0], socket.create_connection(("127.0.0.1", port))))
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    opened = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1], opened
        listener.shutdown(socket.SHUT_RDWR)
    for each in opened:
        each.close()


def test_a_running_call_goes_on_through_a_cut_connection_and_a_reload(visit, server):
    with relay(int(server.url.rpartition(":")[2])) as (port, opened):
        console = visit(f"http://127.0.0.1:{port}/console/", "token-of-bob")
        console.open("lab.slow")
        console.run("Running")
        sleeper = server.sleeper()
        expect(console.result).to_contain_text("warming up")
        with console.page.expect_response("**/v1/jobs/*"):
            for each in list(opened):
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
        console.page.reload()
        expect(console.result).to_contain_text("1 of 4 · warming up")
        assert sleeper.is_running()
        console.press("Jobs", "link")
        console.page.locator("main summary", has_text="lab.slowrunning25%").click()
        console.press("Cancel")
        eventually(lambda: not sleeper.is_running())
        console.open("lab.slow")
        expect(console.result.get_by_role("status")).to_have_text("Cancelled")


def test_instructions_are_drawn_as_markdown_with_links_to_their_scripts_alone(console):
    console.open("notes")
    console.press("Instructions", "tab")
    article = console.page.get_by_role("article")
    expect(article.get_by_role("columnheader")).to_have_text(["Day", "Note"])
    expect(article.locator("strong")).to_have_text("Tusks")
    article.get_by_role("link").click()
    expect(console.page.get_by_role("heading", level=1)).to_have_text("notes.jot")


def test_the_start_of_a_word_in_a_name_finds_the_skill(console):
    console.field("Search skills").fill("calc")
    console.page.keyboard.press("Enter")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("math_calculate")
