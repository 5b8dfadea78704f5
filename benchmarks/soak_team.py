"""The clients of soak.py that work in a workspace: their steps, and what each must leave on the disk."""

import asyncio
import json
import os
import random
import re
import time
from collections import deque
from contextlib import suppress
from itertools import count
from pathlib import Path

import aiohttp

FILES = ["a.txt", "b.txt", "deep/c.txt"]
# A command may be killed, lose its server, or outlive its supervisor for a moment and have its calls refused.
LOOKS_KILLED = re.compile(
    r'"exit_code": 137|Killed|curl: \((3|7|35|52|56)\)|Function not implemented|session_restarted'
)


class WrongAnswerError(Exception):
    pass


class KilledError(Exception):
    """The call failed, and a kill explains it."""


class Client:
    """Works in one folder of its user's workspace, and knows what each file there must hold."""

    def __init__(self, site, user, number):
        self.site, self.random = site, random.Random(number)
        self.user, self.name = user, f"client{number}"
        self.folder = site.workspace_of(user) / self.name
        self.words = (f"{self.name}-word{each}" for each in count())
        self.files, self.trail = {}, deque(maxlen=12)
        self.history = []
        """For each change that can be undone, its id and the files before it."""

    async def work_until(self, end):
        steps = [self.write, self.shell_write, self.move, self.upload, self.remove, self.undo, self.undo]
        steps += [self.job, self.cancel_job, self.cut_upload, self.serve, self.use_key, self.download]
        steps += [self.script, self.stopped_script]
        while time.monotonic() < end:
            await asyncio.sleep(self.random.uniform(0, 0.3))
            step, name = self.random.choice(steps), self.random.choice(FILES)
            self.began, self.if_killed, word = time.monotonic(), [], next(self.words)
            self.trail.append(f"{step.__name__} {name} {word}")
            try:
                await step(name, word)
                self.site.outcomes[step.__name__] += 1
                allowed = [self.files]
            except KilledError as error:
                self.trail.append(f"killed: {error}"[:200])
                self.site.outcomes["killed"] += 1
                allowed = [self.files, *self.if_killed]
                self.history.clear()
            except (WrongAnswerError, aiohttp.ClientError, TimeoutError) as error:
                self.site.faults.append(
                    f"{self.name}, {step.__name__}: {error!r:.700}, after {[*self.trail]}"
                )
                allowed = [contents_of(self.folder)]
                self.history.clear()
            self.files = contents_of(self.folder)
            if self.files not in allowed:
                self.site.faults.append(f"{self.files} in place of {allowed[0]}, after {[*self.trail]}")

    async def write(self, name, word):
        self.if_killed = [self.files | {name: word}]
        answer = await self.call("write_file", path=f"{self.name}/{name}", content=word)
        self.changed(answer["metadata"], self.files | {name: word})

    async def shell_write(self, name, word):
        answer = await self.shell(self.writing(name, word))
        self.changed(answer["metadata"], self.files | {name: word})

    async def script(self, name, word):
        """A kill takes back all that it has done, unless it had ended."""
        self.if_killed = [self.files | {name: word}]
        answer = await self.ask("POST", "skills/script.save", json={"args": [f"{self.name}/{name}", word]})
        self.changed(self.succeeded(answer)["metadata"], self.files | {name: word})

    async def stopped_script(self, *_):
        answer = await self.ask("POST", "skills/script.wreck", json={"args": [self.name]})
        if answer["error"]["code"] != "timeout":
            self.succeeded(answer)

    async def move(self, name, _):
        target = self.random.choice([each for each in FILES if each != name])
        if name in self.files:
            after = without(self.files, name) | {target: self.files[name]}
            self.if_killed = [after]
            answer = await self.shell(f"cd {self.folder} && mkdir -p deep && mv {name} {target}")
            self.changed(answer["metadata"], after)

    async def upload(self, name, word):
        answer = await self.ask("PUT", f"files/{self.name}/{name}", data=word)
        self.changed(answer, self.files | {name: word})

    async def cut_upload(self, name, word):
        async def endless():
            while True:
                yield word.encode()
                await asyncio.sleep(0.02)

        with suppress(TimeoutError):
            async with asyncio.timeout(0.1):
                await self.ask("PUT", f"files/{self.name}/{name}", data=endless())

    async def download(self, name, _):
        if name in self.files:
            expect(
                await self.site.request(self.user, "GET", f"files/{self.name}/{name}"),
                self.files[name].encode(),
            )

    async def remove(self, name, _):
        if name in self.files:
            self.changed(await self.ask("DELETE", f"files/{self.name}/{name}"), without(self.files, name))

    async def undo(self, *_):
        if self.history:
            change_id, before = self.history.pop()
            await self.ask("GET", f"changes/{change_id}")
            answer = await self.ask("POST", f"changes/{change_id}/undo")
            expect(answer["left"], [])
            self.files = before

    async def job(self, name, word):
        command = f"{self.writing(name, word)} && {self.asking_api(word)}"
        job = await self.ask("POST", "jobs/workspace.shell", json={"command": command, "session": self.name})
        answer = self.ran((await self.end_of(job))["result"])
        self.changed(answer["metadata"], self.files | {name: word})

    async def cancel_job(self, *_):
        job = await self.ask(
            "POST", "jobs/workspace.shell", json={"command": "sleep 60", "session": self.name}
        )
        await asyncio.sleep(self.random.uniform(0, 0.2))
        await self.ask("DELETE", f"jobs/{job['id']}")
        if (job := await self.end_of(job))["status"] != "cancelled":
            raise WrongAnswerError(self.ran(job["result"]))

    async def serve(self, _, word):
        """Replaces the session's background server. The last one is left for the session's end to stop."""
        await self.shell(
            f"kill $SERVER 2> /dev/null; mkdir -p /tmp/site && rm -f /tmp/site/log || exit\n"
            f"echo {word} > /tmp/site/word\n"
            "python3 -uSm http.server -d /tmp/site -b 127.0.0.1 0 &> /tmp/site/log & SERVER=$!\n"
            "until grep -qs port /tmp/site/log\n"
            "do kill -0 $SERVER || { wait $SERVER; exit; }; sleep 0.05; done"
        )
        answer = await self.shell("curl -sS $(grep -om1 'http://[0-9.:]*' /tmp/site/log)/word")
        expect(answer["output"]["stdout"], f"{word}\n")

    async def use_key(self, name, word):
        """Saves an answer that repeats the key, so that it reaches the record of changes."""
        said = f"{word} {'[secret'.ljust(len(self.site.key) - 1, '*')}]"
        command = f"env; said=$({self.asking_api(word)}) && {self.writing(name, '$said')}"
        self.if_killed.append(self.files | {name: said})
        answer = await self.shell(command)
        self.changed(answer["metadata"], self.files | {name: said})

    def writing(self, name, text):
        # A shell command's changes stay however it ends, so a kill may leave the file empty.
        self.if_killed = [self.files | {name: ""}, self.files | {name: text}]
        return f'mkdir -p {self.folder}/deep && printf %s "{text}" > {self.folder}/{name}'

    def asking_api(self, word):
        return f'curl -fsS -H "X-Key: $API_KEY" https://localhost:{self.site.api_port}/{word}'

    def changed(self, record, files):
        before, self.files = self.files, files
        if "change_id" not in record:
            raise WrongAnswerError(f"No change was recorded: {record}")
        self.history.append((record["change_id"], before))

    async def end_of(self, job):
        async with asyncio.timeout(30):
            while (job := await self.ask("GET", f"jobs/{job['id']}"))["status"] == "running":
                await asyncio.sleep(0.05)
        return job

    async def shell(self, command):
        return self.ran(await self.call("shell", command=command, session=self.name, timeout=30))

    def ran(self, answer):
        if self.succeeded(answer)["output"]["exit_code"]:
            self.fail(answer, looks_killed=LOOKS_KILLED.search(json.dumps(answer)))
        return answer

    async def call(self, skill, **arguments):
        return self.succeeded(await self.ask("POST", f"skills/workspace.{skill}", json=arguments))

    def succeeded(self, answer):
        if not answer["success"]:
            self.fail(answer, looks_killed=answer["error"]["code"] in ("failed", "unavailable"))
        return answer

    def fail(self, answer, looks_killed):
        problem = answer["error"] or answer["output"] | {"stdout": ""}
        if looks_killed and self.site.last_kill > self.began - 1:
            raise KilledError(problem)
        raise WrongAnswerError(problem)

    async def ask(self, method, route, **body):
        answer = json.loads(await self.site.request(self.user, method, route, **body))
        if answer.get("error") and not route.startswith("skills/"):
            raise WrongAnswerError(answer)
        return answer


def expect(found, wanted):
    if found != wanted:
        raise WrongAnswerError(f"{found!r} in place of {wanted!r}")


def without(files, name):
    return {each: text for each, text in files.items() if each != name}


def contents_of(folder, outputs_too=False):
    """An output on its way lies in a `.skillyard-*` folder, which only a server at rest must be rid of."""
    found = {}
    for top, folders, names in os.walk(folder):
        folders[:] = [each for each in folders if outputs_too or not each.startswith(".skillyard-")]
        found |= {str(Path(top, each).relative_to(folder)): Path(top, each).read_text() for each in names}
    return found
