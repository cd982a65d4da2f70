"""From an encoder's name to its network, pooled and prompted as its authors' files say."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypedDict

import keras
import numpy as np
import tensorflow as tf

from dela_tf import internals
from dela_tf.embedders import architectures, catalogue, siglip
from dela_tf.embedders.networks import EmbeddingNetwork, PictureNetwork, TextNetwork
from dela_tf.embedders.own_tokenizer import OwnTokenizer
from dela_tf.features.token_ids import end_ids
from dela_tf.support.errors import InputError, listing, notify, quote
from dela_tf.support.files import read_json

_POOLINGS = {
    **{name: name for name in ("mean", "cls", "max", "lasttoken")},
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean",  # The same direction, which is all that is kept.
    "cls_token": "cls",
    "max_tokens": "max",
    "last": "lasttoken",
}
_ACTIVATIONS = {"Identity": "linear", "Tanh": "tanh", "ReLU": "relu", "GELU": "gelu"}
_E5 = re.compile(r"(?i)(^|[\W_])e5[-_](small|base|large)")  # Only its card states its prompt.

_NORMALIZER_SETTINGS = {
    "lowercase": "do_lower_case",
    "strip_accents": "strip_accents",
    "handle_chinese_chars": "tokenize_chinese_chars",
}
_HUB_NAME = re.compile(r"[\w-][\w.-]*/[\w-][\w.-]*(@\S+)?")
_WEIGHTS = ["model*.safetensors*", "model*.weights.*"]
_HUB = "hf://"
_WANTED_FILES = [
    *("config.json", "*_config.json", "1_Pooling/*", "tokenizer.json", "vocab.*", "merges.txt"),
    *("*.model", "image_converter.json", "assets/*"),
    *("README.md", "added_tokens.json"),
    *("modules.json", "config_*.json", "task.json", "*_Dense/*.json", "*_Dense/*.safetensors"),
]
_LONGEST_WORD = 100  # BERT reads a word of more characters as unknown.
_MOST_TOKENS, _PICTURE_SIDE = 256, 224


class Projection(TypedDict):
    """A dense layer after the pooling."""

    inputs: int
    units: int
    activation: str


class _AddedToken(TypedDict):
    id: int
    content: str
    special: bool


class SentenceRecipe(NamedTuple):
    """The pooling, the text that precedes each row, and any projections with their weights."""

    pooling: str
    prompt: str
    projections: list[Projection]
    weights: list[np.ndarray]


def stored(source: str, file: str) -> Any:
    """Return what `read_json` makes of a file beside the weights, or nothing if there is none."""
    return read_json(path) if (path := Path(source, file)).is_file() else {}


def sentence_recipe(source: str) -> SentenceRecipe:
    """Read a folder of sentence-transformers or of KerasHub, and refuse what we cannot follow."""
    modules = [(m["type"].rpartition(".")[2], m["path"]) for m in stored(source, "modules.json")]
    if others := {kind for kind, _ in modules} - {"Transformer", "Pooling", "Dense", "Normalize"}:
        raise _unsupported(f"the modules {listing(sorted(others))}")
    config = stored(source, f"{dict(modules).get('Pooling', '1_Pooling')}/config.json")
    prompt, projections, weights = _prompt(source), [], []
    if prompt and not config.get("include_prompt", True):
        raise _unsupported("a prompt that its pooling leaves out")
    for folder in (Path(source, path) for kind, path in modules if kind == "Dense"):
        projection, arrays = _projection(folder)
        projections.append(projection)
        weights += arrays
    config = config or stored(source, "task.json").get("config", {})
    return SentenceRecipe(_pooling(config), prompt, projections, weights)


def _pooling(config: Mapping[str, str | list[str]]) -> str:
    flags = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    stated = config.get("pooling_mode") or [key.removeprefix("pooling_mode_") for key in flags]
    modes = [stated] if isinstance(stated, str) else stated or ["mean"]
    if len(modes) > 1 or modes[0] not in _POOLINGS:
        raise _unsupported(f"the pooling {listing(modes)}")
    return _POOLINGS[modes[0]]


def _prompt(source: str) -> str:
    settings = stored(source, "config_sentence_transformers.json")
    prompts = settings.get("prompts") or {}
    origin = f"{Path(source).parts[-3:]} {stored(source, 'config.json').get('_name_or_path')}"
    if (card := Path(source, "README.md")).is_file():  # It names the model, whatever the folder.
        origin += " ".join(
            re.findall(r"(?m)^(?:# |- name: ).*", card.read_text("utf-8", "replace"))
        )
    usual = "query: " * bool(_E5.search(origin))
    return prompts.get(settings.get("default_prompt_name") or "classification") or usual


def _projection(folder: Path) -> tuple[Projection, list[np.ndarray]]:
    from safetensors.numpy import load_file

    activation = stored(str(folder), "config.json")["activation_function"].rpartition(".")[2]
    if activation not in _ACTIVATIONS or not (file := folder / "model.safetensors").is_file():
        raise _unsupported(f"a layer {folder.name} without safetensors, or with {activation}")
    arrays = load_file(file)
    units, inputs = arrays["linear.weight"].shape
    weights = [arrays["linear.weight"].T, arrays.get("linear.bias", np.zeros(units))]
    return {"inputs": inputs, "units": units, "activation": _ACTIVATIONS[activation]}, weights


def _unsupported(what: str) -> InputError:
    return InputError(
        f"The encoder has {what}, which dela_tf cannot reproduce; `dela encoders` lists some that "
        "work."
    )


class Preset(NamedTuple):
    """A loaded encoder. One for pictures has no tokenizer."""

    name: str
    network: EmbeddingNetwork
    tokenizer: keras.Layer | None


def keras_hub() -> ModuleType:
    """Import KerasHub, or say how to get it."""
    try:
        import keras_hub
    except ImportError as error:
        raise InputError(
            f"Pretrained encoders need KerasHub, which does not import ({quote(error)}); install "
            "this package with its `pretrained` extra, as in: pip install '.[pretrained]'"
        ) from None
    return keras_hub


@lru_cache(maxsize=4)
def load_preset(name: str) -> Preset:
    """Load one of our short names, a name on the hub, a KerasHub preset or a local folder.

    The result is shared by all callers, so its weights must not be changed.
    """
    hub = keras_hub()
    source = local_source(name, hub)
    try:
        is_ours = architectures.is_ours(config := stored(source, "config.json"))
        # DINOv2 would otherwise expect 518 pixels a side, at five times the cost.
        shape = {"image_shape": (_PICTURE_SIDE, _PICTURE_SIDE, 3)}
        resized = shape if "dinov2" in f"{source}{config.get('model_type')}".lower() else {}
        if is_siglip := config.get("model_type") == "siglip":
            backbone = siglip.picture_tower(source, hub)
        elif is_ours:
            backbone = architectures.load(source, config)
        else:
            backbone = hub.models.Backbone.from_preset(source, dtype="float32", **resized)
        if is_ours or (isinstance(backbone.input, dict) and "token_ids" in backbone.input):
            preset = Preset(name, *_text_parts(source, backbone, hub))
        else:
            kind = siglip.SiglipNetwork if is_siglip else PictureNetwork
            options = _picture_options(source, backbone, hub)
            options |= {"eight_bits": True} if is_siglip else {}
            preset = Preset(name, kind(backbone, options), None)
        preset.network.traced.get_concrete_function()
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        if isinstance(error, OSError) and not os.path.isdir(source):
            raise _unreachable(name, error) from None
        raise InputError(
            f"{name!r} cannot be loaded as a text or picture encoder "
            f"({quote(error, limit=150)}); `dela encoders` lists some that work."
        ) from None
    return preset


def embed_captions(name: str, texts: Sequence[str]) -> np.ndarray:
    """Embed texts by a SigLIP's text tower, (texts, width). No RUN holds that tower."""
    hub = keras_hub()
    return siglip.text_embeddings(local_source(name, hub), texts, hub)


def local_source(name: str, hub: ModuleType) -> str:
    """Return what to give KerasHub. A model on the hub is fetched here, to pin its revision."""
    if name in catalogue.ENCODERS:
        name = _HUB + catalogue.ENCODERS[name].repository
    elif os.path.isdir(folder := os.path.expanduser(name)):
        return folder
    if not (name.startswith(_HUB) or _HUB_NAME.fullmatch(name)):
        if name in hub.models.Backbone.presets or "://" in name:
            return name
        raise InputError(
            f"There is no encoder {quote(name)}; give one of {listing(catalogue.ENCODERS)}, "
            "OWNER/MODEL on the Hugging Face hub, a KerasHub preset, or a folder."
        )
    try:
        return _snapshot(*name.removeprefix(_HUB).partition("@")[::2])
    except InputError:
        raise
    except Exception as error:  # The hub's HTTP client has error classes of its own.
        raise _unreachable(name, error) from None


def _snapshot(repository: str, revision: str) -> str:
    """Return a model's folder. The hub is asked only if the weights are not on this machine."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    pinned = {entry.repository: entry.revision for entry in catalogue.ENCODERS.values()}
    fetch = partial(snapshot_download, repository, revision=revision or pinned.get(repository))
    with suppress(OSError):
        folder = fetch(local_files_only=True, allow_patterns=_WEIGHTS)
        if any(any(Path(folder).glob(pattern)) for pattern in _WEIGHTS):
            return str(folder)
    notify(f"Downloading the encoder {repository} from the Hugging Face hub.")
    with disable_progress_bars():
        folder = fetch(allow_patterns=_WANTED_FILES)
    kind = (config := stored(folder, "config.json")).get("model_type")
    if not (
        kind in (None, "siglip") or architectures.is_ours(config) or internals.converts(folder)
    ):
        raise _unsupported(f"the architecture {quote(kind)}")
    sentence_recipe(folder)
    return str(fetch(allow_patterns=_WEIGHTS))


def _unreachable(name: str, error: Exception) -> InputError:
    return InputError(
        f"The encoder {name!r} could not be fetched ({type(error).__name__}); check its name and "
        "the network, or copy its files to a folder and give that to --encoder."
    )


def _text_parts(
    source: str, backbone: keras.Model, hub: ModuleType
) -> tuple[TextNetwork, keras.Layer]:
    described, pieces = stored(source, "tokenizer.json"), Path(source, "sentencepiece.bpe.model")
    # As in Transformers, the tokenizer's configuration overrides its normalizer.
    stated = described.get("normalizer") or {}
    original = {new: stated[old] for old, new in _NORMALIZER_SETTINGS.items() if old in stated}
    original |= stored(source, "tokenizer_config.json")
    is_ours = isinstance(backbone, architectures.Transformer)
    whole = Path(source, "tokenizer.json").read_text("utf-8") if is_ours else ""
    if pieces.is_file():  # KerasHub would look for BERT's vocabulary.
        tokenizer = hub.tokenizers.XLMRobertaTokenizer(pieces.read_bytes())
    elif (model := described.get("model", {})).get("type") == "WordPiece":
        vocabulary = sorted(model["vocab"], key=model["vocab"].get)  # There may be no `vocab.txt`.
        tokenizer = hub.tokenizers.BertTokenizer(vocabulary, original.get("do_lower_case", True))
    elif model.get("merges") and isinstance(backbone, hub.models.RobertaBackbone):
        merges = [pair if isinstance(pair, str) else " ".join(pair) for pair in model["merges"]]
        tokenizer = hub.tokenizers.RobertaTokenizer(model["vocab"], merges, **internals.GRAPH_ONLY)
    elif is_ours:
        tokenizer = OwnTokenizer(whole)
    else:
        tokenizer = hub.tokenizers.Tokenizer.from_preset(source)
    if is_ours:
        start, end = end_ids(whole)
    else:
        start, end = int(tokenizer.start_token_id), int(tokenizer.end_token_id)
    is_bert, lower = isinstance(tokenizer, hub.tokenizers.WordPieceTokenizer), False
    if is_bert:
        # BERT lowers the case and strips accents. KerasHub folds the case, which turns "ß" into
        # "ss", and keeps the accents.
        lower, tokenizer.lowercase = tokenizer.lowercase, False
        stated = original.get("strip_accents")
        tokenizer.strip_accents = lower if stated is None else stated
    sentence, recipe = stored(source, "sentence_bert_config.json"), sentence_recipe(source)
    longest = sentence.get("max_seq_length") or _MOST_TOKENS
    lower = lower or bool(sentence.get("do_lower_case"))
    options = {
        "pooling": recipe.pooling,
        "prompt": recipe.prompt,
        "projections": recipe.projections,
        "longest_word": _LONGEST_WORD if is_bert else None,
        "most_tokens": min(longest, getattr(backbone, "max_sequence_length", None) or longest),
        "bert_cleaning": is_bert,
        "lowercase": lower,
        "start": start,
        "end": end,
    }
    if not isinstance(tokenizer, OwnTokenizer) and (added := _added_tokens(source, described)):
        options["added_tokens"] = {(t.lower() if lower else t): k for t, k in added.items()}
    if is_bert and not original.get("tokenize_chinese_chars", True):
        options["splits_chinese"] = False
    if prompt := (recipe.prompt.lower() if lower else recipe.prompt).rstrip():
        count = tf.function(lambda texts: tf.size(tokenizer.tokenize(texts).flat_values))
        options["prompt_tokens"] = int(count(tf.constant([prompt])))
    network = TextNetwork(backbone, options)
    for weight, values in zip(network.own_weights, recipe.weights, strict=True):
        weight.assign(values)
    return network, tokenizer


def _added_tokens(source: str, described: Mapping[str, list[_AddedToken]]) -> dict[str, int]:
    """Return the ids of the tokens that were added to a vocabulary.

    Special tokens, such as `[SEP]`, are left out: in a user's text they are ordinary words.
    """
    if not described:
        added = stored(source, "added_tokens.json").items()
        return {token: k for token, k in added if not re.fullmatch(r"\[[A-Z]+\]|</?\w+>", token)}
    return {t["content"]: t["id"] for t in described.get("added_tokens", ()) if not t["special"]}


def _picture_options(source: str, backbone: keras.Model, hub: ModuleType) -> dict[str, object]:
    (given,) = keras.tree.flatten(backbone.input)
    size = list(given.shape[1:3])
    if "image_mean" in (stated := stored(source, "preprocessor_config.json")):
        pairs = list(zip(stated["image_mean"], stated["image_std"], strict=True))
        scale, offset = [1 / 255 / std for _, std in pairs], [-mean / std for mean, std in pairs]
    else:
        converter = hub.layers.ImageConverter.from_preset(source)
        scale, offset = converter.scale or [1.0], converter.offset or [0.0]
        size = size if all(size) else list(converter.image_size or size)
    return {"size": [side or _PICTURE_SIDE for side in size], "scale": scale, "offset": offset}
