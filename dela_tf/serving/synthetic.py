"""Made-up requests, for warm-up, checks and examples. No row of a user's data is among them."""

from typing import Any

import numpy as np
import tensorflow as tf

from dela_tf.layers.encoders.input_encoder import MATRIX_INPUT
from dela_tf.serving import signatures
from dela_tf.serving.servable import Servable

Arrays = dict[str, np.ndarray]
_FILLED_PER_ROW = 20
_TERMS_PER_TEXT = 6


def make_inputs(servable: Servable, rows: int, gaps: bool = False, seed: int = 0) -> Arrays:
    """Random values on each column's scale. With `gaps`, some are missing or were never seen."""
    random, spec = np.random.default_rng(seed), servable.encoder.spec
    values: dict[str, Any] = {}
    if spec["numbers"]:
        numbers = _numbers(spec["numbers"], rows, random)
        if gaps:
            numbers[np.arange(0, rows, 3), random.integers(numbers.shape[1])] = np.nan
        names = spec["numbers"].get("columns")
        values |= dict(zip(names, numbers.T, strict=True)) if names else {MATRIX_INPUT: numbers}
    elif spec["shape"] is not None:
        values[MATRIX_INPUT] = random.random((rows, *spec["shape"]), np.float32)
    strangers = ["", "never seen \u00e9\u4e2d"] if gaps else []

    def pick(options: list[str], count: int) -> list[str]:
        options = [*options, *strangers] or [""]
        return [options[index] for index in random.integers(len(options), size=count)]

    if categories := spec["categories"]:
        for name, known in zip(categories["columns"], categories["vocabularies"], strict=True):
            values[name] = _strings(pick(known[:20], rows))
    for text in spec["texts"]:
        terms = [term for term in text["vocabulary"][:200] if not term.endswith("~")]  # No stems.
        texts = [" ".join(pick(terms, _TERMS_PER_TEXT)) for _ in range(rows)]
        values[text["column"]] = _strings([*texts[:-1], ""] if gaps and rows > 1 else texts)
    return {name: values[column] for name, column in servable.columns.items()}


def _strings(texts: list[str]) -> np.ndarray:
    return np.array([text.encode() for text in texts], dtype=object)


def _numbers(spec: dict[str, Any], rows: int, random: np.random.Generator) -> np.ndarray:
    center, scale = np.array(spec["center"]), np.array(spec["scale"])
    spread = np.divide(0.3, scale, out=np.ones_like(scale), where=scale > 0)
    drawn = center + spread * random.standard_normal((rows, len(scale)))
    if not center.any():  # As sparse as such data tends to be.
        drawn = abs(drawn) * (random.random(drawn.shape) < _FILLED_PER_ROW / len(scale))
    numbers = np.zeros((rows, spec["width"]), np.float32)
    numbers[:, spec["keep"] or slice(None)] = drawn
    return numbers


def request_for(signature: str, inputs: Arrays) -> Arrays:
    """The same rows as that signature's inputs."""
    if signature == signatures.EXAMPLES:
        rows = zip(*inputs.values(), strict=True)
        examples = [_example(dict(zip(inputs, row, strict=True))) for row in rows]
        return {"examples": np.array(examples, dtype=object)}
    if signature == signatures.SPARSE:
        dense = inputs[MATRIX_INPUT]
        most = max(1, np.count_nonzero(dense, axis=1).max())
        order = np.argsort(dense == 0, axis=1, kind="stable")[:, :most]
        values = np.take_along_axis(dense, order, axis=1)
        return {"indices": np.where(values != 0, order, -1).astype(np.int64), "values": values}
    return inputs


def _example(row: dict[str, Any]) -> bytes:
    example = tf.train.Example()
    for name, value in row.items():
        feature = example.features.feature[name]
        if isinstance(value, bytes):
            feature.bytes_list.value.append(value)
        else:
            feature.float_list.value.extend(np.ravel(value).tolist())
    return example.SerializeToString()


def rest_body(servable: Servable) -> dict[str, Any]:
    """A REST request of one row for the default signature."""

    def plain(value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode()
        return [plain(item) for item in value] if np.ndim(value) else float(f"{value:.4g}")

    return {
        "instances": [{name: plain(rows[0]) for name, rows in make_inputs(servable, 1).items()}]
    }
