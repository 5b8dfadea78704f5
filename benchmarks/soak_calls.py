"""The clients of soak.py that call good, slow, crashing and runaway skills, and check each answer."""

import asyncio
import json
import random
import time
from contextlib import suppress
from itertools import count

import aiohttp

QUICK = ["good.warm"] * 4 + ["good.fresh", "good.nested", "good.copy", "script.say", "guest"]
SLOW = ["good.slow", "far.repeatable", "far.once", "abandoned"]
ERRORS = {
    "bad.fail": ("failed", "as planned"),
    "bad.leave": ("failed", "exited with status 3"),
    "bad.crash": ("failed", "SIGSEGV"),
    "bad.spin": ("timeout", "0.3"),
    "bad.hang": ("timeout", "1 s"),
    "bad.hoard": ("limit_exceeded", "MB of memory"),
    "bad.multiply": ("limit_exceeded", "processes"),
    "bad.fill": ("limit_exceeded", "scratch disk"),
    "bad.flood": ("limit_exceeded", "MB of output"),
}


class Caller:
    """Calls skills from one list, with a mean `pause` in seconds between two."""

    def __init__(self, site, user, number, names, pause):
        self.site, self.user, self.names, self.pause = site, user, names, pause
        self.random, self.words = random.Random(number), (f"caller{number}-word{each}" for each in count())

    async def work_until(self, end):
        site = self.site
        while time.monotonic() < end:
            await asyncio.sleep(self.random.uniform(0, 2 * self.pause))
            name, word = self.random.choice(self.names), next(self.words)
            source, target = (site.workspace_of(self.user) / f"{word}.{kind}" for kind in ("in", "out"))
            try:
                verdict = await self._call(name, word, source, target)
            except (aiohttp.ClientError, TimeoutError) as error:
                verdict = f"no answer: {error!r}"
            if verdict in ("right answer", "right error", "killed", "abandoned"):
                site.outcomes[verdict] += 1
            else:
                site.faults.append(f"{name}: {verdict}"[:400])
            source.unlink(missing_ok=True)

    async def _call(self, name, word, source, target):
        arguments = {} if name in ERRORS else {"word": word}
        if name == "good.copy":
            source.write_text(word)
            arguments = {"source": source.name}
        if name in ("good.copy", "bad.crash"):
            arguments["target"] = target.name
        if name == "abandoned":
            with suppress(TimeoutError):
                early = await self._post("good.slow", arguments | {"seconds": 25}, patience=0.5)
                return self._judge_error(name, early, time.monotonic() - 0.5)
            return "abandoned"
        if name == "good.slow":
            arguments["seconds"] = self.random.uniform(0.2, 2)
        began = time.monotonic()
        answer = await self._post(name, arguments, patience=60)
        if not answer["success"]:
            if target.exists():
                return f"it left its output, with {answer['error']}"
            return self._judge_error(name, answer, began)
        if name in QUICK:
            self.site.latencies.append(time.monotonic() - began)
        said = answer["output"]["data"]["word"] if name == "guest" else answer["output"]
        if name == "good.copy":
            said = said if target.read_text() == word else "a wrong file"
            target.unlink()
        return "right answer" if said == word else f"{said!r} in place of {word!r}"

    def _judge_error(self, name, answer, began):
        code, message = answer["error"]["code"], answer["error"]["message"]
        if name in ERRORS and code == ERRORS[name][0] and ERRORS[name][1] in message:
            return "right error"
        # A kill takes a moment to show, and a dead remote worker some seconds.
        if name == "far.once" and "may or may not have run" in message:
            return "killed" if self.site.last_remote_kill > began - 6 else message
        is_of_a_kill = "SIGKILL" in message or "ended as it started" in message
        if is_of_a_kill and self.site.last_kill > began - 1:
            return "killed"
        return f"{code}: {message}"

    async def _post(self, name, arguments, patience):
        async with asyncio.timeout(patience):
            return json.loads(await self.site.request(self.user, "POST", f"skills/{name}", json=arguments))
