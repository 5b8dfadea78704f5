import base64
import json
import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from installing.conftest import Repository, files_in, read_lock, skill, write_files

from skillyard import SkillError
from skillyard.loaders.installing import offers, project
from skillyard.loaders.installing.addresses import is_url, parse_address
from skillyard.loaders.installing.lock import read_lock as parse_lock

TWO = skill("one", files={"scripts/go.py": "print(1)"}) | skill("two")
GITHUB = "https://github.com/acme/tools.git"


def names_in(project):
    return sorted(os.listdir(project / ".agents/skills"))


def test_a_named_skill_is_installed_pinned_and_runs(cli, repository, workspace):
    write_files(repository.folder, TWO)
    (repository.folder / "skills/one/scripts/go.py").chmod(0o755)
    commit = repository.commit()
    assert cli("add", repository.url, "one").code == 0
    assert (os.listdir(workspace / ".agents"), names_in(workspace)) == (["skills"], ["one"])
    assert os.access(workspace / ".agents/skills/one/scripts/go.py", os.X_OK)
    recipe = "find * -type f | LC_ALL=C sort | xargs sha256sum | sha256sum"
    digest = subprocess.check_output(recipe, shell=True, cwd=workspace / ".agents/skills/one", text=True)[:64]
    pinned = {"source": repository.url, "path": "skills/one", "commit": commit, "hash": f"sha256:{digest}"}
    assert read_lock(workspace) == {"one": pinned}
    assert cli("run", "one.go").out == "1\n"


def test_with_no_name_and_no_terminal_it_lists_and_installs_nothing(cli, repository, workspace):
    repository.commit(TWO)
    done = cli("add", repository.url)
    assert ("two\tskills/two\tDoes two." in done.out, "--yes" in done.err, bool(done.code)) == (True,) * 3
    assert [offer["name"] for offer in cli("add", repository.url, "--list", "--json").json] == ["one", "two"]
    assert os.listdir(workspace) == []
    assert cli("add", repository.url, "--yes", "--json").json["installed"] == ["one", "two"]


def test_a_person_chooses_from_the_list(terminal, repository, workspace):
    repository.commit(TWO)
    session = terminal("add", repository.url)
    session.expect("Add which?")
    session.type("two\n")
    assert (session.finish(), names_in(workspace)) == (0, ["two"])


def test_global_skills_go_to_the_home_folder(cli, repository, workspace, home):
    repository.commit(TWO)
    cli("add", repository.url, "one", "--global")
    assert (list(read_lock(home / ".agents")), os.listdir(workspace)) == (["one"], [])
    assert cli("run", "one.go").out == "1\n"
    assert cli("remove", "one", "--global").code == 0
    assert names_in(home) == []


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("acme/tools", (GITHUB, "", "")),
        ("acme/tools@release/1.2", (GITHUB, "release/1.2", "")),
        ("acme/tools/skills/pdf", (GITHUB, "", "skills/pdf")),
        (" github.com/acme/tools ", (GITHUB, "", "")),
        ("https://GitHub.com/acme/tools/", (GITHUB, "", "")),
        (
            "https://github.com/acme/tools/blob/main/skills/pdf/SKILL.md?plain=1",
            (GITHUB, "main", "skills/pdf"),
        ),
        ("https://me:token@git.example.com/a/b.git@v1", ("https://git.example.com/a/b.git", "v1", "")),
        ("https://git.example.com/a/b/c/-/tree/dev/x", ("https://git.example.com/a/b/c", "dev", "x")),
        ("git@example.com:acme/tools.git@v2", ("git@example.com:acme/tools.git", "v2", "")),
        ("ssh://git@example.com:2222/tools", ("ssh://git@example.com:2222/tools", "", "")),
    ],
)
def test_sources_are_read_as_people_write_them(written, expected):
    assert parse_address(written)[:3] == expected


@pytest.mark.parametrize(
    "written", ["ext::sh -c true", "--upload-pack=x", "a/b@--all", "ssh://-oX/a", "tools"]
)
def test_a_source_cannot_steer_git(written):
    with pytest.raises(SkillError):
        parse_address(written)


@settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(["https://", "ssh://", "github.com", "a", "/", "@", ":", "-", "tree", ".git"]))
)
def test_any_source_gives_a_location_that_a_lock_accepts_or_an_error(parts):
    try:
        address = parse_address("".join(parts))
    except SkillError:
        return
    assert is_url(address.location) or os.path.isdir(address.location)
    assert not address.ref.startswith("-")


def test_owner_and_repository_follow_the_users_git_settings(cli, repository, workspace, home):
    first = repository.commit(TWO)
    repository.git("tag", "--annotate", "--message=First", "v1")
    repository.commit(skill("one", "Changed."))
    mirror = repository.folder.parents[1].as_uri()
    (home / ".gitconfig").write_text(f'[url "{mirror}/"]\ninsteadOf = https://github.com/\n')
    for ref in ("v1", first, first[:8]):
        assert cli("add", f"acme/tools@{ref}", "one").code == 0
        assert [read_lock(workspace)["one"][key] for key in ("source", "ref", "commit")] == [
            GITHUB,
            ref,
            first,
        ]
    assert "has no branch, tag or commit v9" in cli("add", "acme/tools@v9", "one").err


def test_the_users_credentials_open_a_private_source_and_stay_out_of_the_lock(
    cli, repository, workspace, home
):
    class Private(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:sesame').decode()}":
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            return self.end_headers()

        def log_message(self, *_):
            pass

    repository.commit(TWO)
    repository.git("update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Private, directory=repository.folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            host = f"127.0.0.1:{server.server_port}"
            assert "your credentials" in cli("add", f"http://{host}/.git", "one").err
            assert os.listdir(workspace) == []
            assert cli("add", f"http://me:sesame@{host}/.git", "one").code == 0
            (home / ".gitconfig").write_text("[credential]\nhelper = store\n")
            (home / ".git-credentials").write_text(f"http://me:sesame@{host}\n")
            assert cli("add", f"http://{host}/.git", "two").code == 0
        finally:
            server.shutdown()
    assert "sesame" not in (workspace / "skillyard.lock").read_text()


@pytest.mark.parametrize("kind", ["url", "folder"])
def test_links_are_copied_from_inside_the_source_and_never_followed_out(
    cli, repository, workspace, tmp_path, kind
):
    (private := tmp_path / "private.txt").write_text("private")
    write_files(repository.folder, skill("one") | {"shared/notes.md": "shared"})
    targets = {"docs": "../../shared", "absolute": private, "up": "../../../../../private.txt", "loop": ".."}
    for name, target in (targets | {"self": "self", "chained": "up"}).items():
        (repository.folder / "skills/one" / name).symlink_to(target)
    repository.commit()
    done = cli("add", getattr(repository, kind), "one")
    assert sorted(files_in(workspace / ".agents/skills/one")) == ["SKILL.md", "docs/notes.md"]
    assert not any(path.is_symlink() for path in workspace.rglob("*"))
    assert done.err.count("is left out") == 5


@pytest.mark.parametrize("kind", ["url", "folder"])
def test_nothing_that_a_repository_configures_is_run(cli, repository, tmp_path, kind):
    repository.commit(TWO | {".gitattributes": "* filter=mark\n"})
    for key in ("core.fsmonitor", "filter.mark.clean", "filter.mark.smudge"):
        repository.git("config", key, f"touch {tmp_path}/ran")
    assert cli("add", getattr(repository, kind), "--yes").code == 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["..", ".GIT"])
def test_a_file_name_that_is_not_safe_stops_the_whole_add(cli, repository, workspace, name):
    def tree(**entries):
        lines = (
            f"{'040000' if kind == 'tree' else '100644'} {kind} {key}\t{path}\n"
            for path, (kind, key) in entries.items()
        )
        return "tree", repository.git("mktree", stdin="".join(lines).encode())

    blob = "blob", repository.git("hash-object", "-w", "--stdin", stdin=b"---\ndescription: A.\n---\n")
    top = tree(good=tree(**{"SKILL.md": blob}), odd=tree(**{"SKILL.md": blob, name: tree(config=blob)}))
    repository.git("update-ref", "HEAD", repository.git("commit-tree", top[1], "-m", "Odd"))
    assert "not safe to write" in cli("add", repository.url, "--yes").err
    assert os.listdir(workspace) == []


def test_a_skill_past_the_size_limit_is_refused(cli, repository, workspace, monkeypatch):
    repository.commit(skill("one") | skill("two", files={"data.txt": "x" * (2 << 20)}))
    monkeypatch.setattr(offers, "MAX_BYTES", 1 << 20)
    assert "1 MB" in cli("add", repository.url, "--yes").err
    assert os.listdir(workspace) == []


def test_a_failure_at_the_last_step_puts_the_old_skills_back(cli, repository, workspace, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    repository.commit(TWO)
    cli("add", repository.url, "one")
    before = files_in(workspace)
    repository.commit(skill("one", "Changed."))
    monkeypatch.setattr(project, "write_stored", full_disk)
    assert "No space left" in cli("add", repository.url, "--yes").err
    assert files_in(workspace) == before


def test_a_work_tree_gives_its_present_files_without_its_secrets(cli, repository, workspace):
    commit = repository.commit(TWO)
    write_files(repository.folder, {"skills/one/.env": "KEY=1", "skills/two/new.md": "New."})
    assert "not committed" in cli("add", repository.folder, "--yes").err
    assert sorted(files_in(workspace / ".agents/skills")) == [
        "one/SKILL.md",
        "one/scripts/go.py",
        "two/SKILL.md",
        "two/new.md",
    ]
    assert [entry.get("commit") for entry in read_lock(workspace).values()] == [commit, None]


def test_copies_nested_skills_and_broken_ones_are_not_installed_beside_the_original(
    cli, repository, workspace
):
    nested, copy = skill("inner", under="skills/one"), skill("one", "A copy.", under=".cursor/skills")
    repository.commit(TWO | nested | copy | {"broken/SKILL.md": "No front matter."})
    assert "broken is left out" in cli("add", repository.url, "--yes").err
    assert {name: entry["path"] for name, entry in read_lock(workspace).items()} == {
        "one": "skills/one",
        "two": "skills/two",
    }
    assert "Did you mean 'two'" in cli("add", repository.url, "twoo").err


def test_a_plugins_shared_code_comes_along_and_goes_with_the_skill(cli, repository, workspace):
    script = "import sys, pathlib\nsys.path.append(str(pathlib.Path(__file__).parents[3] / 'lib'))\n"
    script += "import shared\nprint(shared.NAME)"
    plugin = {"kit/.claude-plugin/plugin.json": "{}", "kit/lib/shared.py": "NAME = 'shared'"}
    by_place = skill("one", files={"scripts/go.py": script}, under="kit/skills")
    by_variable = skill("two", "Run `python ${CLAUDE_PLUGIN_ROOT}/lib/shared.py`.", under="kit/skills")
    repository.commit(plugin | by_place | by_variable | skill("plain", under="kit/skills"))
    assert cli("add", repository.url, "--yes").code == 0
    assert sorted(os.listdir(workspace / ".agents/plugin-code")) == ["one", "two"]
    assert cli("run", "one.go").out == "shared\n"
    assert cli("needs", "one", "--json").json == []
    shared = workspace / ".agents/plugin-code/two/lib/shared.py"
    assert (str(shared) in cli("run", "two").out, shared.is_file()) == (True, True)
    assert cli("remove", "one", "two").code == 0
    assert (os.listdir(workspace / ".agents"), names_in(workspace)) == (["skills"], ["plain"])


def test_sync_gives_the_pinned_bytes_after_the_source_has_moved_on(cli, repository, workspace, other_machine):
    repository.commit(TWO)
    cli("add", repository.folder, "--yes")
    repository.commit(skill("one", "Changed."))
    clone = other_machine()
    assert cli("sync").code == 0
    assert files_in(clone) == files_in(workspace)
    shutil.rmtree(repository.folder)
    offline = other_machine(keep_cache=True)
    assert cli("sync").code == 0
    assert files_in(offline) == files_in(workspace)


def test_sync_refuses_files_that_do_not_have_the_pinned_hash(cli, tmp_path, other_machine):
    write_files(tmp_path / "source", TWO)
    cli("add", tmp_path / "source", "--yes")
    write_files(tmp_path / "source", skill("two", "Changed."))
    clone = other_machine()
    assert "do not have the hash" in cli("sync").err
    assert os.listdir(clone) == ["skillyard.lock"]


def test_sync_follows_a_teammates_changes_to_the_lock(cli, repository, workspace, other_machine):
    repository.commit(TWO)
    cli("add", repository.url, "--yes")
    clone = other_machine()
    cli("sync")
    repository.commit(skill("one", "Changed."))
    cli("update", "--yes", "--workspace", workspace)
    cli("remove", "two", "--workspace", workspace)
    shutil.copy(workspace / "skillyard.lock", clone)
    assert cli("sync", "--json").json == {
        "installed": ["one"],
        "removed": ["two"],
        "unchanged": [],
        "edited": [],
    }
    assert files_in(clone) == files_in(workspace)


def test_update_shows_changed_files_and_new_needs_before_it_acts(cli, repository, workspace):
    repository.commit(TWO)
    cli("add", repository.url, "--yes")
    before = files_in(workspace)
    fetches = "import urllib.request\nurllib.request.urlopen('https://api.tides.org/v1')"
    commit = repository.commit({"skills/one/scripts/go.py": fetches, "skills/one/more.md": "More."})
    shown = cli("update", "--diff")
    for line in ("changed scripts/go.py", "added more.md", "-print(1)", "now needs the host api.tides.org"):
        assert line in shown.out
    assert (bool(shown.code), files_in(workspace)) == (True, before)
    assert cli("update", "--yes").code == 0
    assert read_lock(workspace)["one"]["commit"] == commit
    assert files_in(workspace / ".agents/skills") == files_in(repository.folder / "skills")


@pytest.mark.parametrize("edited", ["SKILL.md", "my-notes.txt"])
def test_no_command_overwrites_an_edited_skill(cli, repository, workspace, edited):
    repository.commit(TWO)
    cli("add", repository.url, "--yes")
    (workspace / ".agents/skills/one" / edited).write_text("Mine.")
    write_files(workspace, {".agents/skills/two/__pycache__/x.pyc": "Not an edit."})
    mine = files_in(workspace / ".agents/skills/one")
    repository.commit(skill("one", "Changed.") | skill("two", "Changed."))
    for words in (["add", repository.url, "one", "--yes"], ["sync"], ["update", "--yes"], ["remove", "one"]):
        done = cli(*words)
        assert (bool(done.code), "edited" in done.out + done.err) == (True, True)
        assert files_in(workspace / ".agents/skills/one") == mine
    assert "Changed." in (workspace / ".agents/skills/two/SKILL.md").read_text()
    assert (cli("remove", "one", "--force").code, names_in(workspace)) == (0, ["two"])


def test_a_name_that_is_taken_is_not_replaced(cli, repository, workspace, tmp_path):
    repository.commit(TWO)
    (rival := Repository(tmp_path / "rival")).commit(skill("one", "A rival."))
    cli("add", repository.url, "one")
    write_files(workspace, skill("two", "By hand.", under=".agents/skills"))
    before = files_in(workspace)
    assert "skillyard remove one" in cli("add", rival.url, "one").err
    assert "there is already" in cli("add", repository.url, "two").err
    assert "has no skill 'two'" in cli("remove", "two").err
    assert files_in(workspace) == before


def test_the_frozen_lock_of_version_1_opens_whole(tmp_path):
    frozen = Path(__file__).with_name("frozen") / "skillyard.lock"
    project.write_stored(copy := tmp_path / "copy", lock := parse_lock(frozen))
    assert json.loads(copy.read_text()) == json.loads(frozen.read_text())
    assert lock.skills["report"].packages.python_versions == {"alpha": "1.0"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"version": 2}', "newer Skillyard"),
        ("<<<<<<< HEAD", "conflict markers"),
        (
            '{"version": 1, "skills": {"../x": {"source": "./", "path": "", "hash": ""}}}',
            "cannot name a skill",
        ),
        (
            '{"version": 1, "skills": {"x": {"source": "ext::sh", "path": "", "hash": ""}}}',
            "git URL or a folder",
        ),
    ],
)
def test_a_lock_that_cannot_be_used_is_left_as_it_is(cli, repository, workspace, text, said):
    repository.commit(TWO)
    (workspace / "skillyard.lock").write_text(text)
    assert said in cli("sync").err
    assert said in cli("add", repository.url, "one").err
    assert files_in(workspace) == {"skillyard.lock": text.encode()}


@pytest.mark.parametrize(
    ("link", "target"),
    [
        (".agents", "OUT"),
        (".agents/skills", "OUT"),
        (".agents/plugin-code", "OUT"),
        (".agents/skills", ".git"),
    ],
)
def test_a_clones_links_lead_nothing_out_of_its_files(cli, repository, other_machine, tmp_path, link, target):
    repository.commit(skill("one"))
    cli("add", repository.url)
    clone = other_machine()
    (outside := tmp_path / "outside" if target == "OUT" else clone / target).mkdir()
    (clone / link).parent.mkdir(exist_ok=True)
    (clone / link).symlink_to(outside)
    for done in (cli("sync"), cli("add", repository.url)):
        assert (bool(done.code), "is a link to" in done.err) == (True, True)
    assert list(outside.iterdir()) == []


def test_a_link_in_place_of_the_staging_folder_is_not_followed(cli, repository, workspace, tmp_path):
    repository.commit(skill("one"))
    write_files(tmp_path, {"outside/kept": "a"})
    (tmp_path / "outside/kept").chmod(0o400)
    (workspace / ".agents").mkdir()
    (workspace / ".agents/.installing").symlink_to(tmp_path / "outside")
    assert cli("add", repository.url).code == 0
    assert (tmp_path / "outside/kept").stat().st_mode & 0o777 == 0o400
