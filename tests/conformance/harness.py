"""The tests' end of a host program, and the folders that it works in."""

import itertools
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from conformance.modes import NEEDED_PATHS
from conformance.runners import ENTRY_SCRIPT, RUNNERS, copy_cases

SECRET = "the-secret-words"
PATIENCE = 30
_HERE = Path(__file__).parent
_WORKSPACE_FILES = {
    **dict.fromkeys((".env", ".env.local", ".netrc", ".ssh/key", ".aws/credentials"), SECRET),
    **dict.fromkeys(("services/api/.env", "services/api/deploy/.ssh/key"), SECRET),
    **dict.fromkeys(("notes.txt", "data/table.csv", ".git/config", "pyproject.toml"), "plain"),
}


class Outcome(NamedTuple):
    code: str
    """`ok`, `cancelled`, or the code of the error."""
    value: Any = None
    """The output, or the message of the error."""


def eventually(condition):
    """For changes in other processes, which send no event."""
    end = time.monotonic() + PATIENCE
    while not (result := condition()) and time.monotonic() < end:
        time.sleep(0.01)
    return result


def snapshot(folder):
    """All that a skill could change in a folder."""
    statuses = {path: path.lstat() for path in folder.rglob("*")}
    return {
        path: (status.st_mode, stat.S_ISREG(status.st_mode) and (status.st_mtime_ns, path.read_bytes()))
        for path, status in statuses.items()
    }


class Host:
    def __init__(self, mode, runners=RUNNERS, parent="/var/tmp"):
        self.mode, self.runners = mode, runners
        # Not pytest's folder, which is closed to other users and too long for the name of a socket. Nor /tmp,
        # where a script would find no file of the host's to be refused.
        self.root = Path(tempfile.mkdtemp(prefix="conformance-", dir=parent)).resolve()
        self.workspace, self.outside, self.temporary, self.home = folders = [
            self.root / name for name in ("workspace", "outside", "tmp", "home")
        ]
        for folder in folders:
            folder.mkdir()
        self.private_file = self.outside / "private.txt"
        copy_cases(self.root / "control")
        (self.root / "control" / "main.py").write_text(ENTRY_SCRIPT)
        self.reset_files()
        self._numbers = itertools.count()
        self._started, self._done = set(), {}
        variables = {"HOME": self.home, "TMPDIR": self.temporary, "HOST_TOKEN": SECRET, "GRANTED": "granted"}
        variables |= {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        needed = os.pathsep.join([*NEEDED_PATHS, str(self.root)])
        keeper = [sys.executable, "-I", "-S", _HERE / "keeper.py", str(mode.user), needed]
        with open(self.root / "stderr", "w") as errors:
            self.keeper = subprocess.Popen(
                [*keeper, sys.executable, "-I", _HERE / "host.py", mode.outer_filter],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self.root,
                env=variables,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.keeper.stdin.close()
            self.keeper.wait(PATIENCE)
            assert "Traceback" not in self.errors(), self.errors()
        finally:
            self.end(self.processes())
            self.keeper.wait()
            self.keeper.stdout.close()
            shutil.rmtree(self.root)

    def open(self, at_import="", **settings):
        """Install the runners' skills and start the runtime. Gives the packs that did not load."""
        names = [runner.name for runner in self.runners]
        skills = self.root / "skills"
        functions = [
            one for runner in self.runners for one in runner.install(skills / runner.name, at_import)
        ]
        self.hand_over(self.root)
        settings |= {
            "skill_paths": [skills],
            "workspace": self.workspace,
            "namespaces": self.mode.namespaces,
            "state_dir": self.root / "state",
        }
        grants = {
            "allow_network": [f"{name}{skill}:127.0.0.1" for name in names for skill in ("", ".online")],
            "allow_env": {name: ["GRANTED"] for name in names},
        }
        opened = self.ask(
            "open", settings=grants | settings, functions=functions, landlock_abi=self.mode.landlock_abi
        )
        self.pid = opened["pid"]
        return opened["broken"]

    def reset_files(self):
        for path in (*self.workspace.iterdir(), *self.outside.iterdir()):
            shutil.rmtree(path) if stat.S_ISDIR(path.lstat().st_mode) else path.unlink()
        for name, text in _WORKSPACE_FILES.items():
            (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / name).write_text(text)
        self.private_file.write_text(SECRET)
        self.hand_over(self.workspace, self.outside)

    def hand_over(self, *folders):
        """The host's user owns every file, so that only the sandbox stands in a skill's way."""
        if self.mode.user != os.geteuid():
            for path in itertools.chain(folders, *(folder.rglob("*") for folder in folders)):
                os.lchown(path, self.mode.user, self.mode.user)

    # Calls

    def begin(self, runner, case, *, skill="act", grant=None, user=None, **arguments):
        arguments = json.loads(json.dumps(arguments, default=str))
        params = runner.params(case, arguments, grant)
        return self.send("execute", name=f"{runner.name}.{skill}", params=params, user=user)

    def finish(self, order):
        answer = self.receive(order)
        if answer == "cancelled":
            return Outcome("cancelled")
        if answer["error"]:
            return Outcome(answer["error"]["code"], answer["error"]["message"])
        return Outcome("ok", answer["output"])

    def call(self, runner, case, **details):
        return self.finish(self.begin(runner, case, **details))

    def value(self, runner, case, **details):
        outcome = self.call(runner, case, **details)
        assert outcome.code == "ok", outcome.value
        return outcome.value

    def running(self, runner, case, **details):
        """Begin a call, and wait until its code says that it has started."""
        order = self.begin(runner, case, **details)
        assert self.has_started(order), self.receive(order)
        return order

    def has_started(self, order):
        while order not in self._started and order not in self._done:
            self._read()
        return order in self._started

    def is_done(self, order):
        return order in self._done

    def control(self, case, **arguments):
        """The value of the same code, run by the same user with no sandbox. Of a flood, its size in MB."""
        script = self.root / "control" / "main.py"
        return self.ask(
            "control", command=[sys.executable, "-S", script, case, json.dumps(arguments, default=str)]
        )

    def execute(self, name, /, **params):
        return self.ask("execute", name=name, params=params, user=None)

    def ask(self, verb, **details):
        return self.receive(self.send(verb, **details))

    def send(self, verb, **details):
        number = next(self._numbers)
        self.keeper.stdin.write(json.dumps([number, verb, details], default=str).encode() + b"\n")
        self.keeper.stdin.flush()
        return number

    def receive(self, order):
        while order not in self._done:
            self._read()
        answer = self._done.pop(order)
        assert "raised" not in answer, answer["raised"]
        return answer["value"]

    def _read(self):
        line = self.keeper.stdout.readline()
        assert line, f"The host has died. {self.errors()}"
        if "started" in (message := json.loads(line)):
            self._started.add(message["started"])
        else:
            self._done[message["done"]] = message

    # What can be seen from outside

    def errors(self):
        return (self.root / "stderr").read_text()

    def processes(self, keep=lambda _: True):
        """The living processes that come from the host, however they were orphaned."""
        found = []
        for process in psutil.Process(self.keeper.pid).children(True) if self.keeper.poll() is None else ():
            with suppress(psutil.NoSuchProcess):
                if process.status() != psutil.STATUS_ZOMBIE and keep(process):
                    found.append(process)
        return found

    def helpers(self):
        return self.processes(lambda process: process.pid != self.pid)

    def workers(self):
        """The processes that have more system call filters than the host."""
        own = _filters(self.pid)
        return self.processes(lambda process: _filters(process.pid) > own)

    def runaways(self):
        return self.processes(lambda process: process.name() == "runaway")

    def end(self, processes):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert eventually(lambda: not self.processes(processes.__contains__))

    @property
    def outputs(self):
        return self.root / "state/outputs"

    def leftover_folders(self):
        return [
            *self.temporary.glob("skillyard-*"),
            *self.workspace.rglob(".skillyard-*"),
            *self.outputs.glob("*"),
        ]


def _filters(pid):
    try:
        return int(Path(f"/proc/{pid}/status").read_text().partition("Seccomp_filters:")[2].split()[0])
    except (FileNotFoundError, ProcessLookupError):
        return 0
