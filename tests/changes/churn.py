"""A script that does seeded, random things to the files around it: churn.py SEED STEPS [ENDING]."""

import ctypes
import mmap
import os
import random
import shutil
import sys
import time
from contextlib import suppress

NAMES = ["a", "b", "c", "d", "e", "caf\udce9"]


def churn(seed, steps):
    chance = random.Random(seed)

    def fresh():
        return "/".join(chance.choices(NAMES, k=chance.choice([1, 1, 2, 2, 3])))

    def existing():
        found = [f"{top}/{name}" for top, folders, files in os.walk(".") for name in folders + files]
        return chance.choice(sorted(found) or ["a"])

    def data():
        return chance.randbytes(chance.choices([0, 4, 300, 1_100_000], [2, 12, 5, 1])[0])

    def write(path, mode):
        with open(path, mode) as file:
            file.write(data())

    def through_mapping():
        with open(existing(), "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[0] ^= 1

    def save_as_editors_do():
        write(f"{(path := existing())}.new", "wb")
        os.replace(f"{path}.new", path)

    def exchange():
        ctypes.CDLL(None).renameat2(-100, os.fsencode(existing()), -100, os.fsencode(existing()), 2)

    def move_then_write():
        with open(path := existing(), "r+b") as file:
            os.rename(path, fresh())
            file.write(data())

    actions = [
        *[lambda: write(fresh(), "wb"), lambda: os.makedirs(fresh())] * 3,
        lambda: write(existing(), chance.choice(["wb", "ab", "r+b"])),
        lambda: os.truncate(existing(), chance.randrange(9)),
        lambda: os.unlink(existing()),
        lambda: os.rmdir(existing()),
        lambda: shutil.rmtree(existing()),
        lambda: os.rename(existing(), fresh()),
        lambda: os.rename(existing(), existing()),
        lambda: os.link(existing(), fresh(), follow_symlinks=False),
        lambda: os.symlink(fresh(), fresh()),
        lambda: os.chmod(existing(), chance.choice([0o755, 0o700, 0o644, 0o555, 0o444, 0o200, 0])),
        lambda: os.utime(existing(), (1000, 1000)),
        lambda: time.sleep(0.025) if chance.random() < 0.2 else None,
        through_mapping,
        save_as_editors_do,
        exchange,
        move_then_write,
    ]
    for _ in range(steps):
        with suppress(OSError, ValueError):
            chance.choice(actions)()


if __name__ == "__main__":
    seed, steps, *ending = sys.argv[1:]
    churn(int(seed), int(steps))
    if ending == ["die"]:
        os.kill(os.getpid(), 9)
    while ending:
        print("started", file=sys.stderr, flush=True)
        churn(int(seed) + 1, 10**9)
