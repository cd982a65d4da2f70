"""Puts what a model learnt on one self-contained HTML page."""

import base64
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from dela_tf import pages
from dela_tf.data import Dataset
from dela_tf.data.conform import conform
from dela_tf.data.matrices import is_numbered
from dela_tf.data.row_keys import independent_units
from dela_tf.data.tables.columns import is_used
from dela_tf.data.tables.privacy import safe_to_show
from dela_tf.metrics import direction
from dela_tf.metrics.cells import ScoredChunks
from dela_tf.metrics.diagnosis import diagnose
from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE
from dela_tf.models import DELA
from dela_tf.reports import plots, summary, verdict
from dela_tf.reports.attribution import Driver, embedded_columns, label_drivers
from dela_tf.reports.examples import (
    MOST_MISTAKES,
    MOST_WITH_PICTURES,
    Case,
    Mistakes,
    has_pictures,
    shown,
    surest_hits,
)
from dela_tf.reports.tables import number, span
from dela_tf.run import decide
from dela_tf.run.predictor import is_by_model, judging_rows
from dela_tf.run.run import Fitted, Run, run_of
from dela_tf.support.errors import printable, require
from dela_tf.support.files import PathLike, write_text

MOST_LISTED_LABELS, MOST_DRAWN_LABELS = 5000, 1000
_LABELS_ON_ONE_SCREEN, _MOST_LABELS_OF_A_ROW = 60, 20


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
    hits, trained_rows, is_agreement, unknown_tags = (
        list[Case](),
        None,
        verdict.is_agreement(record),
        list[str](),
    )
    mistakes = Mistakes(MOST_WITH_PICTURES if has_pictures(run) else MOST_MISTAKES)
    if data is not None:
        require(0 <= row < len(data), "row", f"from 0 to {len(data) - 1}", row)
        if data.has_labels and not is_numbered(data.label_names):
            unknown_tags = sorted(
                set(run.schema.options.renaming.names(data.label_names)) - set(names)
            )
        whole = conform(data, run.schema)
        data = judging_rows(whole)
        hits = surest_hits(run, data) if has_pictures(run) else []
        if data.has_labels and data.sparse_labels.unknown_count < len(data) * len(names):
            measured_on, is_agreement = data.name, is_by_model(data)
            scored = _scored(run, data, mistakes)
            diagnosis = diagnose(scored, run.decision, names, frequencies, independent_units(data))
            trained_rows = run.count_trained_rows(data)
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
        held_out="calibration"
        if record.get("measured_on") == decide.CALIBRATION_ROWS
        else "validation",
        beside=run.validation_rows >= FEWEST_ROWS_TO_QUOTE and diagnosis is not record["diagnosis"],
        validation_rows=run.validation_rows,
        promise=summary.promise(record),
        is_agreement=is_agreement,
        verdict=verdict.table(record["verdict"]) if "verdict" in record else None,
        about_teacher=verdict.sentences(record["verdict"]) if "verdict" in record else [],
        names=names,
        unknown_tags=unknown_tags,
        mistakes=_listed(run, data, mistakes.cases) if data is not None else [],
        mistake_count=mistakes.count,
        labels=labels,
        has_data=data is not None,
        nameable=nameable,
        hits=shown(run, data, hits) if data is not None else [],
        has_pictures=has_pictures(run),
        row=_row(run, whole, row) if data is not None else None,
        gates=_gates(run, commonest[:MOST_DRAWN_LABELS]),
        curves=plots.learning_curves(record["history"]) if has_epochs else None,
        plots=plots,
    )
    write_text(path, page)


def _scored(run: Run, data: Dataset, mistakes: Mistakes) -> ScoredChunks:
    for chunk, scores in run.scored(data):
        mistakes.update(y := chunk.sparse_labels.toarray(), scores, run.decision.apply(scores))
        yield y, scores


def _listed(run: Run, data: Dataset, cases: Sequence[Case]) -> list[dict[str, object]]:
    return [
        {**each._asdict(), **_described(data, each.case.row)} for each in shown(run, data, cases)
    ]


def _described(data: Dataset, row: int) -> dict[str, object]:
    """Return a row's number, its identifier, and its own labels, which are None if unknown."""
    own = data.sparse_labels[row : row + 1] if data.has_labels else None
    is_known = own is not None and not own.unlabelled[0] and own.unknown_count < own.shape[1]
    return {
        "number": row + 1,
        "id": None if data.ids is None else data.ids.iloc[row],
        "own": [data.label_names[k] for k in own.positives.indices]
        if own is not None and is_known
        else None,
    }


def _used_columns(run: Run) -> list[str]:
    kinds = run.schema.kinds
    return [name for name in run.schema.feature_names if not kinds or is_used(kinds[name])]


def _row(run: Run, data: Dataset, row: int) -> dict[str, object]:
    """Describe one prediction: the applied labels with their reasons, and then the next best."""
    scores = run.scores(data.take([row]).x)[0]
    applied = run.decision.apply(scores[None])[0]
    order = np.lexsort((-scores, ~applied))[
        : min(applied.sum(), _MOST_LABELS_OF_A_ROW) + 1
    ].tolist()
    cases = [Case(row, k, scores[k], applied[k]) for k in order]
    return {**_described(data, row), "cases": shown(run, data, cases)}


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
    loader = jinja2.FileSystemLoader([Path(__file__).with_name("templates"), pages.FOLDER])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(figure=number, span=span, text=printable, image=_image_address)
    return environment.get_template("report.html")
