"""The end of `train` and of `tune`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dela_tf.cli import decision_options as decisions
from dela_tf.cli.output import print_figures, print_json, say

if TYPE_CHECKING:
    from dela_tf.classifier import Classifier


def save_and_report(
    classifier: "Classifier",
    out: Path,
    as_json: bool,
    *,
    checkpoint: Path | None = None,
    **more: Any,
) -> None:
    """Save the RUN with any `checkpoint` of it, and print its figures and what to do next."""
    from dela_tf.run.folder import keep_checkpoint

    classifier.save(out)
    keep_checkpoint(out, checkpoint)
    scores, rows = classifier.validation_metrics_, classifier.validation_rows_
    if as_json:
        promised = {"guarantee": classifier.guarantee_} if classifier.guarantee_ else {}
        print_json({"run": out, "validation": scores, "validation_rows": rows, **promised, **more})
        return
    print_figures("validation", scores, rows)
    decisions.note_guarantee(classifier)
    run = shlex.quote(str(out))
    say(f"Saved {out}. Next: dela predict {run} DATA, or dela export {run} --to PATH")
