"""Fills a `Transformer` from KerasHub's BERT family, or from hub models that KerasHub lacks."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias, TypedDict

import keras
import numpy as np

from dela_tf import internals
from dela_tf.embedders.transformer import ACTIVATIONS, Architecture, Transformer

Weights: TypeAlias = dict[str, np.ndarray]
_LIKE_BERT = ("BertBackbone", "DistilBertBackbone", "RobertaBackbone", "XLMRobertaBackbone")
_MOST_TOKENS, _FURTHEST_OFFSET = 512, 128
_MPNET_LAYERS = {
    "query": "attention.attn.q",
    "key": "attention.attn.k",
    "value": "attention.attn.v",
    "mix": "attention.attn.o",
    "attention_norm": "attention.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "hidden_norm": "output.LayerNorm",
}
_MODERNBERT_LAYERS = {
    "query key value": "attn.Wqkv",
    "mix": "attn.Wo",
    "attention_norm": "attn_norm",
    "widen gate": "mlp.Wi",
    "narrow": "mlp.Wo",
    "hidden_norm": "mlp_norm",
}


class Config(TypedDict, total=False):
    """What is read of a `config.json` of the Transformers library. Each model has some of it."""

    model_type: str
    vocab_size: int
    max_position_embeddings: int
    num_hidden_layers: int
    num_attention_heads: int
    hidden_size: int
    intermediate_size: int
    hidden_act: str
    hidden_activation: str
    layer_norm_eps: float
    norm_eps: float
    layer_types: list[str]
    global_attn_every_n_layers: int
    local_attention: int
    rope_parameters: dict[str, dict[str, float]]
    global_rope_theta: float
    local_rope_theta: float | None


def layer_count(backbone: keras.Model) -> int | None:
    """Return the number of a text backbone's layers, if `as_transformer` can take it."""
    if isinstance(backbone, Transformer):
        return backbone.architecture["layers"]
    return len(backbone.transformer_layers) if type(backbone).__name__ in _LIKE_BERT else None


def as_transformer(backbone: keras.Model, layers: int) -> Transformer:
    """Return a new transformer that gives a backbone's token vectors after so many layers."""
    if isinstance(backbone, Transformer):
        return backbone.first_layers(layers)
    tables = getattr(backbone, "embeddings", backbone)
    (words,), (positions,) = (
        each.get_weights() for each in (tables.token_embedding, tables.position_embedding)
    )
    if segments := getattr(backbone, "segment_embedding", None):
        positions = positions + segments.get_weights()[0][0]
    weights = {"words": words, "positions": positions}
    weights |= _pairs(["first_norm"], backbone.embeddings_layer_norm.get_weights())
    names = ["query", "key", "value", "mix", "attention_norm", "widen", "narrow", "hidden_norm"]
    blocks = backbone.transformer_layers[:layers]
    for layer, block in enumerate(blocks):
        arrays = [w for part in internals.transformer_parts(block) for w in part.get_weights()]
        weights |= _pairs([f"{name}{layer}" for name in names], arrays)
    architecture: Architecture = {
        "vocabulary": len(words),
        "most_tokens": len(positions),
        "layers": layers,
        "heads": backbone.num_heads,
        "width": backbone.hidden_dim,
        "hidden_width": backbone.intermediate_dim,
        "activation": blocks[0].activation.__name__,
        "epsilon": blocks[0].layer_norm_epsilon,
    }
    return Transformer.of(architecture, weights)


def _pairs(names: list[str], arrays: list[np.ndarray]) -> Weights:
    keys = [f"{name}_{part}" for name in names for part in ("kernel", "bias")]
    return dict(zip(keys, arrays, strict=True))


def is_ours(config: Config) -> bool:
    """Say whether `load` can read the model that has this `config.json`."""
    return config.get("model_type") in _READERS and _activation(config) in ACTIVATIONS


def load(folder: str, config: Config) -> Transformer:
    """Read a model of the Transformers library from its safetensors."""
    from safetensors.numpy import load_file

    stored = {
        name.removeprefix("mpnet.").removeprefix("model."): array
        for file in Path(folder).glob("model*.safetensors")
        for name, array in load_file(file).items()
    }
    return _READERS[config["model_type"]](config, stored)


def _activation(config: Config) -> str:
    return str(config.get("hidden_activation") or config.get("hidden_act"))


def _sizes(config: Config, most_tokens: int, epsilon: float) -> Architecture:
    return {
        "vocabulary": config["vocab_size"],
        "most_tokens": min(most_tokens, _MOST_TOKENS),
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "width": config["hidden_size"],
        "hidden_width": config["intermediate_size"],
        "activation": _activation(config),
        "epsilon": epsilon,
    }


def _renamed(stored: Weights, names: Mapping[str, str], layer: int | str = "") -> Weights:
    """Return PyTorch's layers under our names. Several names in a key share one stored layer."""
    found: Weights = {}
    for ours, theirs in names.items():
        for part, key in (("kernel", "weight"), ("bias", "bias")):
            if (array := stored.get(f"{theirs}.{key}")) is not None:
                pieces = zip(ours.split(), np.split(array, len(ours.split())), strict=True)
                found |= {f"{name}{layer}_{part}": piece.T for name, piece in pieces}
    return found


def _layers(stored: Weights, names: Mapping[str, str], prefix: str, count: int) -> Weights:
    found: Weights = {}
    for k in range(count):
        found |= _renamed(stored, {a: f"{prefix}.{k}.{b}" for a, b in names.items()}, k)
    return found


def _mpnet(config: Config, stored: Weights) -> Transformer:
    skipped = 2  # Positions count from after the padding token's id.
    sizes = _sizes(config, config["max_position_embeddings"] - skipped, config["layer_norm_eps"])
    longest, biases = sizes["most_tokens"], stored["encoder.relative_attention_bias.weight"]
    weights = {
        "words": stored["embeddings.word_embeddings.weight"],
        "positions": stored["embeddings.position_embeddings.weight"][skipped:][:longest],
        "offsets": biases[_buckets(np.arange(1 - longest, longest), len(biases))],
        **_renamed(stored, {"first_norm": "embeddings.LayerNorm"}),
        **_layers(stored, _MPNET_LAYERS, "encoder.layer", sizes["layers"]),
    }
    return Transformer.of({**sizes, "has_offsets": True}, weights)


def _buckets(offsets: np.ndarray, count: int) -> np.ndarray:
    """Give short distances a bucket each, and longer ones buckets of growing width, as T5 does."""
    side, exact, distances = count // 2, count // 4, abs(offsets)
    growth = np.log2(np.maximum(distances, 1) / exact) / np.log2(_FURTHEST_OFFSET / exact)
    wide = np.minimum(exact + (growth * (side - exact)).astype(int), side - 1)
    return side * (offsets > 0) + np.where(distances < exact, distances, wide)


def _modernbert(config: Config, stored: Weights) -> Transformer:
    sizes = _sizes(config, config["max_position_embeddings"], config["norm_eps"])
    # Transformers 5 lists the kinds of layer, and earlier versions give a period.
    kinds = config.get("layer_types") or [
        "sliding_attention" if k % config["global_attn_every_n_layers"] else "full_attention"
        for k in range(sizes["layers"])
    ]
    bases = config.get("rope_parameters") or {
        "full_attention": {"rope_theta": config["global_rope_theta"]},
        "sliding_attention": {
            "rope_theta": config["local_rope_theta"] or config["global_rope_theta"]
        },
    }
    sizes["is_gated"] = True
    sizes["rotations"] = [float(bases[kind]["rope_theta"]) for kind in kinds]
    sizes["reaches"] = [
        None if kind == "full_attention" else config["local_attention"] // 2 for kind in kinds
    ]
    weights = {
        "words": stored["embeddings.tok_embeddings.weight"],
        "attention_norm0_kernel": np.ones(sizes["width"]),  # The first layer does not use it.
        **_renamed(stored, {"first_norm": "embeddings.norm", "last_norm": "final_norm"}),
        **_layers(stored, _MODERNBERT_LAYERS, "layers", sizes["layers"]),
    }
    return Transformer.of(sizes, weights)


_READERS: dict[str, Callable[[Config, Weights], Transformer]] = {
    "mpnet": _mpnet,
    "modernbert": _modernbert,
}
