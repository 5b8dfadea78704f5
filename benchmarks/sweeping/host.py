"""`skillyard` with one more skill, which runs in process: python host.py COMMAND ..."""

import sys

from skillyard import runtime
from skillyard.cli import main


async def echo(text: str) -> dict[str, str]:
    """Give the text back."""
    return {"text": text}


class Host(runtime.Runtime):
    async def start(self):
        await super().start()
        self.registry.register(echo)


if __name__ == "__main__":
    runtime.Runtime = Host
    sys.exit(main())
