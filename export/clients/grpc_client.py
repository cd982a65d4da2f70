"""Query TF Serving over gRPC: `python grpc_client.py BASE/1/assets.extra/request.json`.

Needs `tensorflow-serving-api`.
"""

import argparse
import json
import math
import sys
import unicodedata
from base64 import b64decode
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc


def cell(row: dict[str, Any], name: str, is_text: bool) -> Any:
    """Return a row's value for an input, as `dela predict` reads it. None is a missing value."""
    keys = [name] if name in row else [key for key in row if key.casefold() == name.casefold()]
    if len(keys) != 1:
        raise ValueError(f"A row needs one value for {name!r}; give None if it is missing.")
    value = row[keys[0]].tolist() if hasattr(row[keys[0]], "tolist") else row[keys[0]]
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "" if is_text else math.nan
    if not is_text or isinstance(value, bytes | dict):
        return value
    if isinstance(value, list | tuple):  # A list of categories.
        return "".join(f"{cell({name: item}, name, is_text)}|" for item in value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize(
        "NFC", str(value).lower() if isinstance(value, bool) else str(value)
    )


def is_record(row: Any) -> bool:
    """Say whether a row names its inputs."""
    return isinstance(row, dict) and list(row) != ["b64"]


def input_types(server: Any, model: str, rows: list[Any]) -> dict[str, tf.DType]:
    """Return each input's type, going by the rows if the server offers only `Predict`."""
    request = get_model_metadata_pb2.GetModelMetadataRequest(metadata_field=["signature_def"])
    request.model_spec.name = model
    signatures = get_model_metadata_pb2.SignatureDefMap()
    try:
        server.GetModelMetadata(request, 30).metadata["signature_def"].Unpack(signatures)
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.UNIMPLEMENTED:
            raise
        rows = [row if is_record(row) else {"features": row} for row in rows]
        texts = {key for row in rows for key in row if isinstance(row[key], str | bytes | dict)}
        return {key: tf.string if key in texts else tf.float32 for key in rows[0]}
    inputs = signatures.signature_def["serving_default"].inputs
    return {name: tf.as_dtype(spec.dtype) for name, spec in inputs.items()}


def predict(rows: list[Any], address: str, model: str) -> dict[str, np.ndarray]:
    """The arrays `scores`, `predicted` and `labels` for rows of inputs. Pictures are bytes."""
    request = predict_pb2.PredictRequest()
    request.model_spec.name = model
    with grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)]) as channel:
        server = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        types = input_types(server, model, rows := list(rows))
        if len(types) == 1:  # The rows may then be bare values, as over REST.
            rows = [row if is_record(row) else dict.fromkeys(types, row) for row in rows]
        for name, dtype in types.items():
            cells = [cell(row, name, dtype == tf.string) for row in rows]
            cells = [b64decode(c["b64"]) if isinstance(c, dict) else c for c in cells]
            request.inputs[name].CopyFrom(tf.make_tensor_proto(cells, dtype))
        reply = server.Predict(request, 30)
    return {name: tf.make_ndarray(tensor) for name, tensor in reply.outputs.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("request", type=Path, help="a file as for the REST client")
    parser.add_argument("address", nargs="?", default="localhost:8500")
    parser.add_argument("model", nargs="?", default="tickets")
    given = parser.parse_args()
    instances = json.loads(given.request.read_bytes())["instances"]
    try:
        outputs = predict(instances, given.address, given.model)
    except grpc.RpcError as error:
        sys.exit(f"Error: {error.details()}")
    for labels in outputs["labels"]:
        print([label.decode() for label in labels if label])
