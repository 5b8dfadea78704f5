"""The start of a worker where the system cannot confine one. It can still be killed."""

import os
import signal
import sys
import threading
import time

import msgspec

from skillyard.sandbox.guest import serving
from skillyard.sandbox.guest.channel import read_frame
from skillyard.sandbox.messages import Code
from skillyard.skills.places import remove_tree


def main() -> None:
    if sys.platform != "win32":
        threading.Thread(target=_end_with_host, args=[os.getppid(), os.getcwd()], daemon=True).start()
    serving.serve(msgspec.json.decode(read_frame(0), type=Code))


def _end_with_host(host: int, scratch: str) -> None:
    while os.getppid() == host:
        time.sleep(0.5)
    remove_tree(scratch)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
