"""The shell's own mechanisms, for each user and kernel. tests/shell has its other rules."""


def test_a_session_commits_outlives_a_timeout_and_keeps_to_the_walls(own_host, mode):
    host = own_host(mode, [])
    (host.root / "skills").mkdir()
    host.open(enable_builtin=True, builtin_skills=["workspace"], anonymous_permissions=["workspace"])
    host.reset_files()

    def run(command, **params):
        return host.execute("workspace.shell", command=command, **params)

    commit = "git -c user.name=A -c user.email=a@example.invalid commit -qm One"
    run(f"git init -q new && cd new && touch a && git add a && {commit}; sleep 600 & JOB=$!")
    assert run("sleep 600; touch unreached", timeout=0.5)["error"]["code"] == "timeout"
    after = run("kill -0 $JOB && git log --format=%s; ls; cat ../.env; echo x >> .git/config; touch ~/x")
    assert after["output"] == {
        "exit_code": 0,
        "stdout": "One\na\n",
        "stderr": "cat: ../.env: Permission denied\nbash: line 1: .git/config: Permission denied\n",
    }
