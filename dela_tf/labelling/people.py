"""Opens the page on which a person checks rows."""

import sys
from collections.abc import Callable
from pathlib import Path

from dela_tf.data import Dataset, read
from dela_tf.data.formats.descriptions import GivenDescriptions
from dela_tf.data.tables.indicators import NoLabelsError
from dela_tf.labelling import tables
from dela_tf.labelling.opening import Given, described
from dela_tf.support import checks, outputs
from dela_tf.support.files import PathLike


def label(
    data: Given,
    out: PathLike,
    *,
    label_descriptions: GivenDescriptions | None = None,
    random_share: float = 0.25,
    encoder: str | bool | None = None,
    host: str = "127.0.0.1",
    port: int = 8502,
    announce: Callable[[str], None] = lambda address: print(f"Open {address}", file=sys.stderr),
    **reading: object,
) -> Path | None:
    """Serve the labelling page until the person finishes, or until Ctrl-C.

    The model learns in a process that Python starts anew, so a script needs the usual
    `if __name__ == "__main__":` around this call.

    Args:
        data: A path or a URL as for `dela_tf.read`, or a `Dataset`. It may hold a teacher's tags.
        out: The CSV or JSON Lines file of the decisions. The work goes on from what it holds.
        label_descriptions: What each tag means. Tags can also be added on the page.
        random_share: The share of the rows that is drawn at random, and judges the model.
        encoder: As for `Classifier`.
        host, port: Where to listen. The port 0 takes a free one.
        announce: Is called with the page's address.
        **reading: Options of `dela_tf.read`.

    Returns:
        The new RUN beside `out`, or None if no model could be trained.
    """
    from dela_tf.labelling.checking.app import serve

    tables.check_format(out := Path(out))
    checks.probability("random_share", random_share)
    if not isinstance(data, Dataset):
        inputs = [data, *[label_descriptions] * isinstance(label_descriptions, str | Path)]
        for written in (out, f"{out}.json"):
            outputs.check_is_no_input(written, inputs)  # type: ignore[arg-type]
        options = {**reading, "label_descriptions": label_descriptions, "keep_cells": True}
        try:
            data = read(data, **options)  # type: ignore[arg-type]
        except NoLabelsError:
            data = read(data, with_labels=False, **options)  # type: ignore[arg-type]
    data = described(data, label_descriptions)
    next(tables.cells_of(data.take(slice(1)), out.parent))  # Refuses a column that `out` needs.
    return serve(data, out, random_share, encoder, (host, port), announce)
