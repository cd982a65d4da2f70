"""Checks an export as a server would meet it: `python -P checker.py [EXPORT]`.

This runs as a script in a fresh process, and must never import `dela_tf`. It loads the
export into a Session, as TF Serving does; a model can load in Python and still fail there. The
last line printed is a JSON report. Without EXPORT, it reads that path from standard input.
"""

import contextlib
import functools
import json
import os
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

CHECKS_FILE = Path("assets.extra", "checks.npz")
TOLERANCE = 1e-5
_FORBIDDEN = re.compile(
    r"Random|TruncatedNormal|Multinomial|Xla|Assign|ResourceApply|ResourceScatter|PyFunc"
)
# TF Serving links TensorFlow Text, which tokenizers need. No other library is loaded here.
_TEXT_OPERATIONS = re.compile(
    rb"CaseFoldUTF8|NormalizeUTF8|RegexSplitWithOffsets|FastWordpieceTokenizeWithOffsets"
    rb"|SentencepieceTokenizeOp"
)
_INTERNALS = Path(__file__).absolute().parents[1] / "internals.py"
_WARMUP_PATH = (6, 1)  # PredictionLog.predict_log.request


def forbidden_operations(graph: tf.compat.v1.MetaGraphDef) -> set[str]:
    """Random, XLA and state-changing operations in what the signatures can call."""
    functions = {function.signature.name: function for function in graph.graph_def.library.function}
    nodes = {node.name: node for node in graph.graph_def.node}
    outputs = (
        tensor.name.split(":")[0]
        for name, signature in graph.signature_def.items()
        if not name.startswith("__")
        for tensor in signature.outputs.values()
    )
    pending, found = [nodes[name] for name in set(outputs)], set()
    while pending:
        node = pending.pop()
        if _FORBIDDEN.search(node.op):
            found.add(node.op)
        called = {node.op}
        for key, value in node.attr.items():
            called |= {value.func.name, *(function.name for function in value.list.func)}
            if key == "_XlaMustCompile" and value.b:
                found.add(key)
        for name in called & functions.keys():
            pending += functions.pop(name).node_def
    return found


def stored_cases(folder: Path) -> dict[tuple[str, str], dict[str, dict[str, np.ndarray]]]:
    """By (signature, batch size), the "in" and the expected "out" arrays."""
    cases: dict[tuple[str, str], dict[str, dict[str, np.ndarray]]] = {}
    with np.load(folder / CHECKS_FILE, allow_pickle=False) as stored:
        for key, value in stored.items():
            signature, rows, side, name = key.split("/")
            if value.dtype.kind == "S":  # Closed by a mark, since NumPy drops trailing zero bytes.
                value = np.vectorize(lambda text: bytes(text)[:-1], otypes=[object])(value)
            cases.setdefault((signature, rows), {"in": {}, "out": {}})[side][name] = value
    return cases


def _fields(message: bytes, wanted: int) -> Iterator[bytes]:
    """The payloads of one field of a protobuf message whose fields are all length-delimited."""
    position = 0
    while position < len(message):
        number, size, shift = message[position] >> 3, 0, 0
        while True:
            position += 1
            size |= (message[position] & 127) << shift
            shift += 7
            if message[position] < 128:
                break
        if number == wanted:
            yield message[position + 1 : position + 1 + size]
        position += 1 + size


def warmup_requests(folder: Path) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Each warm-up record's signature and inputs. One that fails would stop a server's load."""
    path = folder / "assets.extra" / "tf_serving_warmup_requests"
    for record in tf.compat.v1.io.tf_record_iterator(str(path)):
        for number in _WARMUP_PATH:
            record = next(_fields(record, number))
        inputs = {}
        for entry in _fields(record, 2):
            tensor = tf.make_tensor_proto(0)
            tensor.ParseFromString(next(_fields(entry, 2)))
            inputs[next(_fields(entry, 1)).decode()] = tf.make_ndarray(tensor)
        yield next(_fields(next(_fields(record, 1)), 3)).decode(), inputs


def malformed(
    inputs: dict[str, np.ndarray], shapes: dict[str, tf.TensorShape]
) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Yield faults, each with a request that has it, made from the first and the last input."""
    for key in dict.fromkeys((min(inputs), max(inputs))):
        values, wrong = inputs[key], {"an extra axis": inputs[key][..., None]}
        if len(inputs) > 1:
            wrong["too few rows"] = values[:1]
        if values.ndim > 1 and shapes[key][-1] is not None:
            wrong["rows that are too wide"] = np.concatenate([values, values[..., :1]], axis=-1)
            if values.shape[-1] > 1:
                wrong["rows of one value"] = values[..., :1]
        if key == "indices" and shapes[key].as_list() == [None, None]:
            wrong["an index out of range"] = np.full_like(values, 2**40)
        yield from ((f"{fault} in {key}", {**inputs, key: bad}) for fault, bad in wrong.items())


def import_operations(folder: Path) -> None:
    """Import TensorFlow Text if a SavedModel needs it."""
    if _TEXT_OPERATIONS.search((folder / "saved_model.pb").read_bytes()):
        import tensorflow_text  # noqa: F401


def check(folder: Path) -> dict[str, Any]:
    """The signatures, the largest difference from the Keras model, and every problem found."""
    with contextlib.chdir(folder):  # TensorFlow might take the export's path for a pattern.
        return _check(Path())


def _check(folder: Path) -> dict[str, Any]:
    import_operations(folder)
    cases, largest = stored_cases(folder), 0.0
    internals = runpy.run_path(str(_INTERNALS))
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
        loaded = graph.signature_def
        problems = [f"the graph holds {op}" for op in sorted(forbidden_operations(graph))]
        names = sorted(name for name in loaded if not name.startswith("__"))
        if names != sorted({signature for signature, _ in cases}):
            problems.append(f"the signatures {names} are not those that were written")

        @functools.cache
        def callable_for(name: str) -> Callable[..., list[np.ndarray]]:
            feed, fetch = ([t.name for _, t in sorted(side.items())] for side in sides(name))
            return internals["unchecked_callable"](session, feed, fetch)

        def sides(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
            return dict(loaded[name].inputs), dict(loaded[name].outputs)

        def run(name: str, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            fed, fetched = map(sorted, sides(name))
            return dict(
                zip(fetched, callable_for(name)(*(inputs[key] for key in fed)), strict=True)
            )

        metadata = json.loads((folder / "assets.extra" / "metadata.json").read_bytes())
        for (name, rows), case in cases.items() if metadata.get("checks_shapes") else ():
            shapes = {key: tf.TensorShape(t.tensor_shape) for key, t in sides(name)[0].items()}
            for fault, inputs in malformed(case["in"], shapes) if rows != "1" else ():
                with contextlib.suppress(tf.errors.InvalidArgumentError):
                    run(name, inputs)
                    problems.append(f"{name} answers a request with {fault}")
        for name, inputs in warmup_requests(folder):
            run(name, inputs)
        for (name, rows), case in cases.items():
            outputs = run(name, case["in"])
            for key, expected in case["out"].items():
                actual, where = outputs[key], f"{name}.{key} at batch {rows}"
                if actual.shape != expected.shape:
                    problems.append(f"{where} has shape {actual.shape}, not {expected.shape}")
                elif expected.dtype.kind == "f":
                    difference = float(np.nan_to_num(abs(actual - expected), nan=np.inf).max())
                    largest = max(largest, difference)
                    if difference > TOLERANCE:
                        problems.append(f"{where} differs from Keras by {difference:.2g}")
                elif (actual != expected).any():
                    problems.append(f"{where} differs from Keras")
    return {"signatures": names, "largest_difference": largest, "problems": problems}


if __name__ == "__main__":
    try:
        report = check(Path(sys.argv[1] if sys.argv[1:] else os.fsdecode(sys.stdin.buffer.read())))
    except Exception as error:  # Whatever stops it here would stop a server too.
        reason = " ".join(str(getattr(error, "message", error)).split())[:300]
        report = {"problems": [f"it does not load or run ({type(error).__name__}: {reason})"]}
    if "dela_tf" in sys.modules:
        report["problems"].append("the check imported dela_tf, and so proves nothing")
    print(json.dumps(report), flush=True)
    os._exit(0)  # Shutting TensorFlow down would take another second.
