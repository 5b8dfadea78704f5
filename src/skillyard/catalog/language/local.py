"""Opens the models that `skillyard deps model` has installed. A worker loads each one once."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillyard import Context, SkillUnavailableError

Floats = NDArray[np.float32]

THREADS = min(4, os.cpu_count() or 1)
"""Each works on a batch of its own. Threads that share a batch spin, on cores that other skills need."""
BATCH_TOKENS = 512


def model_folder(context: Context, kind: str) -> str | None:
    """None if there is no such model, and the operator has not named one."""
    folder: str | None = context.settings.get("models", {}).get(kind)
    if folder == "":
        raise SkillUnavailableError(
            f"The {kind} model that language_models names is not installed. "
            f"Run `skillyard deps model {kind}` with the same config."
        )
    return folder


class Model:
    def __init__(self, folder: str) -> None:
        from tokenizers import Tokenizer

        self.facts: dict[str, Any] = json.loads(Path(folder, "model.json").read_bytes())
        self.name: str = self.facts["name"]
        self.tokenizer = Tokenizer.from_file(Path(folder, "tokenizer.json")).compile()

    def tokens_of(self, text: str) -> list[str]:
        """A marker such as `[SEP]` in the text stays text."""
        return self.tokenizer.tokenize(text, add_special_tokens=False, encode_special_tokens=True)


class Classifier(Model):
    """An encoder with the head that labels a text, or each of its tokens."""

    def __init__(self, folder: str) -> None:
        from ctranslate2 import Encoder

        super().__init__(folder)
        self.labels: list[str] = self.facts["labels"]
        self.room: int = self.facts["positions"] - 2
        """The most tokens in a row."""
        self._encoder = Encoder(folder, inter_threads=THREADS, intra_threads=1)
        with np.load(Path(folder, "head.npz")) as head:
            self._weight, self._bias = head["weight"], head["bias"]

    def logits(self, rows: list[list[str]]) -> list[Floats]:
        """For each row of tokens: a value for each label, or such values for each token."""
        batches: list[list[int]] = []
        for index in sorted(range(len(rows)), key=lambda index: -len(rows[index])):
            if not batches or len(batches[-1]) * (len(rows[batches[-1][0]]) + 2) >= BATCH_TOKENS:
                batches.append([])
            batches[-1].append(index)
        found: dict[int, Floats] = {}
        with ThreadPoolExecutor(THREADS) as threads:
            outputs = threads.map(self._run, ([rows[index] for index in batch] for batch in batches))
            for batch, output in zip(batches, outputs, strict=True):
                found.update(zip(batch, output, strict=True))
        return [found[index] for index in range(len(rows))]

    def _run(self, rows: list[list[str]]) -> list[Floats]:
        output = self._encoder.forward_batch([["[CLS]", *row, "[SEP]"] for row in rows])
        pooled = output.pooler_output
        states = np.array(output.last_hidden_state if pooled is None else pooled)
        logits = np.einsum("...h,lh->...l", states, self._weight) + self._bias
        if pooled is None:
            return [each[1 : len(row) + 1] for each, row in zip(logits, rows, strict=True)]
        return list(logits)


load_classifier = cache(Classifier)
