"""Opens the models that `skillyard deps model` has installed. A worker loads each one once."""

import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from skillyard import Context, SkillUnavailableError
from skillyard.catalog.shared.models import has_extra

Floats = NDArray[np.float32]
M = TypeVar("M", bound="Model")

THREADS = min(4, os.cpu_count() or 1)
"""Each works on a batch of its own. Threads that share a batch spin, on cores that other skills need."""
BATCH_TOKENS = 512


def installed_folder(context: Context, kind: str) -> str | None:
    """As `model_folder`, but "" for a model that the operator has named and not installed."""
    folder: str | None = context.settings.get("language_models", {}).get(kind)
    return None if folder and not has_extra() else folder


def model_folder(context: Context, kind: str) -> str | None:
    """None if there is no such model, and the operator has not named one."""
    folder = installed_folder(context, kind)
    if folder == "":
        raise SkillUnavailableError(
            f"The {kind} model that language_models names is not installed. "
            f"Run `skillyard deps model {kind}` with the same config."
        )
    return folder


class Model:
    """An installed model's tokenizer and the facts in its model.json. Subclasses load the weights."""

    def __init__(self, folder: str) -> None:
        from tokenizers import Tokenizer

        self.facts: dict[str, Any] = json.loads(Path(folder, "model.json").read_bytes())
        self.name: str = self.facts["name"]
        self.tokenizer = Tokenizer.from_file(Path(folder, "tokenizer.json")).compile()

    def tokens_of(self, text: str) -> list[str]:
        """A marker such as `[SEP]` in the text stays text."""
        return self.tokenizer.tokenize(text, add_special_tokens=False, encode_special_tokens=True)


class Classifier(Model):
    """An encoder, and the head that labels a text or each of its tokens."""

    def __init__(self, folder: str) -> None:
        from ctranslate2 import Encoder

        super().__init__(folder)
        self.labels: list[str] = self.facts["labels"]
        self._room: int = self.facts["positions"] - 2
        self._encoder = Encoder(folder, inter_threads=THREADS, intra_threads=1)
        with np.load(Path(folder, "head.npz")) as head:
            self._head: dict[str, Floats] = dict(head)

    def judge(self, context: Context, texts: list[str]) -> list[Floats]:
        """For each text: each label's logit, then how far it is an opinion (-1 to 1) and chat (0 to 1)."""

        def read(states: Floats, pooled: Floats) -> Floats:
            style = self._head["style_weight"] @ states.mean(axis=0) + self._head["style_bias"]
            return np.append(self._logits(pooled), style)[None]

        return [each.mean(axis=0) for each in self._encode(context, list(map(self.tokens_of, texts)), read)]

    def tag(self, context: Context, rows: list[list[str]]) -> list[Floats]:
        """For each token of each row, a logit for each label."""
        return self._encode(context, rows, lambda states, _: self._logits(states[1:-1]))

    def _logits(self, states: Floats) -> Floats:
        # Not `@`, which would wake the spinning threads of numpy's BLAS.
        logits: Floats = np.einsum("...h,lh->...l", states, self._head["weight"]) + self._head["bias"]
        return logits

    def _encode(
        self, context: Context, rows: list[list[str]], read: Callable[[Floats, Floats], Floats]
    ) -> list[Floats]:
        """A row that is too long for the model goes through in parts, and what is read of them is joined."""
        parts = [
            [("[CLS]", *row[at : at + self._room], "[SEP]") for at in range(0, len(row) or 1, self._room)]
            for row in rows
        ]
        batches: list[list[tuple[str, ...]]] = []
        for part in sorted(dict.fromkeys(chain.from_iterable(parts)), key=len, reverse=True):
            if not batches or len(batches[-1]) * len(batches[-1][0]) >= BATCH_TOKENS:
                batches.append([])
            batches[-1].append(part)

        def run(batch: list[tuple[str, ...]]) -> dict[tuple[str, ...], Floats]:
            output = self._encoder.forward_batch(list(map(list, batch)))
            states = np.array(output.last_hidden_state)
            pooled = states[:, 0] if output.pooler_output is None else np.array(output.pooler_output)
            return {part: read(states[at, : len(part)], pooled[at]) for at, part in enumerate(batch)}

        found: dict[tuple[str, ...], Floats] = {}
        with ThreadPoolExecutor(THREADS) as threads:
            for done, more in enumerate(threads.map(run, batches), 1):
                found |= more
                if done % 10 == 0:
                    context.progress(done, len(batches), self.name)
        return [np.concatenate([found[part] for part in row]) for row in parts]


@cache
def load(reader: Callable[[str], M], folder: str) -> M:
    try:
        return reader(folder)
    except (OSError, RuntimeError, ValueError, BadZipFile) as error:
        kind = Path(folder).name.partition("-")[0]
        raise SkillUnavailableError(
            f"The {kind} model cannot be loaded: {error}. Repair it with `skillyard deps model {kind}`."
        ) from error
