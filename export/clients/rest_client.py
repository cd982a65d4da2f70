"""Query TF Serving over REST: `python rest_client.py BASE/1/assets.extra/request.json`."""

import argparse
import json
import urllib.request
from pathlib import Path
from typing import Any


def predict(rows: list[dict[str, Any]], address: str, model: str) -> list[dict[str, Any]]:
    """For each row of inputs, a dict of `scores`, `predicted` and `labels`."""
    request = urllib.request.Request(
        f"http://{address}/v1/models/{model}:predict",
        json.dumps({"instances": rows}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=30) as reply:
        return json.load(reply)["predictions"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("request", type=Path, help='a JSON file with {"instances": [...]}')
    parser.add_argument("--address", default="localhost:8501")
    parser.add_argument("--model", default="tags")
    arguments = parser.parse_args()
    instances = json.loads(arguments.request.read_bytes())["instances"]
    for answer in predict(instances, arguments.address, arguments.model):
        print([label for label in answer["labels"] if label])
