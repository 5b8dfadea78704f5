"""Words for what stands in a secret's place."""

import re

from skillyard import Redactor

HIDDEN = "[secret]"
_GATEWAYS_MASK = re.compile(r"\[secret\*+\]|\[secre?\]")


class SecretNames(Redactor):
    """Turns stand-ins into `[secret]`, and also the gateway's masks, which have the length of a key."""

    def __init__(self) -> None:
        super().__init__(replacement=HIDDEN)

    def __call__(self, text: str) -> str:
        return _GATEWAYS_MASK.sub(HIDDEN, super().__call__(text)) if self else text
