"""The rules here were each seen to fail, or to pass, in llama.cpp's server (build 9222)."""

import pytest
from providers.samples import echoing, taking

from skillyard.providers import ModelTools, Toolbox
from skillyard.servers.mcp.tools import ListedTool

BEYOND = [{"pattern": each} for each in ("abc", "^abc", r"^\d+$", r"^[\w-]+$", r"^a\/b$", r"^a\$", "^é+$")]
BEYOND += [{"pattern": "^a}$"}, {"pattern": "^[a-z]{1,5000}$"}, {"maxLength": 2000}, {"minLength": 3000}]
WITHIN = [{"pattern": r"^[a-z]+\.txt$"}, {"pattern": "^(?:a|b){1,20}$"}, {"maxLength": 1000}]


@pytest.mark.parametrize("rule", BEYOND + WITHIN, ids=str)
async def test_a_rule_that_no_grammar_can_hold_is_told_in_words_and_still_enforced(start, rule):
    runtime = await start(echoing(taking(names={"type": "array", "items": {"type": "string", **rule}})))
    tools, (keyword,) = ModelTools(runtime), rule
    listed = ListedTool(Toolbox(runtime).tools()[0]).wire["inputSchema"]
    for schema in (tools.schemas()[0]["function"]["parameters"], listed):
        items = schema["properties"]["names"]["items"]
        assert (keyword in items, keyword in items.get("description", "")) == (rule in WITHIN, rule in BEYOND)
    assert (await runtime.executor.execute("echo", {"names": ["!" * 2500]})).is_err()
