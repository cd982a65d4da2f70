"""Puts what a model learnt on one self-contained HTML page."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from dela_tf.data import Dataset
from dela_tf.data.conform import conform
from dela_tf.data.row_keys import independent_units
from dela_tf.data.tables.columns import IMAGE, is_used
from dela_tf.data.tables.privacy import safe_to_show
from dela_tf.metrics import direction
from dela_tf.metrics.cells import ScoredChunks
from dela_tf.metrics.diagnosis import diagnose
from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE
from dela_tf.models import DELA
from dela_tf.reports import plots, summary, verdict
from dela_tf.reports.attribution import Driver, embedded_columns, label_drivers, row_drivers
from dela_tf.reports.examples import WorstMistakes, gallery, passages
from dela_tf.reports.reasons import text_columns
from dela_tf.reports.tables import number, span
from dela_tf.run.predictor import is_by_model, judging_rows
from dela_tf.run.run import Fitted, Run, run_of
from dela_tf.support.errors import printable
from dela_tf.support.files import PathLike, write_text

MOST_LISTED_LABELS, MOST_DRAWN_LABELS = 5000, 1000
_LABELS_ON_ONE_SCREEN, _LABELS_OF_A_ROW = 60, 4
_SHOWN_COLUMNS, _SHOWN_CHARACTERS = 12, 500


def write_report(
    classifier: Run | Fitted,
    path: PathLike,
    data: Dataset | None = None,
    *,
    row: int = 0,
    title: str = "Model report",
) -> None:
    """Write the page that `dela explain` writes.

    Args:
        classifier: A fitted one.
        path: The HTML file.
        data: Rows to measure and to explain on. Without them, or without their labels, the
            figures are those of the validation rows, which the classifier remembers.
        row: The row of `data` whose prediction is explained, counted from 0.
        title: The page's heading.
    """
    run = run_of(classifier)
    names = run.schema.label_names
    record, frequencies = run.record, np.array(run.record["label_frequencies"])
    diagnosis, measured_on = record["diagnosis"], record.get("measured_on", "the validation rows")
    pictures, mistakes, trained_rows, is_agreement = {}, {}, None, verdict.is_agreement(record)
    has_pictures = IMAGE in (run.schema.kinds or {}).values()
    if data is not None:
        data = judging_rows(conform(data, run.schema))
        if has_pictures:
            pictures = gallery(run, data, run.scores(data.x))
        if data.has_labels and data.sparse_labels.unknown_count < len(data) * len(names):
            measured_on, worst, is_agreement = data.name, WorstMistakes(), is_by_model(data)
            diagnosis = diagnose(
                _scored(run, data, worst), run.decision, names, frequencies, independent_units(data)
            )
            trained_rows = run.count_trained_rows(data)
            mistakes = _mistakes(run, data, worst)
    features = run.encoder.features(run.schema) if run.encoder.width else []
    has_words = data is not None and bool(embedded_columns(run))
    nameable = has_words or not all(feature.is_opaque for feature in features)
    drivers = label_drivers(run, data) if nameable else {}
    if data is None:
        drivers = {
            label: [Driver(safe_to_show(name), effect) for name, effect in found]
            for label, found in drivers.items()
        }
    said = summary.sentences(diagnosis, is_agreement) if diagnosis else []
    if diagnosis and diagnosis["rows"] < FEWEST_ROWS_TO_QUOTE:
        diagnosis = {}
    commonest = np.argsort(-frequencies, kind="stable")
    labels = [
        {
            **(diagnosis["per_label"][index] if diagnosis else {}),
            "label": names[index],
            "threshold": float(run.decision.thresholds[index]),
            "drivers": drivers.get(names[index], []),
        }
        for index in commonest[:MOST_LISTED_LABELS]
    ]
    has_epochs = record["history"] and not (run.model.network and run.model.network.fits_by_solver)
    page = _template().render(
        title=title,
        record=record,
        label_count=len(names),
        feature_count=len(_used_columns(run)),
        top_k=run.decision.top_k,
        diagnosis=diagnosis,
        measured_on=measured_on,
        on_validation=diagnosis is record["diagnosis"],
        metrics={name: (direction(name), meaning) for name, meaning in summary.MEANINGS.items()},
        summary=said,
        trained_rows=trained_rows,
        beside=run.validation_rows >= FEWEST_ROWS_TO_QUOTE and diagnosis is not record["diagnosis"],
        validation_rows=run.validation_rows,
        promise=summary.promise(record),
        is_agreement=is_agreement,
        verdict=verdict.table(record["verdict"]) if "verdict" in record else None,
        about_teacher=verdict.sentences(record["verdict"]) if "verdict" in record else [],
        mistakes=mistakes,
        labels=labels,
        has_data=data is not None,
        nameable=nameable,
        pictures=pictures,
        has_pictures=has_pictures,
        row=_row(run, data, row) if data is not None and nameable else None,
        gates=_gates(run, commonest[:MOST_DRAWN_LABELS]),
        curves=plots.learning_curves(record["history"]) if has_epochs else None,
        plots=plots,
    )
    write_text(path, page)


def _scored(run: Run, data: Dataset, worst: WorstMistakes) -> ScoredChunks:
    for chunk, scores in run.scored(data):
        worst.update(y := chunk.sparse_labels.toarray(), scores, run.decision.apply(scores))
        yield y, scores


def _mistakes(run: Run, data: Dataset, worst: WorstMistakes) -> dict[str, list[dict[str, object]]]:
    names = run.schema.label_names
    return {
        title: [
            {
                **_described(run, data, row),
                "label": names[k],
                "score": score,
                "passage": passages(run, data.take([row]).table, [k])[names[k]]
                if text_columns(run)
                else None,
            }
            for score, row, k in found
        ]
        for title, found in (("wrongly given", worst.wrongly_given), ("missed", worst.missed))
    }


def _described(run: Run, data: Dataset, row: int) -> dict[str, object]:
    one = data.take([row])
    columns = [] if one.kinds is None else _used_columns(run)
    shown = [name for name in columns if name in one.x][:_SHOWN_COLUMNS]
    cells = {name: str(one.table[name].iloc[0])[:_SHOWN_CHARACTERS] for name in shown}
    return {
        "number": row + 1,
        "id": None if one.ids is None else one.ids.iloc[0],
        "cells": {f"column {k}" if k.isdecimal() else k: v for k, v in cells.items()},
        "given": None
        if one.y is None
        else np.array(one.label_names, object)[one.y[0] == 1].tolist(),
    }


def _used_columns(run: Run) -> list[str]:
    kinds = run.schema.kinds
    return [name for name in run.schema.feature_names if not kinds or is_used(kinds[name])]


def _row(run: Run, data: Dataset, row: int) -> dict[str, Any]:
    drivers, names = row_drivers(run, data, row), run.schema.label_names
    one = data.take([row])
    scores = run.scores(one.x)[0]
    figures = [
        plots.drivers_plot(drivers[names[i]], f"{scores[i]:.2f}  {names[i]}", "log-odds added")
        for i in np.argsort(-scores, kind="stable")[:_LABELS_OF_A_ROW]
    ]
    return {
        **_described(run, data, row),
        "predicted": run.decision.names(scores[None], names)[0],
        "figures": figures,
        "passages": passages(
            run, one.table, np.argsort(-scores, kind="stable")[:_LABELS_OF_A_ROW].tolist()
        )
        if text_columns(run)
        else {},
    }


def _gates(run: Run, chosen: np.ndarray) -> dict[str, Any] | None:
    if (
        not isinstance(network := run.model.network, DELA)
        or network.num_labels < run.model.num_labels
    ):
        return None
    values = run.model.gate_probabilities()[chosen]
    names = [run.schema.label_names[index] for index in chosen]
    return {
        "count": len(chosen),
        "ignored": float((values > 0.5).mean()),
        "overview": plots.gates_plot(values) if len(chosen) > _LABELS_ON_ONE_SCREEN else None,
        "named": plots.gates_plot(values, names),
    }


def _image_address(figure: Figure) -> str:
    """An SVG whose text the browser sets, in whichever of its fonts has the characters."""
    content, style = io.BytesIO(), {"svg.fonttype": "none", "svg.hashsalt": "dela"}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"


def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(figure=number, span=span, text=printable, image=_image_address)
    return environment.get_template("report.html")
