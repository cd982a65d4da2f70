"""The flags that say how scores become labels: targets, and thresholds given by hand."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dela_tf.cli.output import note
from dela_tf.support.errors import InputError, quote

if TYPE_CHECKING:
    from dela_tf.classifier import Classifier
    from dela_tf.metrics.decisions import Target
    from dela_tf.run.predictor import Thresholds

MinPrecision = Annotated[
    list[str] | None,
    typer.Option(metavar="[LABEL=]P", help="The share of applied tags that must be right."),
]
MinRecall = Annotated[
    list[str] | None,
    typer.Option(metavar="[LABEL=]R", help="The share of true tags that must be found."),
]
PerLabel = Annotated[
    bool, typer.Option("--per-label", help="Hold each label to the targets, not all together.")
]
Confidence = Annotated[
    float, typer.Option(metavar="C", help="The probability with which the targets hold.")
]
Threshold = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[LABEL=]P",
        help="In place of the RUN's. Also one for each label, as P,P,P or FILE.json.",
    ),
]


def target(flag: str, given: list[str] | None, per_label: bool = False) -> "Target":
    """Parse a repeated `[LABEL=]P`. Beside named labels, a bare number is for each other one."""
    from dela_tf.metrics.decisions import EVERY_LABEL

    values: dict[str, float] = {}
    for item in given or ():
        label, _, number = item.rpartition("=")
        if (label or EVERY_LABEL) in values:
            raise InputError(f"{flag} is given twice for {label or 'all labels'}; give it once.")
        values[label or EVERY_LABEL] = _number(flag, number)
    return (
        values[EVERY_LABEL] if list(values) == [EVERY_LABEL] and not per_label else values or None
    )


def thresholds(given: list[str] | None) -> "Thresholds | None":
    """Parse `--threshold`."""
    from dela_tf.support.files import read_json

    if given and len(given) == 1 and given[0].lower().endswith(".json"):
        try:
            return read_json(Path(given[0]).expanduser())
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot read {given[0]} as a list, or numbers by label: {error}"
            ) from None
    if given and len(given) == 1 and "," in given[0] and "=" not in given[0]:
        return [_number("--threshold", part) for part in given[0].split(",")]
    return target("--threshold", given)


def note_guarantee(classifier: "Classifier") -> None:
    """Say what the classifier's thresholds promise, if anything."""
    from dela_tf.reports.summary import promise

    if sentence := promise(classifier.trained_.record):
        note(sentence)


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"{flag} takes a number such as 0.9, or LABEL=0.9; got {quote(text)}."
        ) from None
