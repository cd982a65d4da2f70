"""How a text model's authors turn its tokens into one embedding, as its files say."""

import re
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from dela_tf.errors import InputError, listing
from dela_tf.files import Json, read_json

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


class Projection(TypedDict):
    """A dense layer after the pooling."""

    inputs: int
    units: int
    activation: str


class SentenceRecipe(NamedTuple):
    """The pooling, the text that precedes each row, and any projections with their weights."""

    pooling: str
    prompt: str
    projections: list[Projection]
    weights: list[np.ndarray]


def stored(source: str, file: str) -> Json:
    """Return the contents of a JSON file beside the weights, or nothing if there is none."""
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


def _pooling(config: Json) -> str:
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
