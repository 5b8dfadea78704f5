import pytest


@pytest.fixture(autouse=True)
def in_the_workspace(workspace, monkeypatch):
    """`Application` looks for its file in the current folder."""
    monkeypatch.chdir(workspace)
