"""The search that the kernel keeps up to date must find what a fresh one finds."""

import os
import random
import shutil
from contextlib import suppress

import pytest

from skillyard.sandbox.linux import folder_watch
from skillyard.sandbox.secret_search import SecretSearch


@pytest.fixture
def top(tmp_path):
    for number in range(30):
        (tmp_path / "above/top/many" / str(number)).mkdir(parents=True)
    return tmp_path / "above/top"


@pytest.mark.parametrize("most_watches", [10_000, 35])
def test_no_secret_is_missed_whatever_happens_between_searches(top, tmp_path, monkeypatch, most_watches):
    monkeypatch.setattr(folder_watch, "_most_watches", lambda: most_watches)
    chance, search, found = random.Random(1), SecretSearch(None, []), 0
    (outside := tmp_path / "outside").mkdir()

    def place():
        return chance.choice([top, top, outside]).joinpath(*chance.choices("abc", k=chance.randint(1, 3)))

    def swap_what_is_above():
        (tmp_path / "spare/top").mkdir(parents=True, exist_ok=True)
        for old, new in (("above", "aside"), ("spare", "above"), ("aside", "spare")):
            os.rename(tmp_path / old, tmp_path / new)

    actions = [
        *[lambda: place().mkdir(parents=True), lambda: (place() / ".env").touch()] * 4,
        *[lambda: place().rename(place())] * 6,
        lambda: (place() / ".env").rename(place() / "plain"),
        lambda: (place() / "plain").rename(place() / "id_rsa"),
        lambda: shutil.rmtree(place()),
        swap_what_is_above,
    ]
    for _ in range(400):
        for action in chance.choices(actions, k=chance.randint(1, 6)):
            with suppress(OSError):
                action()
        expected = SecretSearch(None, []).below(str(top))
        assert sorted(search.below(str(top))) == sorted(expected)
        found += len(expected)
    assert found > 400


def test_only_the_folders_that_have_changed_are_visited_again(top, monkeypatch):
    search, visited, stat = SecretSearch(None, []), set(), os.stat
    assert search.below(str(top)) == search.below(str(top)) == []
    monkeypatch.setattr(os, "stat", lambda path: visited.add(os.path.normpath(path)) or stat(path))
    (secret := top / "many/7/.env").touch()
    found = search.below(str(top))
    monkeypatch.undo()
    assert (found, visited) == ([str(secret)], {str(top), str(secret.parent)})
