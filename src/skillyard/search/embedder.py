"""Texts to unit vectors, by a sentence model in ONNX form."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import regex
from numpy.typing import NDArray

from skillyard.search.document import Document
from skillyard.search.terms import spell_out
from skillyard.search.vector_store import VectorStore

Vector = NDArray[np.float32]

TOKENIZER_FILE = "tokenizer.json"
POOLING_FILE = "1_Pooling/config.json"
_MAX_TOKENS = 256
_MAX_CHARACTERS = 16 * _MAX_TOKENS
_MAX_EXAMPLES = 32
_LATIN = regex.compile(r"\p{Latin}")
_OTHER_LETTERS = regex.compile(r"(?V1)[\p{L}--\p{Latin}]")


def _unit(vector: Vector) -> Vector:
    return vector / np.float32(np.linalg.norm(vector) or 1)


def _texts(document: Document) -> list[str]:
    summary = f"{spell_out(document.name)}: {document.description} {document.keywords}"
    return [summary, *document.examples[:_MAX_EXAMPLES]]


class Embedder:
    """A loaded model, and the vectors that it has made before. `load_embedder` makes one."""

    def __init__(self, folder: Path, weights: Path, store: VectorStore, *, latin_only: bool) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, as the library loads.
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Texts are short: a pool of threads would gain little, and spin on the cores that skills need.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._input_names = [entry.name for entry in self._session.get_inputs()]
        tokenizer = Tokenizer.from_file(folder / TOKENIZER_FILE)
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        pooling = json.loads((folder / POOLING_FILE).read_bytes()) if (folder / POOLING_FILE).exists() else {}
        self._pooled_tokens = slice(1 if pooling.get("pooling_mode_cls_token") else None)
        self._latin_only = latin_only
        self._store = store
        with weights.open("rb") as file:
            self._identity = hashlib.file_digest(file, "sha256")
        self._identity.update((folder / TOKENIZER_FILE).read_bytes() + json.dumps(pooling).encode())
        self.dimensions = len(self.embed_query("text"))

    def reads(self, text: str) -> bool:
        """Whether the text is in a script that the model knows."""
        text = text[:_MAX_CHARACTERS]
        return not self._latin_only or len(_LATIN.findall(text)) > len(_OTHER_LETTERS.findall(text))

    def embed_query(self, text: str) -> Vector:
        # One text a run: a quantised model scales by the whole batch, so neighbours would change a vector.
        encoding = self._tokenizer.encode(text[:_MAX_CHARACTERS].encode(errors="replace").decode())
        ids = np.array([encoding.ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: inputs[name] for name in self._input_names})[0][0]
        return _unit(np.atleast_2d(output)[self._pooled_tokens].mean(axis=0, dtype=np.float32))

    def stored(self, document: Document) -> Vector | None:
        """The document's vector, if this model has made it before."""
        packed = self._store.get(self._key(document))
        return None if packed is None else np.frombuffer(packed, "<f4")

    def embed(self, document: Document) -> Vector:
        """The document's vector, to which its examples together give as much as its other texts."""
        if (vector := self.stored(document)) is None:
            vector, *examples = map(self.embed_query, _texts(document))
            if examples:
                vector = _unit(vector + _unit(np.sum(examples, axis=0)))
            self._store.put(self._key(document), vector.astype("<f4").tobytes())
        return vector

    def _key(self, document: Document) -> bytes:
        digest = self._identity.copy()
        digest.update(json.dumps(_texts(document)).encode())
        return digest.digest()
