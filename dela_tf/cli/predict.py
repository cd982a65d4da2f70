"""`dela predict`."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dela_tf.cli.data_options import Reading, Streaming, reads_data_for_a_run
from dela_tf.cli.decision_options import Threshold, thresholds
from dela_tf.cli.loading import is_lite, open_data, open_model
from dela_tf.cli.model_options import Json, Predictor, Replace
from dela_tf.cli.output import note, print_json
from dela_tf.cli.places import is_shard_folder
from dela_tf.cli.teach import Concurrency, Endpoint, TeacherName, teacher_at
from dela_tf.support.errors import InputError, listing, without_secrets
from dela_tf.support.files import check_writable, checksum, url_of
from dela_tf.support.outputs import check_outside

if TYPE_CHECKING:
    from dela_tf.batch.tagging import Tagging, Totals
    from dela_tf.data import Dataset, Schema, Stream
    from dela_tf.data.writers import Predictions
    from dela_tf.run.predictor import Predictor as Model
    from dela_tf.run.predictor import Thresholds

_STANDARD_INPUT = "-"


@reads_data_for_a_run
def predict(
    context: typer.Context,
    run: Predictor,
    reading: Reading,
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="DATA", help="A file, a folder, a URL, a data set, or - for standard input."
        ),
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(
            "--text", metavar="TEXT", help="In place of DATA. With -, each line of standard input."
        ),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|FOLDER",
            help="A .csv, .jsonl or .parquet file, or a folder for one a shard.",
        ),
    ] = None,
    format_name: Annotated[
        Literal["csv", "jsonl", "parquet"],
        typer.Option("--format", help="What to print, or to write into a folder."),
    ] = "csv",
    scores: Annotated[bool, typer.Option("--scores", help="Add every label's score.")] = False,
    why: Annotated[bool, typer.Option("--why", help="Add the reasons for each tag.")] = False,
    far: Annotated[
        bool, typer.Option("--far", help="Mark rows far from the training data.")
    ] = False,
    top_k: Annotated[int | None, typer.Option(min=1, metavar="K", help="K labels a row.")] = None,
    threshold: Threshold = None,
    at_least_one: Annotated[bool, typer.Option("--at-least-one", help="No empty rows.")] = False,
    stream: Streaming = None,
    dask: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Tag the shards on this Dask scheduler's cluster."),
    ] = None,
    ask: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Pass this share, the least certain, to the teacher."),
    ] = None,
    endpoint: Endpoint = None,
    teacher: TeacherName = None,
    keep: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Add the teacher's rows here. Default: asked.csv."),
    ] = None,
    concurrency: Concurrency = 8,
    overwrite: Replace = False,
    as_json: Json = False,
) -> None:
    """Write each row's labels, best first, in the order of the input."""
    from dela_tf.batch.tagging import Tagging, Totals

    by_hand = thresholds(threshold)
    by_shard = out is not None and is_shard_folder(out, dask)
    _check_input(data, text, is_sharded=bool(dask or by_shard), has_out=out is not None)
    _check_output(out, format_name, by_shard)
    if top_k and by_hand is not None:
        raise InputError("--top-k and --threshold are two rules; give one of them.")
    if (ask is None and (endpoint or teacher or keep)) or (ask is not None and by_shard):
        raise InputError("A teacher is asked with --ask SHARE, and not into a folder of shards.")
    asked = None if ask is None else teacher_at(endpoint, teacher, concurrency)
    schema, load = open_model(run)
    descriptions = reading.pop("label_descriptions", None) if asked else None
    reading = {**reading, "keep_cells": True} if asked else reading
    source = None if by_shard else _rows(context, data, text, schema, reading, stream)
    model = _deciding(load(), by_hand, top_k, at_least_one, far, bool(asked))
    tagging, totals = Tagging(scores, why, far, as_json and model.knows_usual_rows), Totals()
    summary: dict[str, object] = {"out": out and without_secrets(out)}
    if source is None:
        totals, more = _tag_shards(
            run, model, tagging, reading, str(data), str(out), format_name, dask
        )
    else:
        parts, more = tagging.predictions(model, source, totals), {}
        if asked and ask is not None:
            from dela_tf.labelling.asking import refer

            keep = keep or Path(Path(out).parent if out and not url_of(out) else ".", "asked.csv")
            for place in filter(None, (out, data)):
                check_outside(keep, place)
            referral = refer(model, source, ask, asked, keep, descriptions, verbose=True)
            parts = referral.marked(parts)
            more = {"asked": len(referral.asked), "answered": len(referral.tags), "kept": keep}
            if referral.tags:
                note(f"The teacher tagged {len(referral.tags):,} rows, which are kept in {keep}.")
        more |= _write(parts, out, format_name, as_json)
    if as_json:
        share = totals.far / totals.rows if model.knows_usual_rows and totals.rows else None
        print_json({"rows": totals.rows, "far_share": share, **(summary if out else {}), **more})


def _check_input(data: str | None, text: list[str] | None, is_sharded: bool, has_out: bool) -> None:
    if (data and text) or not (data or text or not sys.stdin.isatty()):
        raise InputError("Give either DATA or --text.")
    if is_sharded and not (has_out and data and data != _STANDARD_INPUT):
        raise InputError(
            "Shards are tagged from DATA into a folder; name both, the folder in --out."
        )


def _check_output(out: str | None, format_name: str, by_shard: bool) -> None:
    from dela_tf.data.writers import format_for

    if out is None:
        if format_name == "parquet":
            raise InputError("Parquet cannot be printed; name a file in --out.")
        return
    format_for(Path(f"shard.{format_name}" if by_shard else out))
    if by_shard and not (url_of(out) or os.path.isfile(out)):
        check_writable(Path(out, "shard"))


def _rows(
    context: typer.Context,
    data: str | None,
    text: list[str] | None,
    schema: "Schema",
    reading: Reading,
    stream: bool | None,
) -> "Dataset | Stream":
    """Open the rows of `--text`, of standard input or of DATA."""
    if text:
        return _texts(text, schema, reading)
    if data is None or data == _STANDARD_INPUT:
        data, reading = _spooled(context), {"image_root": ".", **reading}
    return open_data(data, reading, stream, schema, with_labels=False)


def _deciding(
    model: "Model",
    by_hand: "Thresholds | None",
    top_k: int | None,
    at_least_one: bool,
    far: bool,
    asks: bool,
) -> "Model":
    """Return the model with the rule for choosing labels that the flags give it."""
    if "guarantee" in model.record and (top_k or at_least_one or asks or by_hand is not None):
        note("Note: With these flags, the RUN's precision and recall targets no longer hold.")
    if far and not model.knows_usual_rows:
        raise InputError(
            "This model does not record how usual its rows were; train it again for --far."
        )
    rule = (model := model if by_hand is None else model.with_thresholds(by_hand)).decision
    return model.deciding(
        replace(rule, top_k=top_k or rule.top_k, at_least_one=at_least_one or rule.at_least_one)
    )


def _write(
    parts: Iterator["Predictions"], out: str | None, format_name: str, as_json: bool
) -> dict[str, object]:
    """Write or print the predictions, or else return them for the JSON object."""
    from dela_tf.data.writers import print_predictions, write_predictions

    if out is not None:
        note(f"Wrote {write_predictions(out, parts)} rows to {out}.")
    elif as_json:
        return {"predictions": [record for part in parts for record in part.records()]}
    else:
        print_predictions(sys.stdout, parts, format_name)
    return {}


def _tag_shards(
    run: Path,
    model: "Model",
    tagging: "Tagging",
    reading: Reading,
    data: str,
    out: str,
    format_name: str,
    scheduler: str | None,
) -> tuple["Totals", dict[str, object]]:
    from dela_tf.batch import shards
    from dela_tf.batch.cluster import on_cluster

    found = shards.shards_in(_absolute(data), f".{format_name}")
    if "image_root" in reading:
        reading = {**reading, "image_root": _absolute(reading["image_root"])}
    job = shards.Job(model, tagging, reading, _absolute(out))
    identity = checksum(run if is_lite(run) else run / "run.json")
    mapping = partial(on_cluster, scheduler) if scheduler else map
    totals, skipped = shards.tag_shards(job, found, identity, mapping)
    note(f"{out} holds {totals.rows} rows; {skipped} of the {len(found)} shards were done before.")
    return totals, {"shards": len(found), "skipped": skipped}


def _absolute(place: str) -> str:
    """Return a place that a cluster's workers find too, from whichever folder they start in."""
    return url_of(place) or os.path.abspath(os.path.expanduser(place))


def _texts(texts: list[str], schema: "Schema", reading: Reading) -> "Dataset":
    """Return each text as a row, for a model of one column of text."""
    from dela_tf.data import Dataset
    from dela_tf.data.conform import conform_features
    from dela_tf.data.formats.text import decoded_text
    from dela_tf.data.tables.columns import CHARACTERS, WORDS, is_used

    used = {name: kind for name, kind in (schema.kinds or {}).items() if is_used(kind)}
    if list(used.values()) not in ([WORDS], [CHARACTERS]):
        raise InputError(
            f"--text suits a model of one column of text, and this one takes "
            f"{listing(used or schema.feature_names)}; give DATA, or a JSON object on standard "
            "input."
        )
    if texts == [_STANDARD_INPUT]:
        lines = decoded_text(sys.stdin.buffer.read(), reading.get("encoding"))
        texts = lines.removesuffix("\n").split("\n")
    return Dataset(
        conform_features(texts, schema), None, schema.label_names, list(used), schema.kinds
    )


def _spooled(context: typer.Context) -> str:
    """Copy standard input to a file of the format that its start shows; data is read twice."""
    path = Path(context.with_resource(tempfile.TemporaryDirectory()), "standard input")
    with path.open("w+b") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
        file.seek(0)
        start = file.read(100).lstrip(b"\xef\xbb\xbf\xff\xfe \r\n\t")
    suffix = (
        ".parquet" if start[:4] == b"PAR1" else ".jsonl" if start[:1] in (b"{", b"[") else ".csv"
    )
    return str(path.rename(path.with_suffix(suffix)))
