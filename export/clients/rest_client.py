"""Query TF Serving over REST: `python rest_client.py BASE/1/assets.extra/request.json`."""

import argparse
import json
import math
import sys
import unicodedata
import urllib.error
import urllib.request
from base64 import b64encode
from pathlib import Path
from typing import Any


def plain(value: Any) -> Any:
    """Spell for JSON what it lacks: bytes, and NumPy's numbers and arrays."""
    return {"b64": b64encode(value).decode()} if isinstance(value, bytes) else value.tolist()


def ask(url: str, body: dict[str, Any] | None = None) -> Any:
    """Get or post JSON."""
    data = body and json.dumps(body, default=plain).encode()
    request = urllib.request.Request(url, data or None, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request, timeout=30) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        error.msg = error.read().decode(errors="replace")  # The server's own words.
        raise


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


def text_inputs(url: str, rows: list[dict[str, Any]]) -> dict[str, bool]:
    """Say which inputs are strings, going by the rows if a proxy lets only `:predict` through."""
    try:
        signatures = ask(f"{url}/metadata")["metadata"]["signature_def"]["signature_def"]
    except urllib.error.HTTPError:
        return {key: any(isinstance(row.get(key), str | bytes) for row in rows) for key in rows[0]}
    inputs = signatures["serving_default"]["inputs"]
    return {name: spec["dtype"] == "DT_STRING" for name, spec in inputs.items()}


def predict(rows: list[Any], address: str, model: str) -> list[dict[str, Any]]:
    """For each row of inputs, a dict of `scores`, `predicted` and `labels`. Pictures are bytes."""
    url = f"http://{address}/v1/models/{model}"
    rows = list(rows)
    if rows and isinstance(rows[0], dict):
        inputs = text_inputs(url, rows).items()
        rows = [{name: cell(row, name, is_text) for name, is_text in inputs} for row in rows]
    return ask(f"{url}:predict", {"instances": rows})["predictions"] if rows else []


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("request", type=Path, help='a JSON file with {"instances": [...]}')
    parser.add_argument("--address", default="localhost:8501")
    parser.add_argument("--model", default="tickets")
    arguments = parser.parse_args()
    instances = json.loads(arguments.request.read_bytes())["instances"]
    try:
        answers = predict(instances, arguments.address, arguments.model)
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
    for answer in answers:
        print([label for label in answer["labels"] if label])
