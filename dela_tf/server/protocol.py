"""The JSON of TF Serving's REST protocol, with its statuses and the wording of its errors."""

import base64
import json
from typing import NamedTuple, TypeGuard, cast

import numpy as np
import orjson

from dela_tf.lite.signatures import DEFAULT
from dela_tf.server.models import STRING, Arrays, Model, Spec
from dela_tf.support.errors import InputError, quote

_JSON_TYPES = {str: "String", int: "Number", float: "Number", dict: "Object", list: "Array"}
_DATA_TYPES = {"float32": "FLOAT", "float64": "DOUBLE"}


class RefusedError(InputError):
    """A request that gets another `status` than 400."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Query(NamedTuple):
    """A checked request. It came `by_row`, as `instances`, or else by column."""

    signature: str
    inputs: Arrays
    by_row: bool


def parse(body: bytes, model: Model, most_rows: int) -> Query:
    """Read the body of a `:predict` request."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"JSON Parse error: {error}") from None
    if not isinstance(request, dict):
        raise InputError(f"JSON Value: {quote(request)} Is not object")
    name = request.get("signature_name", DEFAULT)
    if not isinstance(name, str):
        raise InputError("'signature_name' key must be a string value.")
    if (name := name or DEFAULT) not in model.signatures:
        raise InputError(f'Serving signature name: "{name[:100]}" not found in signature def')
    if (by_row := "instances" in request) == ("inputs" in request):
        raise InputError(
            "Not formatted correctly expecting only one of 'inputs' or 'instances'"
            if by_row
            else "Missing 'inputs' or 'instances' key"
        )
    specs = model.signatures[name].inputs
    columns = (
        _of_rows(request["instances"], specs) if by_row else _of_columns(request["inputs"], specs)
    )
    lengths = {len(column) for column in columns.values() if isinstance(column, list)}
    if max(lengths, default=0) > most_rows:
        raise RefusedError(413, f"A request may hold at most {most_rows:,} rows; split it.")
    if len(lengths) > 1:
        raise InputError("Every input needs the same number of rows.")
    return Query(name, {key: _array(key, columns[key], specs[key]) for key in specs}, by_row)


def _is_named(value: object) -> TypeGuard[dict[str, object]]:
    return isinstance(value, dict) and not (
        list(value) == ["b64"] and isinstance(value["b64"], str)
    )


def _of_rows(rows: object, specs: dict[str, Spec]) -> dict[str, object]:
    if not isinstance(rows, list):
        raise InputError("Expecting 'instances' to be an list/array")
    if not rows:
        raise InputError("No values in 'instances' array")
    if not _is_named(rows[0]):
        if len(specs) > 1:
            raise InputError(
                "instances is a plain list, but expecting list of objects as multiple input "
                "tensors required as per tensorinfo_map"
            )
        return dict.fromkeys(specs, rows)
    for number, row in enumerate(rows):
        if not _is_named(row):
            raise InputError(f"Expecting object but got list at item {number} of input list")
        if row.keys() != specs.keys():
            strange = "".join(
                f"does not have named input: {key[:100]}; " for key in list(row.keys() - specs)[:1]
            )
            raise InputError(
                f"Failed to process element: {number} of 'instances' list. JSON object: {strange}"
                f"keys must be equal to: {','.join(sorted(specs))}"
            )
    return {name: [row[name] for row in rows] for name in specs}


def _of_columns(inputs: object, specs: dict[str, Spec]) -> dict[str, object]:
    if not _is_named(inputs):
        if len(specs) > 1:
            raise InputError(
                "inputs is a plain value/list, but expecting an object as multiple input tensors "
                "required as per tensorinfo_map"
            )
        return dict.fromkeys(specs, inputs)
    if absent := [name for name in specs if name not in inputs]:
        raise InputError(f"Missing named input: {absent[0]} in 'inputs' object.")
    return {name: inputs[name] for name in specs}


def _array(name: str, column: object, spec: Spec) -> np.ndarray:
    """Check a column's shape and types, and convert it."""
    cells, shape = [column], list[int]()
    for size in spec.shape:
        lengths = {len(cell) if isinstance(cell, list) else -1 for cell in cells} or {size or 0}
        if len(lengths) > 1 or (length := lengths.pop()) < 0 or size not in (None, length):
            wanted = [size or -1 for size in spec.shape]
            raise InputError(f"Expecting shape {wanted} for {name}, with rows of one length.")
        cells, shape = (
            [item for cell in cast(list[list[object]], cells) for item in cell],
            [*shape, length],
        )
    if spec.dtype == STRING:
        return np.array([_bytes(name, cell) for cell in cells], object).reshape(shape)
    allowed = {"f": (int, float), "b": (bool,)}.get(np.dtype(spec.dtype).kind, (int,))
    if set(map(type, cells)).difference(allowed):
        raise _wrong_type(name, next(c for c in cells if type(c) not in allowed), spec.dtype)
    try:
        with np.errstate(over="raise"):
            return np.array(cells, spec.dtype).reshape(shape)
    except ArithmeticError:
        raise InputError(f"A value of {name} is too large for {spec.dtype}.") from None


def _bytes(name: str, cell: object) -> bytes:
    if isinstance(cell, str):
        return cell.encode(errors="replace")
    if not isinstance(cell, dict) or _is_named(cell):
        raise _wrong_type(name, cell, STRING)
    try:  # TF Serving overlooks white space, and padding that is left out.
        digits = "".join(cell["b64"].split()).rstrip("=")
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise InputError("Unable to base64 decode") from None


def _wrong_type(name: str, cell: object, dtype: str) -> InputError:
    shown = "..." if isinstance(cell, list | dict) else json.dumps(cell)[:100]
    return InputError(
        f"Failed to process key: {name}. JSON Value: {shown} Type: "
        f"{_JSON_TYPES.get(type(cell), shown.title())} is not of expected type: "
        f"{_DATA_TYPES.get(dtype, dtype).lower()}"
    )


def reply(outputs: Arrays, by_row: bool) -> bytes:
    """Return the body of the answer. Every signature has several outputs, so they are named."""
    columns = {
        name: [[text.decode() for text in row] for row in values.tolist()]
        if values.dtype == object
        else np.ascontiguousarray(values)
        for name, values in outputs.items()
    }
    body: dict[str, object] = {"outputs": columns}
    if by_row:
        rows = zip(*columns.values(), strict=True)
        body = {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


def status(model: Model) -> dict[str, object]:
    """Return the body of a status request's answer."""
    fine = {"error_code": "OK", "error_message": ""}
    return {
        "model_version_status": [
            {"version": str(model.version), "state": "AVAILABLE", "status": fine}
        ]
    }


def metadata(name: str, model: Model) -> dict[str, object]:
    """Return the body of a metadata request's answer."""

    def described(signature: str, specs: dict[str, Spec]) -> dict[str, object]:
        return {
            key: {
                "dtype": f"DT_{_DATA_TYPES.get(spec.dtype, spec.dtype.upper())}",
                "tensor_shape": {
                    "dim": [{"size": str(size or -1), "name": ""} for size in spec.shape],
                    "unknown_rank": False,
                },
                "name": f"{signature}_{key}:0",
            }
            for key, spec in specs.items()
        }

    signatures = {
        key: {
            "inputs": described(key, signature.inputs),
            "outputs": described(key, signature.outputs),
            "method_name": "tensorflow/serving/predict",
        }
        for key, signature in model.signatures.items()
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(model.version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }
