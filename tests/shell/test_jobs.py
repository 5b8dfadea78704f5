"""Whole jobs, done as a model would: over MCP, at default settings, with only the listed tools."""

import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from python_calamine import CalamineWorkbook

SKILLS = Path(__file__).parents[2] / "examples/desk-skills"
BUDGET = """import xlsxwriter
with xlsxwriter.Workbook("budget.xlsx") as book:
    sheet = book.add_worksheet()
    sheet.write_column("A1", [120, 80.5, 42])
    sheet.write_formula("A4", "=SUM(A1:A3)", value="")
"""


@asynccontextmanager
async def connected(workspace):
    arguments = ["-m", "skillyard", "mcp", "--workspace", str(workspace), "--skills", str(SKILLS)]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with Client(server) as client:
        listed = {tool.name for tool in (await client.list_tools()).tools}

        async def call(name, **arguments):
            name = name.replace(".", "__")
            assert name in listed
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result.content
            return result

        yield call


def images_of(result):
    return [block.mime_type for block in result.content if block.type == "image"]


@pytest.mark.timeout(400)
async def test_an_agent_finishes_real_jobs(workspace, outside):
    outside("git init -q")
    async with connected(workspace) as call:

        async def shell(skill, command, exit_code=0):
            result = await call("workspace.shell", command=command, skill=skill)
            # Beside an image there is no structured content.
            assert json.loads(result.content[0].text)["exit_code"] == exit_code, result.content[0].text
            return result

        assert "workspace.shell" in (await call("workbook")).structured_content["how_to_run"]
        await call("workspace.write_file", path="budget.py", content=BUDGET)
        await shell(
            "workbook", "python budget.py && soffice --headless --convert-to ods --outdir /tmp budget.xlsx"
        )
        await shell("workbook", "soffice --headless --convert-to xlsx --outdir final /tmp/budget.ods")
        with CalamineWorkbook.from_path(workspace / "final/budget.xlsx") as book:
            assert book.get_sheet_by_index(0, load_merged_cells=False).to_python()[3] == [242.5]

        await call("workspace.write_file", path="letter.txt", content="Dear reader,\n")
        rendered = await shell("print-preview", "bash $SKILL_DIR/scripts/preview.sh letter.txt")
        assert images_of(rendered) == ["image/png"]
        assert "Dear reader" in outside("pdftotext letter.pdf -")

        page = "<p id=sum></p><script>sum.textContent = 6 * 7</script>"
        await call("workspace.write_file", path="site/index.html", content=page)
        await shell("page-check", "cd site; python -m http.server 8000 &")
        visited = await shell(
            "page-check", "bash $SKILL_DIR/scripts/visit.sh http://127.0.0.1:8000/; kill %1"
        )
        assert '<p id="sum">42</p>' in visited.structured_content["stdout"]
        assert images_of(await call("workspace.read_file", path="/tmp/page.png")) == ["image/png"]

        await call("workspace.write_file", path="Makefile", content="hello: hello.c\n")
        source = '#include <stdio.h>\nint main(void) { puts("built") }\n'
        await call("workspace.write_file", path="hello.c", content=source)
        await shell("small-build", "make", exit_code=2)
        await call("workspace.edit_file", path="hello.c", old='"built")', new='"built");')
        built = await shell(
            "small-build", "make -s && ./hello && git add Makefile hello.c && git commit -qm Hello"
        )
        assert built.structured_content["stdout"] == "built\n"
        assert outside("git show --name-only --format=%s") == "Hello\n\nMakefile\nhello.c\n"
