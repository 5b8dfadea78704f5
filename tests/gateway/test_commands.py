"""The flags, in a real process."""

import subprocess
import sys

from catalog.sites import reply
from gateway.commands import KEY


def test_a_shell_with_a_skill_gets_its_key_by_flag_and_is_told_the_flag_for_another_host(
    granted, site, workspace, skills_folder
):
    flags = [
        "--skills",
        skills_folder,
        "--secret",
        f"tool:API_KEY@{site.host}",
        "--allow-network",
        "toll:a.test",
    ]
    command = f'curl -s -H "X-Key: $API_KEY" {site.serve({"/": reply("hi")})}; curl -s other.test'
    words = [sys.executable, "-m", "skillyard", "shell", "--skill", "tool", *flags, "--", command]
    done = subprocess.run(words, cwd=workspace, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (done.stdout, site.requests[0].headers["X-Key"]) == ("hi", KEY)
    assert "--allow-network tool:other.test" in done.stderr
    assert "A grant names toll, which is no pack here. Did you mean 'tool'?" in done.stderr
