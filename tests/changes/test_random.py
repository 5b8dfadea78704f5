"""Seeded random file operations and kills. Afterwards the tree must be as it was."""

import os
import random
import signal
from contextlib import suppress
from functools import partial
from itertools import pairwise

import psutil
import pytest
from changes.trees import fill_at_random, install_packs, killed_at, swap_inodes, tree
from conformance.harness import Host, eventually
from conformance.modes import MODES

from skillyard import Runtime, SkillsConfig

SEEDS = range(int(os.environ.get("SKILLYARD_TEST_SEEDS", "12")))


async def churned(runtime, seed, steps=40):
    outcome = await runtime.executor.execute("do.churn", {"args": [str(seed), str(steps)]})
    return outcome.unwrap().metadata.get("change_id")


async def test_undo_walks_back_through_calls_and_its_own_undo_walks_forward(runtime, workspace):
    for seed in SEEDS:
        fill_at_random(workspace, seed)
        trees = [tree(workspace)]
        for call in range(3):
            if await churned(runtime, 1000 + 3 * seed + call):
                trees.append(tree(workspace))
        undos = []
        for later, earlier in pairwise(reversed(trees)):
            undos.append(undone := runtime.changes.undo())
            assert (undone.left, tree(workspace)) == ({}, earlier), seed
            swap_inodes(workspace, [name for name in earlier if earlier[name] != later.get(name)], seed)
        for undone, later in zip(reversed(undos), trees[1:], strict=True):
            assert (runtime.changes.undo(undone.change_id).left, tree(workspace)) == ({}, later), seed


async def test_the_next_start_finishes_an_undo_that_was_killed_at_any_point(runtime, workspace):
    deaths = 0
    for seed in SEEDS:
        chance = random.Random(seed)
        fill_at_random(workspace, seed)
        before, change = tree(workspace), await churned(runtime, 2000 + seed)
        deaths += killed_at(chance.randrange(900), partial(runtime.changes.undo, change))
        killed_at(chance.randrange(600), runtime.changes.recover)
        if runtime.changes.get(change).status == "applied":  # It died before it had begun.
            runtime.changes.undo(change)
        assert tree(workspace) == before, seed
    assert deaths > len(SEEDS) / 3


async def test_the_next_start_finishes_a_rollback_that_was_killed_at_any_point(runtime, workspace):
    deaths = 0
    for seed in SEEDS:
        chance = random.Random(seed)
        fill_at_random(workspace, seed)
        before, change = tree(workspace), await churned(runtime, 3000 + seed)
        deaths += killed_at(
            chance.randrange(20, 500), partial(runtime.changes.conclude, change, roll_back=True)
        )
        killed_at(chance.randrange(500), runtime.changes.recover)
        runtime.changes.recover()
        assert (tree(workspace), runtime.changes.get(change).status) == (before, "rolled_back"), seed
    assert deaths > len(SEEDS) / 3


def opened(mode):
    host = Host(mode, runners=[])
    install_packs(host.root / "skills")
    assert host.open() == {}
    return host


def refill(host, seed):
    fill_at_random(host.workspace, seed)
    for folder, _, _ in os.walk(host.workspace):  # One that cannot be listed is closed like a secret.
        os.chmod(folder, os.stat(folder).st_mode | 0o500)
    host.hand_over(host.workspace)
    return tree(host.workspace)


@pytest.mark.parametrize("mode", MODES, ids=lambda mode: mode.name)
def test_a_script_that_dies_or_loses_its_supervisor_is_rolled_back(mode):
    with opened(mode) as host:
        for seed in SEEDS[: len(SEEDS) // 2]:
            before = refill(host, seed)
            answer = host.execute("do.churn", args=[str(4000 + seed), "60", "die"])
            assert "SIGKILL" in answer["error"]["message"]
            assert (answer["metadata"]["rolled_back"], tree(host.workspace)) == (True, before), seed
        order = host.send("execute", name="do.churn", params={"args": ["1", "60", "go on"]}, user=None)
        assert host.has_started(order)
        workers = host.workers()
        host.end([process for process in host.helpers() if process not in workers])
        assert (host.receive(order)["metadata"]["rolled_back"], tree(host.workspace)) == (True, before)


@pytest.mark.parametrize("victims", ["the host", "everything"])
@pytest.mark.parametrize("mode", [MODES[0], MODES[-2]], ids=lambda mode: mode.name)
async def test_a_script_is_rolled_back_when_the_host_is_killed(mode, victims):
    with opened(mode) as host:
        before = refill(host, 5)
        order = host.send("execute", name="do.churn", params={"args": ["2", "60", "go on"]}, user=None)
        assert host.has_started(order)
        doomed = [psutil.Process(host.pid), *(host.helpers() if victims == "everything" else ())]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in doomed:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
        # Twice, since one look can miss a process whose parent is reaped meanwhile.
        assert eventually(lambda: not (host.processes() or host.processes()))
        if victims == "everything":
            assert tree(host.workspace) != before
            async with Runtime(SkillsConfig(workspace=host.workspace, state_dir=host.root / "state")):
                pass
        assert tree(host.workspace) == before
