"""Checks a request within an export's graph, and parses `tf.train.Example`s there.

`tf.io.parse_example` wants one name and one type for each input. A training file may hold a
column under its own name, within a list, or as integers.
"""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager

import numpy as np
import tensorflow as tf
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from dela_tf.encoders.base import Tensors

_LIST_ITEM = re.compile(r"(.+)_0")


def required(condition: tf.Tensor, message: str) -> AbstractContextManager[None]:
    """Make the operations within the block fail with `message`, unless all of `condition` holds."""
    check = tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[message])
    return tf.control_dependencies([check])


def with_checked_shapes(inputs: Tensors, specs: Mapping[str, tf.TensorSpec]) -> Tensors:
    """Return the inputs, which fail unless each has its spec's shape and all have as many rows."""
    inputs = {name: tf.ensure_shape(inputs[name], spec.shape) for name, spec in specs.items()}
    rows = tf.stack([tf.shape(values)[0] for values in inputs.values()])
    with required(rows == rows[0], "Every input needs the same number of rows."):
        return {name: tf.identity(values) for name, values in inputs.items()}


@functools.cache
def _descriptors() -> bytes:
    files, example = FileDescriptorSet(), tf.train.Example.DESCRIPTOR.file
    for file in (*example.dependencies, example):
        file.CopyToProto(files.file.add())
    return b"bytes://" + files.SerializeToString()


def _with_an_empty_one(messages: tf.Tensor) -> tf.Tensor:
    return tf.concat([messages, [b""]], 0)  # `decode_proto` refuses an empty batch.


def _field(
    messages: tf.Tensor, kind: str, name: str, dtype: tf.DType = tf.string
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return a field's values in (n,) messages, with the message and the place of each."""
    sizes, (values,) = tf.io.decode_proto(
        _with_an_empty_one(messages), f"tensorflow.{kind}", [name], [dtype], _descriptors()
    )
    cells = tf.where(tf.range(tf.shape(values)[1]) < sizes)
    return tf.gather_nd(values, cells), cells[:, 0], cells[:, 1]


def _slots_by_key(spans: Mapping[str, range], columns: Mapping[str, str]) -> dict[str, list[int]]:
    """Say, for each key that a record may hold, where its values go among all input values."""
    by_column = {column: list(spans[name]) for name, column in columns.items()}
    lists = {}
    for stem in (found[1] for column in by_column if (found := _LIST_ITEM.fullmatch(column))):
        items = itertools.takewhile(
            by_column.__contains__, (f"{stem}_{i}" for i in itertools.count())
        )
        lists[stem] = [slot for item in items for slot in by_column[item]]
    # The inputs' own names come last, and so win any clash.
    return {**lists, **by_column, **{name: list(span) for name, span in spans.items()}}


def _positions(keys: tf.Tensor, known: list[str]) -> tf.Tensor:
    """Find keys among the `known` ones, in any case if that is clear. Others get -1."""
    lower = [key.lower() for key in known]
    counts = Counter(lower)
    aliases = {
        **{k: i for i, k in enumerate(lower) if counts[k] == 1},
        **{k: i for i, k in enumerate(known)},
    }
    both = tf.concat([keys, tf.strings.lower(keys, "utf-8")], 0)
    found = tf.unique(tf.concat([tf.constant(list(aliases)), both], 0)).idx[len(aliases) :]
    exact, loose = tf.split(tf.gather([*aliases.values(), -1], tf.minimum(found, len(aliases))), 2)
    return tf.where(exact >= 0, exact, loose)


def parse_examples(
    records: tf.Tensor,
    specs: Mapping[str, tf.TensorSpec],
    columns: Mapping[str, str],
    open_lists: Collection[str] = (),
) -> Tensors:
    """Turn (rows,) serialised examples into the inputs of `specs`, which have these `columns`.

    A table's columns may be left out, and are then missing. A list of the wrong length fails,
    but for the inputs in `open_lists`, whose items are joined by "|".
    """
    widths = [math.prod(spec.shape[1:]) for spec in specs.values()]
    ends = list(itertools.accumulate(widths, initial=0))
    spans = dict(zip(specs, itertools.starmap(range, itertools.pairwise(ends)), strict=True))
    slots = _slots_by_key(spans, columns)
    lengths = np.array([len(found) for found in slots.values()], np.int64)
    all_slots = tf.constant(np.concatenate(list(slots.values())), tf.int64)
    takes_text = np.repeat([spec.dtype == tf.string for spec in specs.values()], widths)
    is_open = np.repeat([name in open_lists for name in specs], widths)
    open_keys = np.array([is_open[found[0]] for found in slots.values()])
    needed = np.repeat([len(s.shape) > 1 or s.dtype.is_integer for s in specs.values()], widths)

    # This parser calls bad bytes the request's fault, where `decode_proto` calls them the server's.
    parsed = tf.io.parse_example(records, {"\0": tf.io.FixedLenFeature((), tf.int64, 0)})
    with tf.control_dependencies(list(parsed.values())):
        features, record, _ = _field(tf.identity(records), "Example", "features")
    entries, holder, _ = _field(features, "Features", "feature")
    _, (keys, values) = tf.io.decode_proto(
        _with_an_empty_one(entries),
        "tensorflow.Features.FeatureEntry",
        ["key", "value"],
        [tf.string] * 2,
        _descriptors(),
    )
    position = _positions(keys[:-1, 0], list(slots))
    position, values, row = (
        tf.boolean_mask(part, position >= 0)
        for part in (position, values[:-1, 0], tf.gather(record, holder))
    )

    def listed(field: str, kind: str, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the values of one type, and the row and the slot of each."""
        lists, entry, _ = _field(values, "Feature", field)
        items, owner, place = _field(lists, kind, "value", dtype)
        key = tf.gather(tf.gather(position, entry), owner)
        length = tf.gather(
            tf.math.unsorted_segment_sum(tf.ones_like(owner), owner, tf.size(lists)), owner
        )
        any_length = tf.gather(open_keys, key)
        place = tf.where(any_length, tf.zeros_like(place), place)
        with required(
            any_length | (length == tf.gather(lengths, key)),
            "A feature has the wrong number of values.",
        ):
            slot = tf.gather(all_slots, tf.gather(np.cumsum(lengths) - lengths, key) + place)
        return items, tf.stack([tf.gather(tf.gather(row, entry), owner), slot], axis=1)

    texts, text_cells = listed("bytes_list", "BytesList", tf.string)
    floats, float_cells = listed("float_list", "FloatList", tf.float32)
    whole, whole_cells = listed("int64_list", "Int64List", tf.int64)
    numbers = tf.concat([tf.cast(floats, tf.float64), tf.cast(whole, tf.float64)], 0)
    number_cells = tf.concat([float_cells, whole_cells], 0)
    shape = [tf.size(records, tf.int64), ends[-1]]
    cells = tf.concat([text_cells, number_cells], 0)
    given = tf.scatter_nd(cells, tf.ones_like(cells[:, 0], tf.int32), shape)
    is_code = tf.gather(takes_text, number_cells[:, 1]) & ~tf.math.is_nan(numbers)
    with (
        required(given >= needed.astype(np.int32), "An example lacks a feature that is needed."),
        required((given <= 1) | is_open, "An example gives a column twice."),
        required(tf.gather(takes_text, text_cells[:, 1]), "A feature of numbers holds bytes."),
        required(~is_code | (numbers % 1 == 0), "A feature of text holds fractions."),
    ):
        grid = tf.tensor_scatter_nd_update(tf.fill(shape, np.float64("nan")), number_cells, numbers)
        if takes_text.any():
            integers = tf.concat([tf.cast(floats, tf.int64), whole], 0)
            codes = tf.strings.as_string(tf.boolean_mask(integers, is_code))
            places = tf.concat([text_cells, tf.boolean_mask(number_cells, is_code)], 0)
            joined = tf.strings.unsorted_segment_join(
                tf.concat([texts, codes], 0),
                places[:, 0] * shape[1] + places[:, 1],
                shape[0] * shape[1],
                "|",
            )
            strings = tf.reshape(joined, shape)
    inputs = {}
    for name, spec in specs.items():
        part = (strings if spec.dtype == tf.string else grid)[
            :, spans[name].start : spans[name].stop
        ]
        inputs[name] = tf.reshape(tf.cast(part, spec.dtype), (-1, *spec.shape[1:]))
    return inputs
