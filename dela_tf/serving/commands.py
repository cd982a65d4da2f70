"""Shell commands that serve and query an export. Names and values in them stay text."""

import csv
import io
import json
import re
import shlex
from pathlib import Path

from dela_tf.serving.publishing import REQUEST_FILE
from dela_tf.support.files import read_json

SERVING_IMAGE = "tensorflow/serving:2.20.0"
_LONGEST_INLINE_BODY = 600


def serving_commands(version: Path) -> dict[str, str]:
    """By title: the commands that serve a version folder's base, and one that queries it."""
    version = version.absolute()
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", version.parent.name).strip("_-") or "model"
    # Docker reads --mount as one CSV record, which is how a path may hold commas or colons.
    fields = ["type=bind", f"source={version.parent}", f"target=/models/{name}", "readonly"]
    csv.writer(mount := io.StringIO(), lineterminator="").writerow(fields)
    docker = ["docker", "run", "--rm", "--init"]  # Without --init, the image ignores Ctrl-C.
    ports = ["-p", "127.0.0.1:8500:8500", "-p", "127.0.0.1:8501:8501"]
    model = ["--mount", mount.getvalue(), "-e", f"MODEL_NAME={name}"]
    body = json.dumps(read_json(version / REQUEST_FILE))
    if len(body) > _LONGEST_INLINE_BODY:
        body = f"@{version / REQUEST_FILE}"
    url = f"http://localhost:8501/v1/models/{name}:predict"
    return {
        "Serve it": shlex.join([*docker, *ports, *model, SERVING_IMAGE]),
        "Or without Docker": shlex.join(["dela", "serve", str(version.parent), "--name", name]),
        "Query it": shlex.join(["curl", url, "-d", body]),
    }


def tflite_commands(path: Path) -> dict[str, str]:
    """By title: the commands that tag a file with a TFLite export, and that serve it."""
    return {
        "Tag a file": shlex.join(["dela", "predict", str(path.absolute()), "DATA"]),
        "Serve it": shlex.join(["dela", "serve", str(path.absolute())]),
    }
