import base64

import pytest

from skillyard.providers import Toolbox

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


async def test_text_comes_as_it_is_on_disk_by_lines(agent, workspace):
    (workspace / "a.html").write_bytes(text := "\ufeff<b>é</b>\r\n\ttwo \x0c\n\nfour".encode())
    assert (await agent.call("read_file", path="a.html")).output == text.decode()
    part = await agent.call("read_file", path="a.html", offset=1, limit=2)
    assert (part.output, part.metadata) == ("\ttwo \x0c\n\n", {"next_offset": 3})
    beyond = await agent.call("read_file", path="a.html", offset=9)
    assert (beyond.output, beyond.metadata) == ("", {"lines": 4})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
async def test_an_edit_keeps_the_file_s_encoding_line_ends_and_mode(agent, workspace, encoding, line_end):
    text = "Le café est fermé.\nNous sommes désolés.\nÀ bientôt, chère cliente.\n".replace("\n", line_end)
    (file := workspace / "note.txt").write_bytes(text.encode(encoding))
    file.chmod(0o750)
    assert (await agent.call("read_file", path="note.txt")).output.lstrip("\ufeff") == text
    await agent.call("edit_file", path="note.txt", old="fermé.\nNous", new="réservé.\nNous")
    assert file.read_bytes() == text.replace("fermé", "réservé").encode(encoding)
    assert file.stat().st_mode & 0o777 == 0o750


async def test_an_edit_needs_exactly_one_place(agent, workspace):
    (workspace / "a").write_text(text := "aaa\nx  = 1\nb\nb\n")
    for old, words in {
        "b": "lines 3, 4",
        "aa": "2 times",
        "x = 1": "other spaces",
        "z": "not occur",
        "": "empty",
    }.items():
        error = await agent.call("edit_file", path="a", old=old, new="new")
        assert error.code == "invalid_params"
        assert words in error.message
    assert (workspace / "a").read_text() == text


async def test_writes_and_edits_can_be_undone(agent, workspace):
    made = await agent.call("write_file", path="new/deep/a.txt", content="one\r\n")
    await agent.call("write_file", path="new/deep/a.txt", content="two")
    await agent.call("edit_file", path="new/deep/a.txt", old="two", new="")
    for earlier in (b"two", b"one\r\n"):
        await agent.call("undo")
        assert (workspace / "new/deep/a.txt").read_bytes() == earlier
    await agent.call("undo", id=made.metadata["change_id"])
    assert list(workspace.iterdir()) == []


async def test_the_walls_of_the_shell_hold_for_paths_too(agent, workspace, tmp_path):
    (tmp_path / "outside").write_text("x")
    (workspace / "link").symlink_to(tmp_path / "outside")
    for name in (".env", "tls.key", "package.json"):
        (workspace / name).write_text("x")
    await agent.ok("true")
    for path in ("../outside", str(tmp_path / "outside"), "link", ".env", "tls.key"):
        assert (await agent.call("read_file", path=path)).code == "permission_denied"
    for path in ("../outside", "link", ".env", "package.json"):
        assert (await agent.call("write_file", path=path, content="y")).code == "permission_denied"
        assert (await agent.call("edit_file", path=path, old="x", new="y")).code == "permission_denied"
        assert (workspace / path).read_text() == "x"
    for path in ("docs/agents.md", "src/main/resources/application.yml", ".env.example"):
        assert (await agent.call("write_file", path=path, content="y")).success


async def test_bad_paths_get_a_reason(agent, workspace):
    await agent.ok("mkdir folder; printf 'PK\\0\\0' > a.zip; echo x > locked; chmod 444 locked")
    for name, params, words in [
        ("read_file", {"path": "folder"}, "is a folder"),
        ("read_file", {"path": "missing"}, "no file"),
        ("read_file", {"path": "a.zip"}, "neither text nor an image"),
        ("write_file", {"path": "folder", "content": ""}, "is a folder"),
        ("write_file", {"path": "a.zip/x", "content": ""}, "Not a directory"),
        ("write_file", {"path": "locked", "content": ""}, "read-only"),
    ]:
        assert words in (await agent.call(name, **params)).message


async def test_images_reach_the_model(start_agent, write_skill):
    draw = f"echo {base64.b64encode(PNG).decode()} | base64 -d >"
    write_skill("artist", {"scripts/draw.sh": f"{draw} by-script.png"})
    toolbox = Toolbox((await start_agent()).runtime)
    for name, arguments, count in [
        ("artist.draw", {}, 1),
        ("workspace.shell", {"command": f"{draw} a.png; echo text > fake.png; {draw} /tmp/b.png"}, 1),
        ("workspace.shell", {"command": "ls"}, 0),
        ("workspace.read_file", {"path": "a.png"}, 1),
        ("workspace.read_file", {"path": "/tmp/b.png"}, 1),
    ]:
        result = await toolbox.call(name, arguments)
        assert [image.data for image in result.images] == [PNG] * count, result
    assert (await toolbox.call("workspace.read_file", {"path": "/tmp/b.png"}, "bob")).error
