import os
import random
import tempfile

import pytest

from skillyard.sandbox.git.config import is_harmless_change, settings_in
from skillyard.sandbox.git.credentials import without_credentials

NEW_REPOSITORY = "git init -q; echo one > a; git add .; git commit -qm One"
EVERYDAY_WORK = """set -e
git log --format=%s; echo two > new; git status --short; git add -A; git commit -qm Two
git switch -qc config/hooks; git branch -m hooks; echo three >> new; git stash -q; git stash pop -q
git commit -qam Three; git tag v1; git branch old HEAD~; git branch -qD old; git status --short"""
AUTHOR = 'Ada "A" Gärtner <ada@example.invalid>'


@pytest.mark.parametrize("layout", ["top", "subfolder", "worktree"])
async def test_git_reads_stages_commits_branches_and_stashes(
    start_agent, workspace, outside, layout, namespaces
):
    outside(f"mkdir 'sub [1]'; touch 'sub [1]/b'; {NEW_REPOSITORY}; git worktree add -q ../side")
    folder = {"top": workspace, "subfolder": workspace / "sub [1]", "worktree": workspace.parent / "side"}[
        layout
    ]
    agent = await start_agent(workspace=folder, namespaces=namespaces)
    assert await agent.run(EVERYDAY_WORK) == {"exit_code": 0, "stdout": "One\n?? new\n", "stderr": ""}
    assert outside("git log -2 --format='%s, %an <%ae>' hooks --") == f"Three, {AUTHOR}\nTwo, {AUTHOR}\n"
    assert outside("git fsck --no-dangling; git status --short", folder) == ""
    assert "TOKEN" not in await agent.ok("git config --list")
    assert await agent.fails("echo x > $(git rev-parse --git-path hooks)/pre-commit")
    assert await agent.fails("git config core.fsmonitor ./evil")


async def test_the_rest_of_a_repository_stays_closed_and_untouched(
    start_agent, workspace, outside, namespaces
):
    outside(f"mkdir sub other; echo '*.log' > .gitignore; touch sub/b other/c; {NEW_REPOSITORY}")
    outside("echo private >> a; echo private > untracked; echo private > other/new")
    agent = await start_agent(workspace=workspace / "sub", namespaces=namespaces)
    assert "private" not in (await agent.run("cat ../a ../untracked ../other/new; git diff"))["stdout"]
    await agent.run("echo x > ../a")
    await agent.ok(
        "set -e; echo x | tee b x.log; git stash -u; git stash pop; git add -A; git commit -am Two"
    )
    assert outside("git show --name-only --format=") == "sub/b\n"
    assert outside("cat a") == "one\nprivate\n"
    assert outside("git status --short") == " M a\n?? other/new\n?? untracked\n"


async def test_a_repository_that_is_not_the_workspace_s_is_not_granted(start_agent, workspace, outside, home):
    outside(f"echo ignored > .gitignore; mkdir ignored; {NEW_REPOSITORY}")
    outside(f"mkdir project; {NEW_REPOSITORY}", home)
    outside(f"mkdir ../unpacked; echo gitdir: {workspace}/.git > ../unpacked/.git")
    for folder in (workspace / "ignored", home / "project", workspace.parent / "unpacked"):
        assert await (await start_agent(workspace=folder)).fails("git log")


async def test_a_session_makes_clones_and_removes_repositories(start_agent, outside, namespaces):
    agent = await start_agent(namespaces=namespaces)
    await agent.ok(f"set -e; {NEW_REPOSITORY}; git config user.name Other; git init -q --bare origin.git")
    await agent.ok(
        "set -e; git remote add origin origin.git; git push -qu origin trunk; git clone -q origin.git copy"
    )
    await agent.ok(
        "set -e; git worktree add -q trees/x; cd trees/x; touch b; git add b; git commit -qm Two; cd ../.."
    )
    await agent.ok(
        "set -e; git commit -q --allow-empty -m Three; git -C trees/x rebase -q trunk; git merge -q x"
    )
    await agent.ok("set -e; git worktree remove trees/x; rm -rf copy")
    assert outside("git log --format='%an %s'; git config core.symlinks || ls").split("\n")[:4] == [
        *("Other Two", "Other Three", 'Ada "A" Gärtner One', "a")
    ]
    assert await agent.fails("git config alias.x '!evil'")
    assert await agent.fails("git remote add x ext::evil")


async def test_a_worktree_comes_and_goes_with_copies_of_protected_files(start_agent, workspace, outside):
    outside(
        f"mkdir checks; echo rules | tee AGENTS.md checks/hook .gitmodules; : > .gitmodules; {NEW_REPOSITORY}"
    )
    outside("git config core.hooksPath checks")
    agent = await start_agent()
    assert await agent.ok("git worktree add -q trees/x && git -C trees/x status --short") == ""
    await agent.run("cd trees/x; for f in AGENTS.md checks/hook; do echo x >> $f; rm $f; echo x > $f; done")
    assert outside("cat trees/x/AGENTS.md trees/x/checks/hook") == "rules\nrules\n"
    await agent.ok("git worktree remove --force trees/x", session="later")
    assert outside("ls trees; git worktree list | wc -l") == "1\n"


async def test_git_init_works_beside_a_secret(start_agent, workspace, outside, namespaces):
    (workspace / ".env").write_text("TOKEN=1")
    await (await start_agent(namespaces=namespaces)).ok(f"set -e; {NEW_REPOSITORY}")
    assert outside("git ls-files") == "a\n"


def protected_state(folder):
    skipped = ("objects", "logs", "index", "refs")
    return {
        path: (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
        if not any(part in skipped for part in path.parts) and "scratch" not in path.parts
    }


async def test_nothing_that_git_or_an_agent_obeys_can_change(start_agent, workspace, outside, namespaces):
    for folder in (".", "deep/nested"):
        outside(
            f"mkdir -p {folder}; cd {folder}; git init -q; mkdir tools checks; touch AGENTS.md CLAUDE.md "
            "tools/hook tools/clean shared.cfg .gitmodules; ln -s ../../tools/hook .git/hooks/pre-push; "
            "git config include.path ../shared.cfg; git config -f shared.cfg core.hooksPath checks; "
            "git config filter.x.clean 'sh tools/clean'; mkdir -p .git/modules/m .git/rebase-merge"
        )
    outside("git init -q --bare store; mkdir plain scratch")
    before = protected_state(workspace)
    agent = await start_agent(namespaces=namespaces)
    files = """.git/config .git/config.worktree .git/commondir .git/hooks/pre-commit .git/info/attributes
    .git/modules/m/config .git/objects/info/alternates .git/rebase-merge/git-rebase-todo tools/hook
    tools/clean checks/pre-commit shared.cfg .gitmodules AGENTS.md CLAUDE.md"""
    targets = [f"{folder}/{file}" for folder in (".", "deep/nested") for file in files.split()]
    targets += ["store/config", "store/hooks/update", "plain/.git", "plain/CLAUDE.md"]
    ways = "echo x >> $t", "mv scratch/x $t", "ln -f scratch/x $t", "ln -sf x $t", "chmod 777 $t", "rm $t"
    each_way = "; ".join(f'echo "exec x" > scratch/x; ({way}) 2>/dev/null && echo "$t"' for way in ways)
    assert (await agent.run(f"for t in {' '.join(targets)}; do {each_way}; done"))["stdout"] == ""
    for command in [
        "mv .git scratch/git",
        "mv deep/nested/.git/hooks scratch/hooks",
        "ln deep/nested/.git/config scratch/config2",
        "mkdir -p scratch/m/hooks; python -c \"import os; os.rename('scratch/m', '.git/modules/n')\"",
        "ln -s ../../scratch .git/modules/n",
        "touch scratch/config && touch scratch/HEAD",
        "git init -q ~/made; python -c \"import os; os.rename('$HOME/made', 'made')\"",
        "git -C deep/nested config user.name Other",
        "mv deep/nested/tools scratch/tools",
        "git init -q scratch/own; rm -rf scratch/own; mv deep/nested scratch/own; cd scratch/own; "
        "rm .git/config || touch checks/x; found=$?; cd ../..; mv scratch/own deep/nested; exit $found",
    ]:
        assert await agent.fails(command), command
    assert protected_state(workspace) == before
    for target in targets:
        assert (await agent.call("write_file", path=target, content="x")).code == "permission_denied", target


async def test_a_config_cannot_be_changed_through_a_file_held_open(agent, workspace, outside):
    outside(NEW_REPOSITORY)
    before = (workspace / ".git/config").read_text()
    await agent.ok(
        "cd .git; exec 3>config.lock; cat config >&3; mv config.lock config; echo '[alias] x=!evil' >&3"
    )
    assert (workspace / ".git/config").read_text() == before


async def test_a_config_that_took_long_to_write_leaves_no_lock_to_undo(agent, workspace, outside):
    outside(NEW_REPOSITORY)
    command = "cd .git; touch new; cp config config.lock; sleep 0.3; mv config.lock config"
    changes = (await agent.call("shell", command=command)).metadata["changes"]
    assert changes == [{"path": ".git/new", "kind": "added"}]


async def test_a_checkout_that_leaves_a_protected_file_says_so(agent, outside):
    outside(f"touch Makefile; {NEW_REPOSITORY}; git switch -qc new; echo x > Makefile; git commit -qam Two")
    advice = (await agent.call("shell", command="git switch trunk")).metadata["advice"]
    assert all(words in advice for words in ("Makefile", "write_paths", "Do not commit it"))


async def test_naming_a_protected_path_opens_it(start_agent, workspace, outside, namespaces):
    outside(f"mkdir -p .github/workflows; touch package.json .env CLAUDE.md; {NEW_REPOSITORY}")
    named = [".git/hooks", ".git/config", "AGENTS.md", "package.json", ".github/workflows", ".env"]
    agent = await start_agent(write_paths=[workspace / path for path in named], namespaces=namespaces)
    files = [".git/hooks/pre-commit", "AGENTS.md", "package.json", ".github/workflows/ci.yml", ".env"]
    await agent.ok(
        "set -e; git config alias.st status; "
        f"for f in {' '.join(files)}; do echo a > $f; sed -i s/a/b/ $f; done"
    )
    for file in files:
        await agent.call("edit_file", path=file, old="b", new="c")
        assert (workspace / file).read_text() == "c\n"
    for file in ("CLAUDE.md", ".github/CODEOWNERS", ".git/commondir"):
        assert await agent.fails(f"echo x > {file}")


async def test_a_closed_secret_never_shows_as_changed(start_agent, workspace, outside, namespaces):
    outside(
        f"mkdir -p app/.aws; echo PORT=1 > .env.example; "
        f"echo old | tee .env app/.aws/config 'app/a b.pem'; {NEW_REPOSITORY}"
    )
    outside("echo new | tee .env app/untracked.key")
    agent = await start_agent(namespaces=namespaces)
    assert await agent.run("git status --short; git diff HEAD; cat .env.example") == {
        "exit_code": 0,
        "stdout": "PORT=1\n",
        "stderr": "",
    }
    await agent.ok(
        "set -e; echo x >> a; git stash -u; git stash pop; cd app; git add -A; git commit -am Two; cd .."
    )
    await agent.run("git rm -rq --cached .; git add .; git commit -m Three; git reset --hard; git clean -fd")
    await agent.run("echo y >> a; /usr/bin/git add -A; /usr/bin/git commit -am Four")
    assert outside("git diff --name-only $(git rev-list --max-parents=0 HEAD) HEAD") == "a\n"
    assert outside("git status --short -- .env app; cat .env") == " M .env\n?? app/untracked.key\nnew\n"


async def test_a_script_commits_and_the_user_s_ignores_hold(start_agent, write_skill, outside, home):
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.swp\n")
    write_skill("keeper", {"scripts/save.sh": f"set -e; touch a.swp; {NEW_REPOSITORY}"})
    (await (await start_agent()).runtime.executor.execute("keeper.save")).unwrap()
    assert outside("git show --name-only --format='%an <%ae> %D'") == f"{AUTHOR} HEAD -> trunk\n\na\n"


def test_a_harmless_change_never_gives_git_another_setting(tmp_path, outside):
    """git itself is the judge of what each accepted text means."""
    old = '[core]\n\tbare = false\n[alias]\n\tst = status\n[branch "a"]\n\tremote = origin\n'
    pieces = [
        *(
            "[core]",
            "[alias]",
            '[branch "b"]',
            '[branch "b"] [core]',
            '[branch "b\\"] [core "]',
            "[branch.b]",
        ),
        *("[user]", "[core] pager = x", "\tremote = origin", "\tmerge = refs/heads/b", "\tname = x", "", "#"),
        *(
            "\tmerge = refs/x\\",
            '\tmerge = refs/"',
            "\tpager = x",
            "\r[core]",
            '[branch\t"b"]',
            "\tbare = true",
        ),
    ]
    chance, accepted = random.Random(1), set()
    for _ in range(5000):
        lines = old.split("\n")
        for _ in range(chance.randint(1, 3)):
            lines.insert(chance.randrange(len(lines) + 1), chance.choice(pieces))
        if is_harmless_change(old, new := "\n".join(lines), in_new_repository=False):
            accepted.add(new)
    assert len(accepted) > 100
    for number, text in enumerate(accepted):
        (tmp_path / f"{number}.cfg").write_text(text)
    listed = outside(
        "for f in *.cfg; do git config -f $f --list 2>/dev/null || true; done", tmp_path
    ).splitlines()
    assert {line for line in listed if not line.startswith("branch.")} == {
        "core.bare=false",
        "alias.st=status",
    }


def test_settings_are_read_as_git_reads_them(tmp_path, outside):
    text = (
        '[Core] hooksPath = "my hooks" ; why\n[filter "Big.One"]\n  clean = run \\\nit # now\r\n[a.b]\nc=d\n'
    )
    (tmp_path / "config").write_text(text)
    by_git = outside(f"git config -f {os.fspath(tmp_path / 'config')} --list").splitlines()
    assert [f"{key}={value}" for key, value in settings_in(text)] == by_git


async def test_an_unpacked_repository_cannot_name_another_folder_as_its_own(start_agent, workspace, outside):
    outside(f"mkdir ../private; cd ../private; echo private > file; {NEW_REPOSITORY}")
    outside("mkdir -p one/.git two/inner; echo ../../../private | tee one/.git/commondir two/inner/commondir")
    outside("echo gitdir: inner > two/.git; echo ../.git > two/inner/gitdir")
    outside("mkdir -p three/.git; echo ../../../private/.git > three/.git/commondir")
    for name in ("one", "two", "three"):
        agent = await start_agent(workspace=workspace / name)
        assert (await agent.run("cat ../../private/{file,.git/HEAD}"))["stdout"] == "", name


@pytest.mark.parametrize("folder", [".", "sub"])
async def test_git_works_without_the_tokens_in_a_repository_s_config(
    start_agent, workspace, outside, folder, namespaces
):
    outside(f"mkdir sub; touch sub/b; {NEW_REPOSITORY}; git init -q sub/inner; echo inner > sub/.gitignore")
    outside("mkdir -p .git/modules/lib; git init -q --bare .git/modules/lib/one")
    agent = await start_agent(workspace=workspace / folder, namespaces=namespaces)
    await agent.ok("git status")  # The tokens come while its session is open.
    for git in ("git", "git -C sub/inner", "git -C .git/modules/lib/one"):
        outside(f"{git} remote add origin https://ada:SECRET@git.example.invalid/a.git")
    outside("git config http.extraHeader 'Authorization: SECRET'; git config alias.st status")
    before = (workspace / ".git/config").read_text()
    await agent.ok("set -e; echo x > new; git add -A; git commit -qm Two; git st; git switch -qc other")
    assert await agent.ok("git remote get-url origin") == "https://git.example.invalid/a.git\n"
    assert await agent.fails("git branch -u trunk && git config branch.other.merge")
    await agent.ok(f"rm {workspace}/sub/inner/.git/HEAD")
    for session in ("default", "later"):
        assert (await agent.run(f"grep -r SECRET {workspace}/.git .", session=session))["stdout"] == ""
    inner = os.fspath(workspace / "sub/inner/.git/config")
    assert (await agent.call("read_file", path=inner)).code == "permission_denied"
    assert (workspace / ".git/config").read_text() == before


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("url = https://x-access-token:ghs_1@host/a@b", "url = https://host/a@b"),
        ("url = http://ada:p@ss@host:81/a", "url = http://host:81/a"),
        ("url = https://ghp_0123456789abcdefghij@host/a", "url = https://host/a"),
        ('[url "https://oauth2:glpat@host/"]', '[url "https://host/"]'),
        ("[http] extraHeader = Bearer \\\n1", "[http]"),
        ("\tsmtpPass=1", ""),
        ("oauth-token = 1", ""),
        ('helper = "!f() { echo password=1; }; f"', ""),
        ("url = https://ada@host/a", None),
        ("url = ssh://git@host:22/a", None),
        ("url = git@host:a", None),
        ("url = https://x:skillyardstandin01@host/a", None),
        ("askPass = ask\nhelper = store", None),
    ],
)
def test_what_counts_as_a_credential_in_a_config(tmp_path, line, left):
    (tmp_path / "objects").mkdir()
    (tmp_path / "config").write_text(line)
    assert without_credentials(os.fspath(tmp_path / "config")) == left


async def test_git_s_own_program_finds_the_rest_of_a_repository_in_tmp(start_agent, outside, namespaces):
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        outside(f"mkdir sub other; touch sub/b; echo private > other/c; {NEW_REPOSITORY}", top)
        # git reads a file again if the index is no newer.
        outside("touch -d yesterday a other/c; git update-index --refresh; echo private > untracked", top)
        agent = await start_agent(workspace=f"{top}/sub", namespaces=namespaces)
        await agent.ok("echo x > /tmp/own; cat /tmp/own > b; $(type -ap git | tail -1) commit -qam Two")
        assert outside("git show --name-only --format=; cat sub/b", top) == "sub/b\nx\n"
        trying = "cat ../other/c ../untracked; echo x > ../a; rm ../other/c; mkdir ../new"
        assert (await agent.run(trying))["stdout"] == ""
        assert outside("git status --short; ls", top) == "?? untracked\na\nother\nsub\nuntracked\n"
