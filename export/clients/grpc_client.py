"""Query TF Serving over gRPC: `python grpc_client.py BASE/1/assets.extra/request.json`.

Needs `tensorflow-serving-api`.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


def predict(rows: list[dict[str, Any]], address: str, model: str) -> dict[str, np.ndarray]:
    """The arrays `scores`, `predicted` and `labels` for rows of inputs."""
    request = predict_pb2.PredictRequest()
    request.model_spec.name = model
    for name, first in rows[0].items():
        dtype = tf.string if isinstance(first, str) else tf.float32
        request.inputs[name].CopyFrom(tf.make_tensor_proto([row[name] for row in rows], dtype))
    with grpc.insecure_channel(address) as channel:
        reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 30)
    return {name: tf.make_ndarray(tensor) for name, tensor in reply.outputs.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("request", type=Path, help="a file as for the REST client")
    parser.add_argument("address", nargs="?", default="localhost:8500")
    parser.add_argument("model", nargs="?", default="tags")
    given = parser.parse_args()
    outputs = predict(
        json.loads(given.request.read_bytes())["instances"], given.address, given.model
    )
    for labels in outputs["labels"]:
        print([label.decode() for label in labels if label])
