"""SigLIP, whose pictures and texts share one space, converted to KerasHub's layers."""

import hashlib
import re
import string
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import keras
import numpy as np
import tensorflow as tf

from dela_tf.embedders.cache import EmbeddingCache
from dela_tf.embedders.networks import PictureNetwork, grid_means, unit_length
from dela_tf.support.files import read_json

_PROMPT, _TEXTS_A_BATCH, _END = "a photo of {}.", 8, 1
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
# A configuration leaves out whatever it shares with the base model.
_BASE = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "patch_size": 16,
    "image_size": 224,
    "vocab_size": 32_000,
    "max_position_embeddings": 64,
}
Weights = Callable[[str], np.ndarray]


@keras.saving.register_keras_serializable(package="dela_tf")
class SiglipNetwork(PictureNetwork):
    """The picture tower. Each cell of the grid passes its head alone, to compare with texts."""

    def embedded(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        tower = self.backbone
        x = tower.embedding(pixels)
        for block in tower.encoder_layers:
            x = block(x)
        x = tower.post_layer_norm(x)
        cells = grid_means(x, *[tower.image_shape[0] // tower.patch_size] * 2)
        alone = tower.head(tf.cast(tf.reshape(cells, (-1, 1, x.shape[2])), x.dtype))
        return unit_length(tower.head(x)), tf.reshape(unit_length(alone), (-1, *cells.shape[1:]))

    @property
    def is_transformer(self) -> bool:
        return True


def picture_tower(folder: str, hub: ModuleType) -> keras.Model:
    """Build the picture tower from a folder of Transformers' files."""
    config, weights = _part(folder, "vision")
    side = config["image_size"]
    tower = hub.models.SigLIPVisionEncoder(
        config["patch_size"], **_sizes(config), image_shape=(side, side, 3), dtype="float32"
    )
    patches, head = "embeddings.patch_embedding", tower.head
    kernel = weights(f"{patches}.weight").transpose(2, 3, 1, 0)
    tower.embedding.patch_embedding.set_weights([kernel, weights(f"{patches}.bias")])
    _port_body(tower, weights, "post_layernorm")
    head.probe.assign(weights("head.probe"))
    joined = (np.split(weights(f"head.attention.in_proj_{n}"), 3) for n in ("weight", "bias"))
    projections = [*zip(*joined, strict=True), _pair(weights, "head.attention.out_proj")]
    _port(head.attention, projections)
    _port(head.layer_norm, [_pair(weights, "head.layernorm")])
    _port(head.mlp, [_pair(weights, f"head.mlp.fc{k}") for k in (1, 2)])
    return tower


def text_embeddings(folder: str, texts: Sequence[str], hub: ModuleType) -> np.ndarray:
    """Embed texts as they are, (texts, width). The tower is loaded only for what is not cached."""
    file = Path(folder, "model.safetensors").resolve()
    identity = hashlib.sha256(f"{file} {file.stat().st_mtime_ns}".encode()).hexdigest()
    with EmbeddingCache(identity) as cache:
        keys = {text: hashlib.sha256(text.encode()).hexdigest() for text in texts}
        found = {text: stored[0] for text, key in keys.items() if (stored := cache.get(key))}
        if new := [text for text in keys if text not in found]:
            found |= zip(new, text_tower(folder, hub)(new), strict=True)
            cache.put([(keys[text], found[text], np.zeros(0, np.float16)) for text in new])
    return np.array([found[text] for text in texts])


def captions(texts: Sequence[str]) -> list[str]:
    """Put labels' words as the captions that SigLIP was trained on."""
    return [_PROMPT.format(text) for text in texts]


def text_tower(folder: str, hub: ModuleType) -> Callable[[list[str]], np.ndarray]:
    """Load the text tower, as a function from texts to their embeddings, (texts, width)."""
    config, weights = _part(folder, "text")
    length = config["max_position_embeddings"]
    tower = hub.models.SigLIPTextEncoder(
        config["vocab_size"],
        config["hidden_size"],
        **_sizes(config),
        max_sequence_length=length,
        dtype="float32",
    )
    tower.embedding.token_embedding.set_weights([weights("embeddings.token_embedding.weight")])
    _port_body(tower, weights, "final_layer_norm")
    _port(tower.head, [_pair(weights, "head")])
    token_ids = caption_tokenizer(folder, length, hub)
    embed = tf.function(
        lambda ids: unit_length(tower({"token_ids": ids})), jit_compile=True, autograph=False
    )

    def encode(texts: list[str]) -> np.ndarray:
        ids = token_ids([*texts, *[""] * (-len(texts) % _TEXTS_A_BATCH)])
        with ThreadPoolExecutor(2) as pool:  # One batch fills the gaps that the other leaves.
            parts = pool.map(embed, tf.split(ids, len(ids) // _TEXTS_A_BATCH))
            return np.concatenate(list(parts))[: len(texts)]

    return encode


def caption_tokenizer(
    folder: str, length: int, hub: ModuleType
) -> Callable[[list[str]], tf.Tensor]:
    """Return a function from texts to the ids that the text tower was trained on, (texts, length).

    The tower reads its last position and has no mask, so every text is filled to full length.
    SigLIP 2 has Gemma's tokenizer, which keeps punctuation and fills with 0.
    """
    is_first = (file := Path(folder, "spiece.model")).is_file()
    model = file if is_first else Path(folder, "tokenizer.model")
    tokenizer = hub.tokenizers.SentencePieceTokenizer(model.read_bytes())
    split = tf.function(tokenizer.tokenize, input_signature=[tf.TensorSpec((None,), tf.string)])

    def token_ids(texts: list[str]) -> tf.Tensor:
        plain = [text.lower() for text in texts]
        if is_first:
            plain = [" ".join(_PUNCTUATION.sub("", text).split()) for text in plain]
        ids = tf.concat(
            [split(tf.constant(plain))[:, : length - 1], tf.fill((len(texts), 1), _END)], 1
        )
        return ids.to_tensor(_END * is_first, shape=(len(texts), length))

    return token_ids


def _part(folder: str, name: str) -> tuple[dict[str, int], Weights]:
    """Return one tower's configuration, and a function that reads its weights by name."""
    from safetensors import safe_open

    config = _BASE | read_json(Path(folder, "config.json")).get(f"{name}_config", {})
    stored = safe_open(Path(folder, "model.safetensors"), "np")
    return config, lambda key: stored.get_tensor(f"{name}_model.{key}")


def _sizes(config: dict[str, int]) -> dict[str, int]:
    return {
        "hidden_dim": config["hidden_size"],
        "num_layers": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "intermediate_dim": config["intermediate_size"],
    }


def _port_body(tower: keras.Model, weights: Weights, last_norm: str) -> None:
    """Set what both towers have: the positions, the blocks and the last normalisation."""
    tower.embedding.position_embedding.set_weights(
        [weights("embeddings.position_embedding.weight")]
    )
    for number, block in enumerate(tower.encoder_layers):
        parts = {
            block.self_attn: [f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")],
            block.mlp: ["mlp.fc1", "mlp.fc2"],
            block.layer_norm1: ["layer_norm1"],
            block.layer_norm2: ["layer_norm2"],
        }
        for layer, names in parts.items():
            _port(layer, [_pair(weights, f"encoder.layers.{number}.{name}") for name in names])
    _port(tower.post_layer_norm, [_pair(weights, last_norm)])


def _pair(weights: Weights, name: str) -> tuple[np.ndarray, np.ndarray]:
    return weights(f"{name}.weight"), weights(f"{name}.bias")


def _port(layer: keras.Layer, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
    """Assign PyTorch's weights and biases, in the order of the layer's own."""
    arrays = (array for weight, bias in pairs for array in (weight.T, bias))
    for variable, array in zip(layer.weights, arrays, strict=True):
        variable.assign(array.reshape(variable.shape))
