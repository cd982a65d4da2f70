"""The end of `train` and of `tune`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dela_tf.cli import decision_options as decisions
from dela_tf.cli.output import print_json, print_metrics, say

if TYPE_CHECKING:
    from dela_tf.classifier import Classifier


def save_and_report(
    classifier: "Classifier", out: Path, as_json: bool, *, resumable: bool = False, **more: Any
) -> None:
    """Save the RUN, and print its validation metrics and what to do next."""
    from dela_tf.run.folder import remove_checkpoints

    classifier.save(out)
    if not resumable:  # Any checkpoint there is of the RUN that this one replaced.
        remove_checkpoints(out)
    scores = classifier.validation_metrics_
    if as_json:
        promised = {"guarantee": classifier.guarantee_} if classifier.guarantee_ else {}
        print_json({"run": out, "validation": scores, **promised, **more})
        return
    if scores:
        print_metrics({"validation": scores})
    decisions.note_guarantee(classifier)
    run = shlex.quote(str(out))
    say(f"Saved {out}. Next: dela predict {run} DATA, or dela export {run} --to PATH")
