"""The REST and gRPC clients, against small servers that speak TF Serving's protocols."""

import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc

from export.clients import grpc_client, rest_client

TYPES = {"age": tf.float32, "zip": tf.string}
ROWS = [
    {"age": None, "ZIP": 2134.0},
    {"age": 3, "zip": None},
    {"age": 1, "zip": "\u212b"},
    {"age": 2, "zip": True},
]
ZIPS = ["2134", "", "\xc5", "true"]


class Rest(BaseHTTPRequestHandler):
    def do_GET(self):
        inputs = {"age": {"dtype": "DT_FLOAT"}, "zip": {"dtype": "DT_STRING"}}
        signatures = {"signature_def": {"serving_default": {"inputs": inputs}}}
        self.reply(200, {"metadata": {"signature_def": signatures}})

    def do_POST(self):
        rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["instances"]
        if self.path == "/v1/models/tickets:predict":
            self.reply(200, {"predictions": rows})
        else:
            self.reply(404, {"error": "Servable not found"})

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def test_the_rest_client():
    with HTTPServer(("127.0.0.1", 0), Rest) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        sent = rest_client.predict(ROWS, address, "tickets")
        with pytest.raises(OSError, match="Servable not found"):
            rest_client.predict(ROWS, address, "other")
        with pytest.raises(ValueError, match="one value for 'zip'"):
            rest_client.predict([{"age": 1}], address, "tickets")
        server.shutdown()
    assert [row["zip"] for row in sent] == ZIPS and math.isnan(sent[0]["age"])


class Grpc(prediction_service_pb2_grpc.PredictionServiceServicer):
    def GetModelMetadata(self, request, context):
        signatures = get_model_metadata_pb2.SignatureDefMap()
        for name, dtype in TYPES.items():
            signatures.signature_def["serving_default"].inputs[name].dtype = dtype.as_datatype_enum
        reply = get_model_metadata_pb2.GetModelMetadataResponse()
        reply.metadata["signature_def"].Pack(signatures)
        return reply

    def Predict(self, request, context):
        large = tf.make_tensor_proto(np.ones(2_000_000, np.float32))
        return predict_pb2.PredictResponse(outputs={**request.inputs, "scores": large})


def test_the_grpc_client():
    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Grpc(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        sent = grpc_client.predict(ROWS, f"127.0.0.1:{port}", "tickets")
    finally:
        server.stop(None)
    assert [value.decode() for value in sent["zip"]] == ZIPS
    np.testing.assert_equal(sent["age"], [np.nan, 3, 1, 2])
    assert sent["scores"].size == 2_000_000
