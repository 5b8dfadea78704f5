"""The skills extension, judged by the SDK's own models and its check of digests and front matter."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.extensions.skills import types as extension
from mcp.extensions.skills.catalog import SkillDefinition
from mcp.extensions.skills.client import verify_file
from mcp.shared.exceptions import MCPError

from skillyard.servers.mcp.folders import _legal_fields

UNTIDY = f"""---
name: My_Notes
description: Use when: {"notes pile up " * 100}
allowed-tools: [Read, Grep]
disable-model-invocation: true
metadata:
  owners: [ada]
---
Read [this](refs/a%20b.md).
"""
FILES = {"refs/a b.md": "Grüße\r\n".encode(), "logo.bin": b"\xff\x00"}


@pytest.fixture
def write(skills_folder):
    def write(name, content):
        (file := skills_folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return file

    return write


async def listed(client, cursor=None):
    return await client.request(extension.LIST_SKILLS, extension.ListSkillsRequestParams(cursor=cursor))


async def read(client, uri):
    [content] = (await client.read_resource(uri)).contents
    return content.text.encode() if hasattr(content, "text") else base64.b64decode(content.blob)


@pytest.mark.parametrize(
    "saved", [UNTIDY.encode(), UNTIDY.replace("\n", "\r\n").encode("utf-16")], ids=["8", "16"]
)
async def test_an_untidy_folder_is_served_as_a_valid_skill(serve, mode, write, skills_folder, saved):
    for name, content in {"SKILL.md": saved, **FILES}.items():
        write(f"notes/{name}", content)
    async with (await serve(skill_paths=[skills_folder])).client(mode=mode) as client:
        [skill] = (await listed(client)).skills
        contents = {one.uri: await read(client, one.uri) for one in skill.resources}
    for uri, content in contents.items():
        verify_file(skill, uri, content)
    assert skill.uri == "skill://my-notes/SKILL.md"
    assert skill.description.startswith("Use when: " + "notes pile up " * 70)
    assert skill.frontmatter["allowed-tools"] == "Read Grep"
    assert skill.frontmatter["metadata"] == {"disable-model-invocation": "true", "owners": '["ada"]'}
    assert contents.pop(skill.uri).endswith(b"Read [this](refs/a%20b.md).\n")
    assert sorted(contents.values()) == sorted(FILES.values())


async def test_a_large_file_is_served_up_to_the_extensions_own_limit(serve, write, skills_folder):
    write("notes/SKILL.md", b"---\nname: notes\ndescription: Notes.\n---\n")
    write("notes/font.ttf", bytes(3 << 20))
    write("notes/film.mp4", bytes(17 << 20))
    async with (await serve(skill_paths=[skills_folder])).client() as client:
        [skill] = (await listed(client)).skills
        assert [one.uri for one in skill.resources[1:]] == ["skill://notes/font.ttf"]
        assert await read(client, "skill://notes/font.ttf") == bytes(3 << 20)
        with pytest.raises(MCPError, match="There is no"):
            await client.read_resource("skill://notes/film.mp4")


async def test_secrets_and_files_outside_the_folder_are_neither_listed_nor_read(serve, write, skills_folder):
    write("notes/SKILL.md", b"---\nname: notes\ndescription: Notes.\n---\n")
    write("notes/.env", b"KEY=1")
    (skills_folder / "notes/link.txt").symlink_to(write("outside.txt", b"private"))
    async with (await serve(skill_paths=[skills_folder])).client() as client:
        [skill] = (await listed(client)).skills
        assert [one.uri for one in skill.resources] == [skill.uri]
        for file in (".env", "link.txt", "../outside.txt", "%2e%2e/outside.txt", "%00", ""):
            with pytest.raises(MCPError, match="There is no"):
                await client.read_resource(f"skill://notes/{file}")


async def test_many_folders_come_in_pages_with_only_those_that_the_user_may_call(serve, write, skills_folder):
    for number in range(120):
        write(f"s{number}/SKILL.md", f"---\nname: s{number}\ndescription: One.\n---\n".encode())
    site = await serve(skill_paths=[skills_folder])
    site.runtime.registry.update("s7", permissions=["staff"])
    async with site.client() as client:
        assert extension.EXTENSION_ID in client.server_capabilities.extensions
        first = await listed(client)
        second = await listed(client, first.next_cursor)
        with pytest.raises(MCPError, match="There is no"):
            await client.request(
                extension.GET_SKILL, extension.GetSkillRequestParams(uri="skill://s7/SKILL.md")
            )
    assert second.next_cursor is None
    names = sorted(skill.name for skill in first.skills + second.skills)
    assert names == sorted(f"s{number}" for number in range(120) if number != 7)


async def test_an_unknown_file_or_cursor_gets_the_code_of_the_clients_revision(serve, mode):
    async with (await serve()).client(mode=mode) as client:
        with pytest.raises(MCPError) as file:
            await client.read_resource("skill://notes/SKILL.md")
        with pytest.raises(MCPError) as cursor:
            await client.list_resources(cursor="eyJwIjoyfQ==")
    assert (file.value.code, cursor.value.code) == (-32002 if mode == "legacy" else -32602, -32602)


KEYS = st.sampled_from(["license", "compatibility", "allowed-tools", "metadata"]) | st.text(max_size=8)
VALUES = st.recursive(
    st.text() | st.booleans(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=5
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(KEYS, VALUES, max_size=5))
def test_any_front_matter_becomes_one_that_the_sdk_accepts(written):
    fields = _legal_fields(written)
    assert fields.keys() <= {"license", "compatibility", "allowed-tools", "metadata"}
    SkillDefinition(name="a", description="A.", instructions="", frontmatter=fields)
