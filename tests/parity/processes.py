"""Commands that keep running, for the tests of every server."""

import os
import subprocess
import sys
import time

import psutil

SLEEPER = '''
import subprocess

def sleep(seconds: float) -> str:
    """Wait in a child process, which a test can find."""
    subprocess.run(["sleep", str(seconds)], check=True)
    return "rested"
'''


class Command:
    def __init__(self, words, folder, variables=()):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "skillyard", *map(str, words)],
            cwd=folder,
            env=os.environ | dict(variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.said = ""

    def after(self, start):
        """The rest of the line that starts so, once it has been written."""
        while not (found := [line for line in self.said.splitlines() if line.startswith(start)]):
            self.said += (line := self.process.stdout.readline())
            assert line, f"{start!r} is not in: {self.said}"
        return found[0].removeprefix(start)

    @property
    def url(self):
        return self.after("Serving on ")

    def sleeper(self):
        """The child that the skill in SLEEPER has started."""
        return eventually(
            lambda: next(filter(_is_sleep, psutil.Process(self.process.pid).children(True)), None)
        )

    def finish(self):
        self.said += self.process.stdout.read()
        return self.process.wait()

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()


def _is_sleep(process):
    try:
        return process.name() == "sleep"
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 40
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found
