import time

from skillyard import skill


@skill(idempotent=True)
def repeatable(word: str) -> str:
    time.sleep(0.1)
    return word


def once(word: str) -> str:
    time.sleep(0.1)
    return word
