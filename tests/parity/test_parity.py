"""The same calls give the same outcome on every front."""

import json
from contextlib import AsyncExitStack

import pytest
import pytest_asyncio
from parity.fronts import FRONTS, Failure, Output, World, python
from parity.house import FurnishedRuntime, build

from skillyard import SkillsConfig
from skillyard.skills.errors import ERROR_BY_CODE

ODD_TEXT = 'Zoë & <b>=100%+1?#/ \n"日本" 🙂'
# Each front tells its own caller how to spell a name and how to confirm.
WORDED_BY_FRONT = {"not_found", "confirmation_required"}
# These also say that the limit or the fault is a worker's.
WORDED_FOR_WORKERS = {"timeout", "unavailable"}
WORKERS_HINT = " This is its worker's answer, so any setting belongs there."

# By title: the skill, its arguments, and what comes of it. An object may have further keys.
CALLS = {
    "in process": ("add", {"a": 1, "b": 2}, Output(3)),
    "a default": ("add", {"a": -10}, Output(0)),
    "text for a number": ("add", {"a": "5", "b": "+2"}, Output(7)),
    "null": ("repeat", {"words": "null", "place": None}, Output(["null", None])),
    "a long integer": ("add", {"a": 10**30}, Output(10**30 + 10)),
    "text stays text": ("repeat", {"words": "007"}, Output(["007", None])),
    "empty text": ("repeat", {"words": ""}, Output(["", None])),
    "odd text": ("repeat", {"words": ODD_TEXT}, Output([ODD_TEXT, None])),
    "text for an object": (
        "repeat",
        {"words": "a", "place": '{"city":"Oslo"}'},
        Output(["a", {"city": "Oslo"}]),
    ),
    "confined": ("tools.scale", {"values": "1.5,2", "negate": "yes"}, Output({"values": [-3.0, -4.0]})),
    "a file": ("tools.read", {"file": "note.txt"}, Output("Grüße\n")),
    "instructions": ("greeter", {}, Output({"name": "greeter", "files": ["scripts/greet.py"]})),
    "a script": ("greeter.greet", {"name": "Zoë", "times": "2"}, Output("Hello Zoë!!\n")),
    "wasm": ("mirror", {"query": ODD_TEXT}, Output({"data": {"query": ODD_TEXT}})),
    "an unknown skill": ("ad", {}, Failure("not_found", "Did you mean 'add'?")),
    "a disabled skill": ("retired", {"a": 1}, Failure("disabled", "retired is disabled")),
    "an unknown argument": ("add", {"a": 1, "bb": 2}, Failure("invalid_params", "Did you mean 'b'?")),
    "a wrong type": ("tools.scale", {"values": [1], "factor": "x"}, Failure("invalid_params", "'factor'")),
    "a script's wrong type": (
        "greeter.greet",
        {"name": "a", "times": "x"},
        Failure("invalid_params", "'times'"),
    ),
    "no permission": ("pay", {"a": 1}, Failure("permission_denied", "needs 'pay'")),
    "no network": ("online.fetch", {}, Failure("permission_denied", "--allow-network online")),
    "a secret": ("tools.read", {"file": ".env"}, Failure("permission_denied", "holds secrets")),
    "no confirmation": ("ask", {"a": 1}, Failure("confirmation_required", "ask needs confirmation")),
    "late in process": ("wait", {}, Failure("timeout", "0.05 seconds")),
    "late and confined": ("tools.linger", {}, Failure("timeout", "0.3 seconds")),
    "too much output": ("tools.flood", {}, Failure("limit_exceeded", "output_limit_mb")),
    "a broken pack": ("broken.any", {}, Failure("unavailable", "missing.py")),
    "an exception": ("fail", {}, Failure("failed", "ValueError: out of paper")),
    "a crash": ("tools.crash", {}, Failure("failed", "tools.crash")),
    "a failed script": ("greeter.greet", {"name": "a", "times": -1}, Failure("failed", "no greeting")),
    "a trap": ("trap", {}, Failure("failed", "unreachable")),
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    config_file = build(tmp_path_factory.mktemp("parity"))
    async with FurnishedRuntime(SkillsConfig.from_file(config_file)) as runtime, AsyncExitStack() as stack:
        yield World(config_file, runtime, stack)


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("title", CALLS)
@pytest.mark.parametrize("front", FRONTS)
async def test_a_call_has_the_same_outcome_on_every_front(world, front, title, monkeypatch):
    monkeypatch.chdir(world.runtime.workspace.base)
    name, arguments, expected = CALLS[title]
    outcome = await FRONTS[front](world, name, arguments)
    assert type(outcome) is type(expected), outcome
    if isinstance(expected, Output):
        value = outcome.value
        if isinstance(expected.value, dict):
            value = {key: value[key] for key in expected.value}
        assert json.dumps(value) == json.dumps(expected.value)  # As JSON, since 0 == False and 3 == 3.0.
    else:
        assert outcome.code == expected.code, outcome
        assert expected.message in outcome.message
        if outcome.code not in WORDED_BY_FRONT | (WORDED_FOR_WORKERS if front == "remote" else set()):
            message = outcome.message.removesuffix(WORKERS_HINT if front == "remote" else "")
            assert Failure(outcome.code, message) == await python(world, name, arguments)


def test_the_table_has_every_error_code():
    covered = {expected.code for *_, expected in CALLS.values() if isinstance(expected, Failure)}
    assert covered == {"failed", *ERROR_BY_CODE}
