"""Reads a file of any format into memory, or several whose labels differ as one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dela_tf.data import symptoms
from dela_tf.data.dataset import Dataset, Schema, join
from dela_tf.data.formats import folder, sources
from dela_tf.data.formats.descriptions import read_options
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import is_numbered
from dela_tf.data.options import ReadOptions
from dela_tf.data.stream import Stream
from dela_tf.data.tables.annotations import merged_items
from dela_tf.data.tables.columns import IMAGE
from dela_tf.data.tables.names import match, respelt
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.sources import names_a_model
from dela_tf.support import remote
from dela_tf.support.errors import InputError, listing, notify, require
from dela_tf.support.files import PathLike, url_of


def read(
    path: PathLike, *, like: Schema | None = None, with_labels: bool = True, **options: Any
) -> Dataset:
    """Read multi-label data into memory. `Stream` takes what is too large for that.

    Args:
        path: ARFF, CSV, TSV, JSON Lines, fastText, LIBSVM or Extreme Classification Repository
            text (each also as .gz, .bz2 or .xz), Parquet, TFRecord, xlsx, `.mat` or `.npz`; or a
            folder of shards, of pictures or of text documents. Each may be a URL.
        like: A trained classifier's `schema_`. The file is then read as its training data was.
        with_labels: False reads features alone, for prediction.
        **options: See `ReadOptions`, such as `labels="tag_*"` or `label_list="tags"`.

    Raises:
        InputError: The file is missing, malformed, ambiguous or past a limit.
    """
    if url_of(path):
        data = read(copy := remote.local(path), like=like, with_labels=with_labels, **options)
        if IMAGE not in (data.kinds or {}).values():
            remote.discard(copy)
        return data
    path, settings = remote.local(path), read_options(options)
    items = folder.of_items(path)
    request = Request(path, sources.unpacked_name(path).suffix.lower(), settings, like, with_labels)
    if like is not None:
        request = replace(request, options=settings.over(like.options))
    if items and not folder.takes(items, request):
        items = None
    if not items and (not path.is_file() or sources.format_of(path) == "tfrecord"):
        data = Stream(path, like=like, with_labels=with_labels, **options).whole()
        return merged_items(data)

    def read_with(chosen: ReadOptions) -> Dataset:
        own = replace(request, options=chosen)
        data = folder.read(items, own) if items else sources.reader_of(path).read(own)
        if data.blanks:
            data.blanks.check(chosen)
        return merged_items(sources.finished(data, own))

    with sources.errors_with_path(path):
        data = read_with(request.options)
        if like is None:
            symptoms.check(data, settings, read_with)
    if data.has_labels:
        cells = len(data) * len(data.label_names)
        sources.notice_unknown(data.sparse_labels.unknown_count, cells, path)
    return data


def read_together(
    paths: Sequence[PathLike],
    *,
    like: Schema | None = None,
    new_tags_absent: bool = False,
    **options: object,
) -> Dataset:
    """Read files, the oldest first, as one data set with the labels of all.

    Args:
        paths: Files or folders, each as for `read`.
        like: An earlier classifier's `schema_`. Its inputs are read, and its labels come first.
            Without it, the first file settles the inputs.
        new_tags_absent: A tag that first occurs in a later file is absent from the rows of the
            earlier ones. By default it is unknown there, since nobody may have looked for it.
        **options: See `ReadOptions`.
    """
    require(len(paths) and not isinstance(paths, str), "paths", "a list of files", paths)
    source = str(options.get("label_source") or "")
    if len(paths) > 1 and names_a_model(source):
        raise InputError(
            f"--label-source {source} would count every file as a model's; give the model's file a "
            "column `label_source` with that value in each row."
        )
    parts: list[Dataset] = []
    if like is not None:
        read_options(options).renaming.check_used(like.label_names)
        like = like.relabelled(read_options(options))
    for path in paths:
        schema = like or (parts[0].schema if parts else None)
        parts.append(
            read(path, like=schema and schema.with_open_labels(), with_labels=True, **options)
        )
    if like is not None and not read_options(options).roles:
        parts = _with_default_roles(parts)
    data = merged(parts, like.label_names if like else [], new_tags_absent)
    columns = [*data.label_names, *data.options.renaming.old_names]
    match(ReadOptions(labels=options.get("labels")).labels, columns, "--labels")  # type: ignore[arg-type]
    return data


def _with_default_roles(parts: Sequence[Dataset]) -> list[Dataset]:
    """Fill in the weights, groups and times that a RUN remembers, where a file lacks their column.

    Such rows weigh 1, are each a group of their own, and are the latest.
    """
    filled, times = list(parts), [part.times.max() for part in parts if part.times is not None]
    for number, part in enumerate(parts):
        own = np.arange(len(part), dtype=np.uint64) + np.uint64(2**63 + (number << 40))
        defaults = {"weights": np.ones(len(part), np.float32), "groups": own}
        defaults["times"] = max(times, default=0) + 1.0 + np.arange(len(part))
        in_use = (role for role in defaults if any(getattr(p, role) is not None for p in parts))
        lacking = {role: defaults[role] for role in in_use if getattr(part, role) is None}
        filled[number] = part.replace(**lacking)
    return filled


def merged(
    parts: Sequence[Dataset], known: Sequence[str], new_tags_absent: bool = False
) -> Dataset:
    """Join parts with the same inputs. Labels that are not `known` follow those that are."""
    for role in ("weights", "groups", "times"):
        lacking = [part.name for part in parts if getattr(part, role) is None]
        if 0 < len(lacking) < len(parts):
            raise InputError(f"Only some files have {role}; add that column to {listing(lacking)}.")
    labels: list[Labels] = []
    for part in parts:
        y = _named(part.sparse_labels, known)
        if part.options.label_list and "case" not in part.options.accept:
            y = Labels.of(y, respelt(y.names, [*known, *(n for own in labels for n in own.names)]))
        labels.append(y)
    names = list(dict.fromkeys([*known, *(name for y in labels for name in y.names)]))
    in_use, aligned = set(known), []
    for part, y in zip(parts, labels, strict=True):
        in_use.update(y.names)
        lists_tags = part.options.label_list or not part.options.labels
        unknown = [] if new_tags_absent else _outside(names, in_use if lists_tags else set(y.names))
        if unknown and not y.unlabelled.all():
            notify(
                f"{part.name} could not have had the tags {listing(unknown)}, so they count as "
                "unknown in its rows. If they are truly absent there, add --new-tags-absent."
            )
        y = with_labels(y.appended(unknown, unknown=True), names)
        aligned.append(part.replace(y=y, label_names=names))
    columns = dict.fromkeys(name for part in parts for name in part.options.labels)
    shared = (
        [name for name in parts[0].feature_names if all(name in p.feature_names for p in parts)]
        if parts[0].kinds
        else None
    )
    data = join([part.replace(x=part.table[shared]) for part in aligned] if shared else aligned)
    options = ReadOptions(labels=list(columns)).over(data.options) if columns else data.options
    return data.replace(options=options, feature_names=shared or data.feature_names)


def with_labels(y: Labels, names: Sequence[str]) -> Labels:
    """Return the labels `names`, in that order. Those that `y` lacks are absent."""
    y = y.appended(_outside(names, set(y.names)))
    position = {name: index for index, name in enumerate(y.names)}
    y = y.select([position[name] for name in names])
    return Labels(y.cells.astype(np.float32).sorted_indices(), y.unlabelled, y.names)


def _outside(names: Sequence[str], others: set[str]) -> list[str]:
    return [name for name in names if name not in others]


def _named(y: Labels, known: Sequence[str]) -> Labels:
    """Labels without names are the `known` ones by position, and then new ones."""
    if not is_numbered(y.names) or set(y.names) & set(known):
        return y
    return Labels.of(y, [*known, *y.names[len(known) :]][: len(y.names)])
