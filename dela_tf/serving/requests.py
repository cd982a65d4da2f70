"""Made-up requests, for warm-up, checks and examples. No row of a user's data is among them.

The few fields are encoded here, so that exporting does not need `tensorflow-serving-api`, whose
releases are each tied to one of TensorFlow.
"""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dela_tf.data.tables.pictures import is_picture
from dela_tf.encoders.base import Arrays
from dela_tf.encoders.matrix import MATRIX_INPUT
from dela_tf.serving import signatures
from dela_tf.serving.servable import Servable

WARMUP_FILE = Path("assets.extra", "tf_serving_warmup_requests")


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
        values = np.array([value], object) if isinstance(value, bytes) else np.ravel(value)
        if values.dtype.kind in "biu":
            feature.int64_list.value.extend(values.astype(int).tolist())
        else:
            (feature.float_list if values.dtype.kind == "f" else feature.bytes_list).value.extend(
                values
            )
    return example.SerializeToString()


def rest_body(servable: Servable) -> dict[str, Any]:
    """A REST request of one row for the default signature."""

    def plain(value: Any) -> Any:
        if isinstance(value, bytes):
            return (
                {"b64": base64.b64encode(value).decode()} if is_picture(value) else value.decode()
            )
        if np.ndim(value):
            return [plain(item) for item in value]
        return float(f"{value:.4g}") if value.dtype.kind == "f" else value.item()

    return {"instances": [{name: plain(rows[0]) for name, rows in servable.sample(1).items()}]}


def write_warmup(folder: Path, requests: Iterable[tuple[str, dict[str, np.ndarray]]]) -> None:
    """Write one record for each (signature, inputs)."""
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for signature, inputs in requests:
            request = _field(1, _field(3, signature.encode()))  # model_spec.signature_name
            for name, value in inputs.items():
                tensor = tf.make_tensor_proto(value).SerializeToString()
                request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs
            writer.write(_field(6, _field(1, request)))  # predict_log.request


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protobuf field."""
    head, size = bytearray([number << 3 | 2]), len(payload)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + payload
