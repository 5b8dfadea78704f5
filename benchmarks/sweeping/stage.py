"""What the cases need around them: packs for each runner, and servers on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from remote import listening, worker
from wasm import EXECUTE
from wasmtime import wat2wasm

from sweeping.fronts import started
from sweeping.inputs import KEY

ECHO = (
    "def warm(text: str) -> dict: return {'text': text}\ndef fresh(text: str) -> dict: return {'text': text}"
)
FILES = {
    "skills/echoes/pack.yaml": (
        "{name: echoes, module: tools.py, skills: {fresh: {execution: {sandbox_level: strict}}}}"
    ),
    "skills/echoes/tools.py": ECHO,
    "skills/script/SKILL.md": "---\nname: script\ndescription: Echoes.\n---\nRun scripts/echo.py.",
    "skills/script/scripts/echo.py": (
        "import argparse, json, sys\nargparse.ArgumentParser().parse_args()\n"
        "print(json.dumps({'text': sys.stdin.read()}))"
    ),
    "skills/wasm/pack.yaml": "{name: wasm, wasm: skill.wasm}",
    "tools/pack.yaml": "{name: remote, module: tools.py}",
    "tools/tools.py": ECHO,
}
for pack in ("granted", "keyed"):
    FILES[f"skills/{pack}/SKILL.md"] = f"---\nname: {pack}\ndescription: Counts the bytes at a URL.\n---"
    FILES[f"skills/{pack}/scripts/fetch.sh"] = 'curl -sSf -H "Authorization: Bearer $SITE_KEY" "$1" | wc -c'


@contextmanager
def postgres():
    programs = Path(subprocess.getoutput("ls -d /usr/lib/postgresql/*/bin").split()[-1])
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        probe.close()

        def run(program, *words):
            command = [programs / program, "-D", "data", *words]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "owner", "-A", "trust", "-E", "UTF8", "-N")
        run("pg_ctl", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k '' -F", "start")
        try:
            reader = ["-h", "127.0.0.1", "-p", str(port), "-U", "owner", "reader"]
            subprocess.run([programs / "createuser", *reader], check=True)
            yield f"postgresql://reader@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def stage(top):
    """Gives the config file and the site's address. local.yaml, beside it, leaves out the remote worker."""
    for name, text in FILES.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text + "\n")
    (top / "skills/wasm/skill.wasm").write_bytes(wat2wasm(EXECUTE))
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        site = f"http://{(host := f'127.0.0.1:{listener.getsockname()[1]}')}"
        options = {"pass_fds": [listener.fileno()], "cwd": Path(__file__).parents[1]}
        stack.enter_context(started(sys.executable, "-m", "sweeping.site", listener.fileno(), **options))
        nats = f"nats://127.0.0.1:{stack.enter_context(listening(top, 'nats-server', '--addr', '127.0.0.1'))}"
        stack.enter_context(worker(top, nats))
        os.environ["SKILLYARD_POSTGRES_URL"] = stack.enter_context(postgres())
        os.environ |= {"SWEEP_SITE": site, "SITE_KEY": KEY}
        config = {
            "enable_builtin": True,
            "builtin_skills": ["default", "code_execute", "http_request", "workspace"],
            "anonymous_permissions": ["code_execute", "workspace"],
            "skill_paths": ["skills"],
            "workspace": "workspace",
            "state_dir": "state",
            "audit": True,
            "allow_hosts": [host],
            "allow_network": [f"granted:{host}"],
            "secrets": {
                "shop": {"host": host, "type": "bearer", "token": "only-a-benchmark"},
                "SITE_KEY": {"host": host, "packs": ["keyed"]},
            },
            "model_endpoint": {"url": f"{site}/v1", "model": "echo"},
            "web_search": {"provider": "searxng", "url": site},
        }
        (top / "local.yaml").write_text(json.dumps(config))
        (top / "config.yaml").write_text(json.dumps(config | {"nats": nats}))
        yield top / "config.yaml", site
