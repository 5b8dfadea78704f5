"""The sessions in docs/reference/deployment.md, on this test's server."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from parity.processes import Command


def test_the_sessions_do_what_the_page_says(server, workspace, request):
    page = (
        (request.config.rootpath / "docs/reference/deployment.md")
        .read_text()
        .replace("nats://127.0.0.1:4222", server.url)
    )
    for title, body in re.findall(r'^```\w+ title="(.*?)"\n(.*?)^```', page, re.DOTALL | re.MULTILINE):
        (workspace / title).parent.mkdir(parents=True, exist_ok=True)
        (workspace / title).write_text(body)
    sessions = "".join(re.findall(r"^```shell-session\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    _, starts_server, starts_worker, *steps = (step.partition("\n") for step in sessions.split("$ "))
    assert starts_server[0].startswith("nats-server")
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with closing(Command(shlex.split(starts_worker[0])[1:], workspace)) as worker:
        assert f"Serving on {worker.url}\n" == starts_worker[2]
        for command, _, expected in steps:
            assert (
                subprocess.check_output(command, shell=True, cwd=workspace, env=variables, text=True)
                == expected
            )
