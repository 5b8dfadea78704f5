"""`skillyard` with one more skill, which runs in process: python host.py COMMAND ..."""

import sys

from skillyard import Runtime
from skillyard.cli import main, startup


async def echo(text: str) -> dict[str, str]:
    """Give the text back."""
    return {"text": text}


class Host(Runtime):
    async def start(self):
        await super().start()
        self.registry.register(echo)


if __name__ == "__main__":
    startup.Runtime = Host
    sys.exit(main())
