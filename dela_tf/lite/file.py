"""Runs a TFLite file on any number of rows, from any number of threads."""

import hashlib
import math
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np

from dela_tf.data.matrices import FEATURES, Matrix, dense_array
from dela_tf.features.token_ids import after_summary, batches_by_length
from dela_tf.lite.facts import Facts
from dela_tf.lite.inputs import Columns, TableInputs
from dela_tf.run import migrations
from dela_tf.support import cancellation
from dela_tf.support.errors import InputError, require
from dela_tf.support.files import read_json

FORMAT_VERSION = 3  # Of the JSON files in both kinds of export.
_TOKENS_A_BATCH, _FLOATS_A_BATCH = 512, 600_000  # Such batches stay in the processor's cache.
_FEWEST_TOKENS_A_BATCH, _MOST_THREADS_A_BATCH = 64, 4
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_TOKENS_A_PIECE = 1024
_MOST_TOKENS_TO_KEEP = 4096  # An interpreter never gives back the memory of its largest batch.
Runner = Callable[..., dict[str, np.ndarray]]
Answer = tuple[np.ndarray, np.ndarray]  # The scores, (rows, labels), and `far`, (rows,).


def interpreter_class() -> type:
    """Return LiteRT's interpreter, or raise an error that says how to get it."""
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        raise InputError(
            "A TFLite file runs in the package ai-edge-litert; install the `tflite` extra."
        ) from None
    return Interpreter


class LiteFile:
    """A file's `content`, and the `facts` in the JSON file beside it.

    An interpreter serves one batch at a time, so each thread borrows its own. Several batches take
    a core each. A lone batch of tokens or pixels is spread over a few, unless another already is.
    """

    def __init__(self, content: bytes, facts: Facts, threads: int | None = None) -> None:
        self.content, self.facts, self.threads = content, facts, threads
        self.table = TableInputs(facts) if facts["encoding"] else None
        shapes = (spec["shape"][1:] for spec in facts["inputs"].values())
        floats = sum(math.prod(size or 0 for size in shape) for shape in shapes) + len(
            facts["labels"]
        )
        self._has_encoder = any("column" in spec for spec in facts["inputs"].values())
        self._rows_a_batch = max(1, _FLOATS_A_BATCH // floats)
        self._idle: defaultdict[int, deque[Runner]] = defaultdict(deque)  # By their threads.
        self._spread = threading.Lock()  # Held by the one call that has the cores to itself.

    @classmethod
    def open(cls, path: Path, threads: int | None = None) -> Self:
        """Read `NAME.tflite` and `NAME.tflite.json`, and check that they belong together."""
        if not path.is_file():
            raise InputError(f"{path} is not a file; `dela export RUN --to NAME.tflite` makes one.")
        sidecar, content = path.with_name(f"{path.name}.json"), path.read_bytes()
        try:
            facts = read_json(sidecar)
            if facts["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} is from a later version of dela_tf; upgrade this one.")
            if hashlib.sha256(content).hexdigest() != facts["check"]["sha256"]:
                raise InputError(
                    f"{path} is not the file that {sidecar.name} describes; copy both again."
                )
            return cls(content, migrations.tflite_facts(facts), threads)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{sidecar} is missing or damaged; keep it beside the model."
            ) from None

    def __reduce__(self) -> tuple[object, ...]:
        return LiteFile, (self.content, self.facts, self.threads)

    def run_table(self, x: Columns) -> Answer:
        """Score a conformed table, in batches of texts of like length."""
        table = self.table
        assert table is not None
        ids, rows = table.token_ids(x), len(next(iter(x.values())))
        lengths = np.max([[0] * rows, *(list(map(len, own)) for own in ids.values())], axis=0)

        def inputs(batch: np.ndarray) -> dict[str, np.ndarray]:
            parts = ({name: [c[k] for k in batch] for name, c in each.items()} for each in (x, ids))
            own, own_ids = parts
            found = table.batch(own, own_ids)
            return self._in_pieces(found, own_ids) if lengths[batch[0]] > _TOKENS_A_PIECE else found

        return self._run(inputs, lengths.astype(int))

    def _in_pieces(
        self, inputs: dict[str, np.ndarray], ids: Mapping[str, Sequence[np.ndarray]]
    ) -> dict[str, np.ndarray]:
        """Run all but the last piece of one row's texts, and return the inputs for the last."""
        assert self.table is not None
        cut = self.table.pieces(ids, _TOKENS_A_PIECE)
        inputs = inputs | {name: pieces[-1][None] for name, (_, pieces) in cut.items()}
        for name, (output, (first, *others)) in cut.items():
            given = first
            for piece in others:
                summary = self._invoke(inputs | {name: given[None]}, 1, True)[output]
                given = after_summary(summary[0], piece)
            inputs[name] = given[None]
        return inputs

    def run_matrix(self, x: Matrix) -> Answer:
        """Score an array, or a sparse matrix."""
        shape, wanted = list(x.shape[1:]), self.facts["inputs"][FEATURES]["shape"][1:]
        require(shape == wanted, "x", f"of shape {wanted} in each row", shape)
        return self._run(lambda batch: {FEATURES: dense_array(x[batch])}, np.zeros(x.shape[0], int))

    def _run(
        self, inputs: Callable[[np.ndarray], dict[str, np.ndarray]], tokens: np.ndarray
    ) -> Answer:
        scores = np.empty((len(tokens), len(self.facts["labels"])), np.float32)
        far, most = np.zeros(len(tokens), bool), self._rows_a_batch
        # A few rows of unlike length would be mostly padding, so they get smaller batches.
        budget = min(max(int(tokens.sum()) // 4, _FEWEST_TOKENS_A_BATCH), _TOKENS_A_BATCH)
        # A row fills a share of a batch by its tokens, or by its floats if that is more.
        batches = batches_by_length(np.maximum(tokens * most, budget), budget * most)

        def answer(batch: np.ndarray, threads: int = 1) -> None:
            outputs = self._invoke(inputs(batch), threads, tokens[batch[0]] <= _MOST_TOKENS_TO_KEEP)
            scores[batch], far[batch] = outputs["scores"], outputs.get("far", False)

        cores = self.threads or _CORES
        if len(batches) > 1 and cores > 1:
            with ThreadPoolExecutor(cores) as pool:
                list(pool.map(answer, batches))
        elif len(batches) == 1 and self._has_encoder and self._spread.acquire(blocking=False):
            try:
                answer(batches[0], min(cores, _MOST_THREADS_A_BATCH))
            finally:
                self._spread.release()
        else:
            list(map(answer, batches))
        return scores, far

    def _invoke(
        self, inputs: dict[str, np.ndarray], threads: int, keeps: bool
    ) -> dict[str, np.ndarray]:
        cancellation.checkpoint()
        try:
            runner = self._idle[threads].pop()
        except IndexError:
            interpreter = interpreter_class()(model_content=self.content, num_threads=threads)
            runner = interpreter.get_signature_runner()
        outputs = runner(**inputs)
        if keeps:
            self._idle[threads].append(runner)
        return outputs
