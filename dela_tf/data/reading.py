"""`read`: one door to every format."""

from pathlib import Path
from typing import Any

from dela_tf.data import sources
from dela_tf.data.dataset import Dataset, Schema
from dela_tf.data.items import merged_items
from dela_tf.data.options import ReadOptions
from dela_tf.data.readers import picture_folder
from dela_tf.data.request import Request
from dela_tf.data.stream import Stream
from dela_tf.files import PathLike


def read(
    path: PathLike, *, like: Schema | None = None, with_labels: bool = True, **options: Any
) -> Dataset:
    """Read multi-label data into memory. `Stream` takes what is too large for that.

    Args:
        path: ARFF, CSV, TSV, JSON Lines, fastText, LIBSVM or Extreme Classification Repository
            text (each also as .gz, .bz2 or .xz), Parquet, TFRecord, xlsx, `.mat` or `.npz`; or a
            folder of shards, or of pictures to predict.
        like: A trained classifier's `schema_`. The file is then read as its training data was.
        with_labels: False reads features alone, for prediction.
        **options: See `ReadOptions`, such as `labels="tag_*"` or `label_list="tags"`.

    Raises:
        InputError: The file is missing, malformed, ambiguous or past a limit.
    """
    path, settings = Path(path).expanduser(), ReadOptions(**options)
    pictures = sources.pictures_in(path)
    if not pictures and (not path.is_file() or sources.format_of(path) == "tfrecord"):
        data = Stream(path, like=like, with_labels=with_labels, **options).whole()
        return merged_items(data, like is not None)
    if like is not None:
        settings = settings.over(like.options)
    request = Request(path, sources.unpacked_name(path).suffix.lower(), settings, like, with_labels)
    with sources.errors_with_path(path):
        if pictures:
            data = picture_folder.read(request, pictures)
        else:
            data = sources.reader_of(path).read(request)
        if data.blanks:
            data.blanks.check(settings)
        data = merged_items(sources.finished(data, request), like is not None)
    sources.notice_unknown(data.sparse_labels.unknown_count if data.has_labels else 0, path)
    return data
