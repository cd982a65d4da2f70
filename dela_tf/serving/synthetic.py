"""Made-up requests, for warm-up, checks and examples. No row of a user's data is among them."""

from typing import Any

import numpy as np
import tensorflow as tf

from dela_tf.encoders.base import Arrays
from dela_tf.encoders.matrix import MATRIX_INPUT
from dela_tf.serving import signatures
from dela_tf.serving.servable import Servable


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

    return {"instances": [{name: plain(rows[0]) for name, rows in servable.sample(1).items()}]}
