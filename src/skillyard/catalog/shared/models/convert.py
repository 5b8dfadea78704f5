"""From a publisher's safetensors to CTranslate2's int8 form. Its own converter would need PyTorch."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import Encoder
from ctranslate2.specs import common_spec, transformer_spec
from safetensors.numpy import load_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from .statements import FEELING_CHAT, JUDGING, PLAIN, PLAIN_CHAT

Facts = dict[str, Any]

_ARCHITECTURES = {
    "sentiment": ("DistilBertForSequenceClassification", "BertForSequenceClassification"),
    "entities": ("BertForTokenClassification", "DistilBertForTokenClassification"),
    "translation": ("T5ForConditionalGeneration",),
}
_BERT_LAYER = (
    "encoder.layer.{}.",
    ("attention.self.query", "attention.self.key", "attention.self.value"),
    ("attention.output.dense", "intermediate.dense", "output.dense"),
    ("attention.output.LayerNorm", "output.LayerNorm"),
)
_DISTILBERT_LAYER = (
    "transformer.layer.{}.",
    ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    ("attention.out_lin", "ffn.lin1", "ffn.lin2"),
    ("sa_layer_norm", "output_layer_norm"),
)


def convert(kind: str, name: str, source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    if (architecture := config["architectures"][0]) not in _ARCHITECTURES[kind]:
        raise ValueError(f"it is a {architecture}. Choose a {' or a '.join(_ARCHITECTURES[kind])}")
    weights = _Weights(source / "model.safetensors")
    if kind == "translation":
        tokenizer = Tokenizer.from_file(source / "tokenizer.json")
        spec, facts = _t5(config, weights, _vocabulary(tokenizer, config))
    else:
        tokenizer = _word_pieces(source)
        spec, facts = _bert(config, weights, _vocabulary(tokenizer, config), pooled=kind == "sentiment")
        _check_labels(kind, facts["labels"])
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    tokenizer.padding = tokenizer.truncation = None
    tokenizer.save(target / "tokenizer.json", pretty=False)
    if kind != "translation":
        head = {"weight": weights["classifier.weight"], "bias": weights["classifier.bias"]}
        np.savez(
            target / "head.npz", **head, **(_style_head(target, tokenizer) if kind == "sentiment" else {})
        )
    (target / "model.json").write_text(json.dumps({"name": name, **facts}))


class _Weights(dict[str, Any]):
    def __init__(self, file: Path) -> None:
        for name, value in load_file(file).items():
            self[re.sub(r"^(distil)?bert\.", "", name)] = value.astype(np.float32, copy=False)

    def linear(self, spec: Any, *names: str) -> None:
        """Several layers that read one input become one."""
        spec.weight = np.concatenate([self[f"{name}.weight"] for name in names])
        if f"{names[0]}.bias" in self:
            spec.bias = np.concatenate([self[f"{name}.bias"] for name in names])

    def norm(self, spec: Any, name: str) -> None:
        spec.gamma = self[f"{name}.weight"]
        if f"{name}.bias" in self:
            spec.beta = self[f"{name}.bias"]


def _style_head(folder: Path, tokenizer: Tokenizer) -> Facts:
    """A ridge regression from a sentence's mean state to how far it is an opinion, and how far chat."""
    kinds = {(-1, 0): PLAIN, (1, 0): JUDGING, (-1, 1): PLAIN_CHAT, (1, 1): FEELING_CHAT}
    encoder, compiled = Encoder(str(folder), intra_threads=1), tokenizer.compile()
    rows = [["[CLS]", *compiled.tokenize(text), "[SEP]"] for texts in kinds.values() for text in texts]
    means: dict[int, Any] = {}
    # A batch is faster than its rows alone, and those of one length need no padding.
    for length in set(map(len, rows)):
        places = [at for at, row in enumerate(rows) if len(row) == length]
        batch = encoder.forward_batch([rows[at] for at in places])
        means.update(zip(places, np.array(batch.last_hidden_state).mean(1), strict=True))
    states = np.array([means[at] for at in range(len(rows))])
    targets = np.array([target for target, texts in kinds.items() for _ in texts])
    centred = states - states.mean(axis=0)
    products = centred @ centred.T
    penalty = 0.5 * products.diagonal().mean() * np.eye(len(states))
    weight = np.linalg.solve(products + penalty, targets - targets.mean(axis=0)).T @ centred
    return {"style_weight": weight, "style_bias": targets.mean(axis=0) - weight @ states.mean(axis=0)}


def _check_labels(kind: str, labels: list[str]) -> None:
    if kind == "sentiment" and not {"POSITIVE", "NEGATIVE"} <= set(labels):
        raise ValueError(f"its labels are {', '.join(labels)}. Choose one with POSITIVE and NEGATIVE")
    if kind == "entities" and not all(re.fullmatch("O|[BI]-.+", label) for label in labels):
        raise ValueError(
            f"its labels are {', '.join(labels)}. Choose one with labels such as O, B-PER, I-PER"
        )


def _word_pieces(source: Path) -> Tokenizer:
    lowercase = json.loads((source / "tokenizer_config.json").read_bytes()).get("do_lower_case", True)
    words = (source / "vocab.txt").read_text("utf-8").removesuffix("\n").split("\n")
    tokenizer = Tokenizer(models.WordPiece({word: number for number, word in enumerate(words)}))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def _vocabulary(tokenizer: Tokenizer, config: Facts) -> list[str]:
    compiled = tokenizer.compile()
    return [compiled.id_to_token(number) or f"<unused {number}>" for number in range(config["vocab_size"])]


def _bert(config: Facts, weights: _Weights, vocabulary: list[str], *, pooled: bool) -> tuple[Any, Facts]:
    distilled = config["model_type"] == "distilbert"
    keys = ("n_layers", "n_heads", "activation")
    keys = keys if distilled else ("num_hidden_layers", "num_attention_heads", "hidden_act")
    layers, heads, activation = (config[key] for key in keys)
    if activation != "gelu" or config.get("position_embedding_type", "absolute") != "absolute":
        raise ValueError("it departs from BERT's design. Choose one with gelu and absolute positions")
    kinds = common_spec.Activation
    encoder = transformer_spec.TransformerEncoderSpec(
        layers, heads, pre_norm=False, activation=kinds.GELU, layernorm_embedding=True
    )
    spec = transformer_spec.TransformerEncoderModelSpec(
        encoder, pooling_layer=pooled, pooling_activation=kinds.RELU if distilled else kinds.Tanh
    )
    if pooled:
        weights.linear(spec.pooler_dense, "pre_classifier" if distilled else "pooler.dense")
    positions = weights["embeddings.position_embeddings.weight"]
    if not distilled:  # Every token is of the first type, so that type's vector can join the positions.
        positions = positions + weights["embeddings.token_type_embeddings.weight"][0]
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = weights["embeddings.word_embeddings.weight"]
    encoder.position_encodings.encodings = positions
    weights.norm(encoder.layernorm_embedding, "embeddings.LayerNorm")
    pattern, inputs, linears, norms = _DISTILBERT_LAYER if distilled else _BERT_LAYER
    for number, layer in enumerate(encoder.layer):
        prefix, attention, ffn = pattern.format(number), layer.self_attention, layer.ffn
        weights.linear(attention.linear[0], *(prefix + name for name in inputs))
        for part, name in zip((attention.linear[1], ffn.linear_0, ffn.linear_1), linears, strict=True):
            weights.linear(part, prefix + name)
        for part, name in zip((attention.layer_norm, ffn.layer_norm), norms, strict=True):
            weights.norm(part, prefix + name)
    spec.register_vocabulary(vocabulary)
    spec.config.unk_token, spec.config.layer_norm_epsilon = "[UNK]", config.get("layer_norm_eps", 1e-12)
    labels = [config["id2label"][str(number)].upper() for number in range(len(config["id2label"]))]
    return spec, {"labels": labels, "positions": len(positions)}


def _t5(config: Facts, weights: _Weights, vocabulary: list[str]) -> tuple[Any, Facts]:
    prefixes: dict[str, dict[str, str]] = {}
    for task, settings in (config.get("task_specific_params") or {}).items():
        if pair := re.fullmatch("translation_([a-z]+)_to_([a-z]+)", task):
            prefixes.setdefault(pair[1], {})[pair[2]] = settings["prefix"]
    if not prefixes:
        raise ValueError("its config.json lists no task such as translation_en_to_de in task_specific_params")
    if config.get("feed_forward_proj", "relu") != "relu" or not config.get("tie_word_embeddings", True):
        raise ValueError("it departs from the first T5's design. Choose one such as google-t5/t5-base")
    layers = config["num_layers"], config.get("num_decoder_layers") or config["num_layers"]
    spec = transformer_spec.TransformerSpec.from_config(
        layers, config["num_heads"], pre_norm=True, relative_attention_bias=True, rms_norm=True
    )
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = weights["shared.weight"]
    spec.decoder.projection.weight = weights["shared.weight"]
    spec.decoder.scale_outputs = config["d_model"] ** -0.5
    distance = np.int32(config.get("relative_attention_max_distance", 128))
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.scale_embeddings = False
        weights.norm(stack.layer_norm, f"{side}.final_layer_norm")
        bias = weights[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        for number, layer in enumerate(stack.layer):
            prefix = f"{side}.block.{number}.layer"
            _t5_attention(weights, layer.self_attention, f"{prefix}.0", "SelfAttention", ("qkv", "o"))
            layer.self_attention.relative_attention_bias = bias
            layer.self_attention.relative_attention_max_distance = distance
            if side == "decoder":
                _t5_attention(weights, layer.attention, f"{prefix}.1", "EncDecAttention", ("q", "kv", "o"))
            last = f"{prefix}.{2 if side == 'decoder' else 1}"
            weights.linear(layer.ffn.linear_0, f"{last}.DenseReluDense.wi")
            weights.linear(layer.ffn.linear_1, f"{last}.DenseReluDense.wo")
            weights.norm(layer.ffn.layer_norm, f"{last}.layer_norm")
    spec.register_source_vocabulary(vocabulary)
    spec.register_target_vocabulary(vocabulary)
    spec.config.bos_token = spec.config.decoder_start_token = vocabulary[config["decoder_start_token_id"]]
    spec.config.layer_norm_epsilon = config["layer_norm_epsilon"]
    return spec, {"prefixes": prefixes}


def _t5_attention(weights: _Weights, spec: Any, layer: str, name: str, groups: tuple[str, ...]) -> None:
    spec.queries_scale = 1.0
    weights.norm(spec.layer_norm, f"{layer}.layer_norm")
    for linear, letters in zip(spec.linear, groups, strict=True):
        weights.linear(linear, *(f"{layer}.{name}.{letter}" for letter in letters))
