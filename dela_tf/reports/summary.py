"""Says in plain sentences how good a model is, where it fails, and what each metric means."""

from collections.abc import Mapping, Sequence

from dela_tf.metrics.decisions import EVERY_LABEL
from dela_tf.metrics.diagnosis import Diagnosis, LabelFigures
from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE
from dela_tf.support.errors import listing

MEANINGS = {
    "micro_precision": "The share of applied tags that the rows' labels confirm.",
    "micro_recall": "The share of the rows' labels that are applied.",
    "micro_f1": "Precision and recall in one figure, in which common labels count most.",
    "macro_f1": "The same for each label, averaged, so that rare labels count as much.",
    "average_precision": "How near the top a row's true labels are ranked; 1 is all of them first.",
    "macro_auc": "How often a row with a label scores above a row without it; 0.5 is chance.",
    "one_error": "The share of rows whose best-scored label is wrong.",
    "coverage": "How far down the ranking a row's last true label lies, as a share of all labels.",
    "ranking_loss": "How often a false label is ranked above a true one.",
    "hamming_loss": "The share of all row and label pairs that are wrong when cut at 0.5.",
}
_FEWEST_TO_JUDGE, _WEAK_F1, _GOOD_PRECISION = 5, 0.5, 0.95


def sentences(diagnosis: Diagnosis, is_agreement: bool = False) -> list[str]:
    """Sum a diagnosis up. With `is_agreement` it was made on a model's labels."""
    if diagnosis["rows"] < FEWEST_ROWS_TO_QUOTE:
        return [too_few(diagnosis["rows"])]
    figures, said = {k: v for k, v in diagnosis["metrics"].items() if v is not None and v == v}, []
    if is_agreement:
        return [
            f"The teacher also gave {figures.get('micro_precision', 0):.0%} of the tags that the "
            f"model applies, and the model finds {figures.get('micro_recall', 0):.0%} of the "
            "teacher's.",
            "A model labelled these rows, so every figure on this page is agreement with the "
            "teacher. Accuracy takes rows that a person has labelled.",
        ]
    if "micro_recall" in figures:
        said.append(
            f"Of the tags that the model applies, {figures.get('micro_precision', 0):.0%} are "
            "right, and it finds "
            f"{figures['micro_recall']:.0%} of the true tags. It gets every tag of a row right in "
            f"{figures['subset_accuracy']:.0%} of the rows."
        )
    if figures.get("average_precision", 1) <= (diagnosis["baseline"]["average_precision"] or 0):
        said.append("It ranks labels no better than their frequency does, so it has learnt little.")
    if shares := [
        p["share"] or 0
        for p in diagnosis.get("automation", [])
        if (p["precision"] or 0) >= _GOOD_PRECISION
    ]:
        said.append(
            f"On the {max(shares):.0%} of rows of which it is surest, {_GOOD_PRECISION:.0%} or "
            "more of its tags are right."
        )
    said += _about_labels(diagnosis["per_label"])
    for pair in diagnosis["confusions"][:1]:
        if pair["rows"] > 1:
            said.append(
                f"Its commonest confusion is to apply {listing([pair['given']])} and miss "
                f"{listing([pair['missed']])}, in {pair['rows']} rows."
            )
    return said


def too_few(rows: int) -> str:
    """Say why no figure is quoted."""
    return (
        f"{rows:,} rows are too few to measure the model by; that takes {FEWEST_ROWS_TO_QUOTE} or "
        "more that it was not trained on."
    )


def promise(record: Mapping[str, object]) -> str:
    """State the guarantee in a run's record, or return nothing if there is none."""
    guarantee, parts = record.get("guarantee"), []
    if not isinstance(guarantee, dict):
        return ""
    by_hand = guarantee["by_hand"]
    for name in ("precision", "recall"):
        target, lacking = guarantee[f"min_{name}"], guarantee["unpromised"][name]
        if isinstance(target, Mapping):
            named = [label for label in target if label != EVERY_LABEL and label not in lacking]
            if EVERY_LABEL in target and len(lacking) < len(record["label_frequencies"]):  # type: ignore[arg-type]
                but = f" (but for {listing(lacking)})" if lacking else ""
                parts.append(f"each label's {name} reaches its target{but}")
            elif named := [label for label in named if label not in by_hand]:
                parts.append(f"{name} reaches its target for {listing(named)}")
        elif target and not lacking:
            parts.append(f"{name} is at least {100 * target:g}%")
    if not parts:
        return f"The {guarantee['rows']:,} calibration rows support no promise."
    review = " Recall counts the tags for review too." * bool(
        guarantee["min_precision"] and guarantee["min_recall"]
    )
    review += f" It does not cover {listing(by_hand)}." * bool(by_hand)
    return (
        f"With {100 * guarantee['confidence']:g}% confidence, on new rows like the "
        f"{guarantee['rows']:,} "
        f"that set the thresholds, {' and '.join(parts)}.{review}"
    )


def _about_labels(labels: Sequence[LabelFigures]) -> list[str]:
    judged = sorted(
        (e for e in labels if e["support"] >= _FEWEST_TO_JUDGE), key=lambda e: e["f1"] or 0
    )
    weak, said = [entry["label"] for entry in judged if (entry["f1"] or 0) < _WEAK_F1], []
    if weak:
        said.append(
            f"It is weak on {len(weak):,} of the labels, with an F1 below {_WEAK_F1}: "
            f"{listing(weak, 5)}."
        )
    elif judged:
        said.append(
            f"Its weakest label is {listing([judged[0]['label']])}, with an F1 of "
            f"{judged[0]['f1']:.2f}."
        )
    if rare := len(labels) - len(judged):
        said.append(
            f"For {rare:,} of the labels there are under {_FEWEST_TO_JUDGE} rows here, too few to "
            "judge by."
        )
    return said
