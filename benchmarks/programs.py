# ruff: noqa: E501 (a command reads best on one line)
"""The share of ordinary work that succeeds confined, of what succeeds unconfined, with and without namespaces.

    python benchmarks/programs.py [NAME ...]

It runs the parts of CPython's own test suite that use the operating system, and commands of git, Node and
other tools. None needs a network. A program that is not installed fails unconfined too, and is not counted.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import figure

from skillyard import Runtime, SkillsConfig

SOCKET_TESTS = """BasicTCPTest BasicUDPTest TCPCloserTest BasicSocketPairTest NonBlockingTCPTests TestUnixDomain
TestLinuxAbstractNamespace InheritanceTest CreateServerTest CreateServerFunctionalTest ContextManagersTest
SendmsgUnixStreamTest RecvmsgSCMRightsStreamTest SendRecvFdsTests"""
CPYTHON = [
    *[
        "os",
        "posix",
        "shutil",
        "tempfile",
        "pathlib",
        "glob",
        "fileio",
        "stat",
        "mmap",
        "fcntl",
        "resource",
        "pty",
        "openpty",
        "ioctl",
        "epoll",
        "socketserver",
        "wsgiref",
        "popen",
        "pwd",
        "grp",
        "dbm_dumb",
        "zipapp",
        "asyncio.test_unix_events",
        "asyncio.test_server",
    ],
    *(f"socket.{name}" for name in SOCKET_TESTS.split()),
]
GIT = "git init -q -b main r && cd r && echo a > f && git add f && git commit -qm one"
NODE_SERVER = "http.createServer((q, r) => r.end('ok')).listen"
COMMANDS = {
    "office": "echo a,b > x.csv && soffice --headless --convert-to pdf x.csv && test -s x.pdf",
    "browser": "echo hi > p.html && chromium --headless --no-sandbox --host-resolver-rules='MAP * ~NOTFOUND' --screenshot=s.png p.html && test -s s.png",
    "java": "echo 'class A { public static void main(String[] a) {} }' > A.java && java A.java",
    "rustc": "echo 'fn main() {}' > m.rs && rustc m.rs && ./m",
    "cargo": "cargo new -q --vcs none c && cd c && cargo run -q --offline",
    "make": "echo 'int main() {}' > m.c && make -j2 m && ./m",
    "build in /tmp": 'mkdir "/tmp/$UNIQUE" && cd "/tmp/$UNIQUE" && cp /bin/true . && ./true && rm -r "$PWD"',
    "file in /tmp": 'echo a > "/tmp/$UNIQUE" && sort "/tmp/$UNIQUE" && rm "/tmp/$UNIQUE"',
    "ps": "ps -o comm= -p $$ | grep bash && top -bn1 && free && uptime && df .",
    "tmux": "tmux -S s new -d 'sleep 9' && tmux -S s ls && tmux -S s kill-server",
    "script": "script -qec tty /dev/null",
    "pipes": "mkfifo p && { echo a > p & cat p; } && diff <(echo a) <(echo a) && echo e > /dev/stderr",
    "archives": "mkdir d && echo a > d/f && tar czf t.tgz d && tar xf t.tgz && cp -a d e && install -D d/f g/h",
    "locks": "flock l nice timeout 5 setsid -w ionice -c3 taskset 1 true",
    "venv": "python -m venv --without-pip v && v/bin/python -c pass",
    "git history": f"{GIT} && git log && git blame f && git gc -q && git fsck && git archive HEAD > ../t",
    "git branches": f"{GIT} && git switch -c b && echo b > f && git stash && git stash pop && git rebase --autostash main",
    "git clone": f"{GIT} && cd .. && git clone r s && git -C s pull && git -C s bundle create b HEAD",
    "git worktree": f"{GIT} && git worktree add ../w && git -C ../w status && git worktree remove ../w",
    "git daemon": f"{GIT} && {{ git daemon --listen=127.0.0.1 --port=$PORT --export-all --base-path=. & }} && "
    "for _ in $(seq 50); do sleep 0.1; git ls-remote git://127.0.0.1:$PORT/ && kill $! && exit; done; false",
    "npm scripts": "npm init -y && npm pkg set scripts.a='node -v' && npm run a && npm pack --offline",
    "npm install": "mkdir a b && (cd a && npm init -y) && cd b && npm init -y && npm i --offline --no-audit ../a",
    "node tests": "echo \"require('node:test')('a', () => {})\" > a.test.js && node --test",
    "node fetch": f"node -e \"s = {NODE_SERVER}(0, () => fetch('http://localhost:' + s.address().port).then(() => process.exit()))\"",
    "node socket": f"node -e \"{NODE_SERVER}('s', () => http.get({{socketPath: 's'}}, () => process.exit()))\"",
    "node watch": "node -e \"fs.watch('.', () => process.exit()); fs.writeFileSync('f', '')\"",
    "node os": 'node -e "os.cpus(); os.userInfo(); os.uptime(); process.memoryUsage()"',
    "node interfaces": 'node -e "assert(os.networkInterfaces().lo)"',
    "node children": "echo 'process.send(1)' > c.js && node -e \"child_process.fork('c.js', {execArgv: []})\"",
}
DRIVER = """
import json, os, socket, subprocess, sys, tempfile
UNITTEST = '''
import json, sys, unittest, test.support
test.support.SHORT_TIMEOUT = 5
class Result(unittest.TestResult):
    outcomes = {}
    def addSuccess(self, test): self.outcomes[test.id()] = ""
    def addError(self, test, error): self.outcomes[test.id()] = repr(error[1])[:200]
    addFailure = addError
    def addSkip(self, test, reason): self.outcomes[test.id()] = f"skipped: {reason}"
unittest.defaultTestLoader.loadTestsFromName(sys.argv[1]).run(Result())
json.dump(Result.outcomes, open(sys.argv[2], "w"))
'''
name, command = sys.argv[1:]
folder = os.path.abspath(tempfile.mkdtemp(dir="."))
with socket.create_server(("127.0.0.1", 0)) as free:
    os.environ.update(PORT=str(free.getsockname()[1]), UNIQUE=os.urandom(8).hex(), HOME=tempfile.mkdtemp())
os.environ.update(npm_config_offline="true", npm_config_update_notifier="false")
for role in ("AUTHOR", "COMMITTER"):
    os.environ.update({f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.com"})
words = ["bash", "-c", command] if command else [sys.executable, "-c", UNITTEST, name, f"{folder}.json"]
with tempfile.TemporaryFile() as log:
    try:
        status = subprocess.call(words, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=90)
    except subprocess.TimeoutExpired:
        status = 1
    log.seek(0)
    outcomes = {name: repr(log.read()[-200:]) if status else ""}
print(open(f"{folder}.json").read() if not (command or status) else json.dumps(outcomes))
"""


def unconfined(top, jobs):
    (workspace := top / "unconfined").mkdir()
    variables = {"TMPDIR": str(workspace), "RUSTUP_HOME": os.path.expanduser("~/.rustup")}
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    outcomes = {}
    for job in jobs.items():
        command = [sys.executable, top / "suite/scripts/go.py", *job]
        outcomes |= json.loads(
            subprocess.check_output(command, cwd=workspace, env=variables | {"LANG": "C.UTF-8"})
        )
    return outcomes


async def confined(top, jobs, namespaces):
    (workspace := top / f"confined-{namespaces}").mkdir()
    places = {"workspace": workspace, "skill_paths": [top / "suite"], "state_dir": top / "state"}
    outcomes = {}
    async with Runtime(SkillsConfig(**places, namespaces=namespaces, default_timeout_seconds=100)) as runtime:
        for name, command in jobs.items():
            result = await runtime.executor.execute("suite.go", {"args": [name, command]})
            outcomes |= result.unwrap().output if result.is_ok() else {name: str(result)}
    return outcomes


def main(names):
    suites = {"CPython's tests": {f"test.test_{name}": "" for name in CPYTHON}, "Commands": COMMANDS}
    for title, jobs in suites.items():
        jobs = {name: job for name, job in jobs.items() if not names or any(part in name for part in names)}
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            ((top := Path(folder)) / "suite/scripts").mkdir(parents=True)
            (top / "suite/SKILL.md").write_text("---\nname: suite\ndescription: Runs tests.\n---\nRun them.")
            (top / "suite/scripts/go.py").write_text(DRIVER)
            passing = [name for name, failure in unconfined(top, jobs).items() if not failure]
            for namespaces in (True, False) if passing else ():
                outcomes = asyncio.run(confined(top, jobs, namespaces))
                failed = [name for name in passing if outcomes.get(name) != ""]
                for name in failed:
                    print(f"  {name}: {outcomes.get(name, 'did not run')}")
                share = f"{len(passing) - len(failed)} of {len(passing)}"
                label = f"{title} that pass {'with' if namespaces else 'without'} namespaces ({share})"
                figure(label, 100 * (1 - len(failed) / len(passing)), "%")


if __name__ == "__main__":
    main(sys.argv[1:])
