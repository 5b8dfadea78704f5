import asyncio
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import SkillExecutor, SkillRegistry
from skillyard.compose import references
from skillyard.compose.steps import MAX_STEPS, Step, run_batch


async def outputs_of(executor, *steps, **options):
    outcomes = await run_batch(executor, steps, **options)
    return [each.unwrap().output if each.is_ok() else each.unwrap_err() for each in outcomes]


def echo(value, id=None):
    return Step("echo", {"value": value}, id)


async def test_a_reference_names_a_step_by_id_by_skill_or_by_position(runtime):
    wanted = [{"$from": step, "path": "hits.0.title"} for step in ("first", "find", 0)]
    outputs = await outputs_of(
        runtime.executor, Step("find", {"query": "ai"}, "first"), echo({"all": wanted})
    )
    assert outputs[1] == {"all": ["AI", "AI", "AI"]}


@pytest.mark.parametrize("value", [0, False, "", None, [], {}, 0.0], ids=repr)
async def test_an_empty_value_arrives_unchanged(runtime, value):
    steps = echo(value), echo({"$from": 0}), echo("last_placeholder")
    outputs = await outputs_of(runtime.executor, *steps, placeholders=True)
    assert list(map(repr, outputs)) == [repr(value)] * 3


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ({"$from": "frist"}, "Did you mean 'first'?"),
        ({"$from": 1}, "no earlier step"),
        ({"$from": "last"}, "no earlier step"),
        ({"$from": -1}, "no earlier step"),
        ({"$from": False}, "no earlier step"),
        ({"$from": ["first"]}, "no earlier step"),
        ({"$from": "input"}, "no earlier step"),
        ({"$from": 0, "paht": "a"}, "no key 'paht'"),
        ({"$from": 0, "path": {"a": 1}}, "not a path"),
    ],
)
async def test_a_bad_reference_stops_the_batch_before_its_first_step(runtime, ran, reference, said):
    errors = await outputs_of(runtime.executor, echo(1, "first"), echo([reference]), echo(2, "last"))
    assert [error.code for error in errors] == ["invalid_params"] * 3
    assert said in errors[0].message
    assert "Step 1 (echo)" in errors[0].message
    assert ran == []


async def test_two_steps_cannot_share_an_id(runtime):
    errors = await outputs_of(runtime.executor, echo(1, "same"), echo(2, "same"))
    assert "'same' is taken" in errors[0].message


async def test_only_the_dependants_of_a_failed_step_are_skipped(runtime, ran):
    steps = Step("fail"), echo({"$from": 0}), echo({"$from": 1}), Step("add", {"a": 1})
    failed, skipped, also_skipped, independent = await outputs_of(runtime.executor, *steps)
    assert failed.message == "The line is busy."
    assert skipped.metadata == also_skipped.metadata == {"skipped": True}
    assert (independent, ran) == (2, ["fail", "add"])


async def test_a_path_that_an_output_lacks_fails_that_step_and_offers_the_nearest_key(runtime):
    steps = (
        Step("find", {"query": "a"}),
        echo({"$from": 0, "path": "hit"}),
        echo({"$from": 0, "path": "hits.4"}),
    )
    _, misspelt, too_far = await outputs_of(runtime.executor, *steps)
    assert "nothing at 'hit'. Did you mean 'hits'?" in misspelt.message
    assert "a list of 1" in too_far.message


async def test_an_output_that_looks_like_a_reference_stays_data(runtime):
    bait = [{"$from": 0}, "secret_placeholder"]
    steps = echo("secret"), echo({"$literal": bait}), echo({"$from": 1}), echo("text_placeholder")
    assert (await outputs_of(runtime.executor, *steps, placeholders=True))[1:] == [bait] * 3


async def test_a_placeholder_is_a_whole_value_and_only_where_asked_for(runtime):
    steps = echo(1), echo(["a_placeholder", "see a_placeholder", "a_placeholder\n"])
    filled = await outputs_of(runtime.executor, *steps, placeholders=True)
    assert filled[1] == [1, "see a_placeholder", "a_placeholder\n"]
    assert (await outputs_of(runtime.executor, *steps))[1][0] == "a_placeholder"
    [first] = await outputs_of(runtime.executor, echo("a_placeholder"), placeholders=True)
    assert "this is the first step" in first.message


async def test_a_skill_that_changes_its_argument_changes_no_other_result(runtime):
    async def spoil(value: Any):
        value.append("spoilt")

    runtime.registry.register(spoil)
    outputs = await outputs_of(runtime.executor, echo([1]), Step("spoil", {"value": {"$from": 0}}))
    assert outputs == [[1], None]


async def test_too_many_steps_too_much_nesting_and_too_much_data_are_refused(runtime, ran):
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert (await outputs_of(runtime.executor, *[echo(1)] * (MAX_STEPS + 1)))[0].code == "limit_exceeded"
    assert "nested more than" in (await outputs_of(runtime.executor, echo(deep)))[0].message
    assert ran == []
    copies = [{"$from": 0}] * (references.MAX_REFERRED_MB + 1)
    assert (await outputs_of(runtime.executor, echo("x" * 2**20), echo(copies)))[1].code == "limit_exceeded"


KEYS = st.sampled_from(["$from", "path", "$literal", "a.b", "0", ""]) | st.text(max_size=3)
SCALARS = st.none() | st.booleans() | st.integers(-3, 3) | KEYS | st.just("x_placeholder")
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3)
)


def run(*steps):
    async def give_back(value: Any):
        return value

    (registry := SkillRegistry()).register(give_back)
    steps = [Step("give_back", {"value": value}) for value in steps]
    return asyncio.run(outputs_of(SkillExecutor(registry), *steps, placeholders=True))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(JSON, st.data())
def test_a_reference_gives_exactly_the_part_that_its_path_names(value, data):
    part, path = value, []
    while isinstance(part, list | dict) and part and data.draw(st.booleans()):
        path.append(data.draw(st.sampled_from(list(part) if isinstance(part, dict) else range(len(part)))))
        part = part[path[-1]]
    spellings = [path]
    if all(str(key) and "." not in str(key) for key in path):
        spellings.append(".".join(map(str, path)))
    outputs = run({"$literal": value}, [{"$from": 0, "path": each} for each in spellings])
    assert repr(outputs[1]) == repr([part] * len(spellings))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(JSON | st.fixed_dictionaries({"$from": SCALARS, "path": JSON}), max_size=4))
def test_any_parameters_give_an_output_or_a_clear_error_for_each_step(values):
    outputs = run(*values)
    assert len(outputs) == len(values)
    errors = [each for each in outputs if isinstance(each, Exception)]
    assert all(error.code == "invalid_params" or error.metadata["skipped"] for error in errors)


@pytest.mark.parametrize("value", ["x" * 2**19, ["x" * 2**19]], ids=["text", "list"])
async def test_a_batch_stops_once_its_outputs_are_too_large(runtime, ran, monkeypatch, value):
    monkeypatch.setattr("skillyard.compose.steps.MAX_BATCH_OUTPUT_MB", 1.2)
    outputs = await outputs_of(runtime.executor, *[echo(value)] * 5)
    assert outputs[:3] == [value] * 3
    assert [error.code for error in outputs[3:]] == ["limit_exceeded"] * 2
    assert len(ran) == 3


@pytest.mark.parametrize(
    ("path", "found"), [("1", "b"), ("-1", "c"), ("0_1", None), (" 1", None), ("9", None)]
)
async def test_only_a_plain_number_picks_from_a_list(runtime, path, found):
    picked = (await outputs_of(runtime.executor, echo([*"abc"]), echo({"$from": 0, "path": path})))[1]
    assert picked == found if found else "list of 3" in picked.message


async def test_copies_of_many_small_lists_count_by_the_memory_that_they_take(runtime, monkeypatch):
    monkeypatch.setattr(references.Outputs, "_room", 2**20)
    outputs = await outputs_of(runtime.executor, echo([[]] * 1000), echo([{"$from": 0}] * 100))
    assert outputs[1].code == "limit_exceeded"


async def test_other_calls_get_a_turn_among_a_batchs_refusals(runtime, ran):
    other = asyncio.create_task(runtime.executor.execute("add", {"a": 1}))
    await outputs_of(runtime.executor, Step("missing"), echo(1))
    await other
    assert ran == ["add", "echo"]
