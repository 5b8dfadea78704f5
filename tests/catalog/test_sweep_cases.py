"""The sweep is too long for CI, so this keeps its cases in step with the catalogue."""

from importlib import import_module
from pathlib import Path

from skillyard import Runtime, SkillsConfig


async def test_the_sweep_has_a_case_for_every_built_in_skill(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    cases = import_module("sweeping.cases")
    import_module("sweeping.working")
    wanted = ["default", "code_execute", "http_request", "workspace"]
    config = SkillsConfig(enable_builtin=True, builtin_skills=wanted, state_dir=tmp_path)
    async with Runtime(config) as runtime:
        skills = {entry.definition.name for entry in runtime.registry.entries()}
    its_own = {*cases.RUNNERS, "keyed.fetch", "granted.fetch", "HTTP"}
    assert {case.skill for case in cases.CASES} - its_own == skills
