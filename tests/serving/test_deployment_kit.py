"""The files in `export/`, against TF Serving's own message definitions."""

import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import yaml
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    wrappers_pb2,
)
from tensorflow_serving.apis import prediction_log_pb2
from tensorflow_serving.config import model_server_config_pb2

from dela_tf.serving.commands import SERVING_IMAGE
from export.clients import grpc_client, rest_client

KIT = Path(__file__).parents[2] / "export"


def test_warm_up_records_are_prediction_logs_that_run(exported):
    folder = exported("table")
    served, seen = tf.saved_model.load(str(folder)).signatures, set()
    for record in tf.data.TFRecordDataset(folder / "assets.extra" / "tf_serving_warmup_requests"):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {
            name: tf.constant(tf.make_ndarray(value)) for name, value in request.inputs.items()
        }
        assert np.isfinite(served[request.model_spec.signature_name](**inputs)["scores"]).all()
        seen.add(request.model_spec.signature_name)
    assert seen == set(served)


def test_the_model_configuration_fits_the_compose_file():
    config = text_format.Parse(
        (KIT / "models.config").read_text(), model_server_config_pb2.ModelServerConfig()
    )
    service = yaml.safe_load((KIT / "compose.yaml").read_text())["services"]["serving"]
    base, *files = service["volumes"]
    assert config.model_config_list.config[0].base_path == base["target"]
    flags = yaml.safe_load((KIT / service["extends"]["file"]).read_text())["services"]
    for source, target, _ in (volume.split(":") for volume in files):
        assert (KIT / source).is_file()
        assert any(flag.endswith(f"={target}") for flag in flags["batching-true"]["command"])
    # The server does not start if it is given a batching file while batching is off.
    assert service["extends"]["service"] == "batching-${BATCHING:-false}"
    assert not any("batching" in flag for flag in flags["batching-false"]["command"])
    assert service["image"] == SERVING_IMAGE.replace(":", ":${TF_SERVING_TAG:-") + "}"


def test_the_batching_configuration_has_the_documented_form():
    # tensorflow-serving-api does not ship BatchingParameters, so its fields are declared here.
    file = descriptor_pb2.FileDescriptorProto(
        name="batching.proto", dependency=[wrappers_pb2.DESCRIPTOR.name]
    )
    fields = file.message_type.add(name="Batching").field
    wrapped = (
        "max_batch_size",
        "batch_timeout_micros",
        "max_enqueued_batches",
        "num_batch_threads",
    )
    for number, name in enumerate(wrapped, start=1):
        fields.add(
            name=name, number=number, type="TYPE_MESSAGE", type_name=".google.protobuf.Int64Value"
        )
    fields.add(name="pad_variable_length_inputs", number=5, type="TYPE_BOOL")
    declared = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    message = message_factory.GetMessageClass(declared.message_types_by_name["Batching"])()
    config = text_format.Parse((KIT / "batching.config").read_text(), message)
    assert min(getattr(config, name).value for name in wrapped) > 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not installed"
)
def test_the_real_server_over_rest_and_grpc(cases, exported):
    folder, rest, grpc = exported("matrix"), free_port(), free_port()
    rows = json.loads((folder / "assets.extra" / "request.json").read_bytes())["instances"] * 2
    expected = cases["matrix"][0].predict_proba([row["features"] for row in rows])
    flags = [f"--port={grpc}", f"--rest_api_port={rest}", "--model_name=tags", "--enable_batching"]
    flags += [
        f"--model_base_path={folder.parent}",
        f"--batching_parameters_file={KIT / 'batching.config'}",
    ]
    with subprocess.Popen(["tensorflow_model_server", *flags]) as server:
        try:
            for attempts_left in reversed(range(60)):
                try:
                    answers = rest_client.predict(rows, f"127.0.0.1:{rest}", "tags")
                    break
                except OSError:
                    assert attempts_left and server.poll() is None
                    time.sleep(1)
            np.testing.assert_allclose(
                [answer["scores"] for answer in answers], expected, atol=1e-5
            )
            outputs = grpc_client.predict(rows, f"127.0.0.1:{grpc}", "tags")
            np.testing.assert_allclose(outputs["scores"], expected, atol=1e-5)
        finally:
            server.kill()
