"""From rows to what `dela predict` writes of them."""

from collections.abc import Iterator
from dataclasses import dataclass

from dela_tf.data import Dataset, Stream
from dela_tf.data.writers import Predictions
from dela_tf.metrics.decisions import names_of
from dela_tf.reasons.explainer import why
from dela_tf.run.predictor import Predictor


@dataclass
class Totals:
    """How many rows were tagged, and how many of them were far from the training data."""

    rows: int = 0
    far: int = 0


@dataclass(frozen=True)
class Tagging:
    """Which columns to add beside the labels. `counts_far` counts such rows without a column."""

    scores: bool = False
    why: bool = False
    far: bool = False
    counts_far: bool = False

    def predictions(
        self, model: Predictor, data: Dataset | Stream, totals: Totals
    ) -> Iterator[Predictions]:
        """Yield the predictions for conformed rows a chunk at a time, and add to the `totals`."""
        rule, names = model.decision, model.schema.label_names
        for chunk, scores, far in model.tagged(data, self.far or self.counts_far):
            ids, chosen, first = chunk.ids, rule.names(scores, names), totals.rows + 1
            totals.rows += len(scores)
            totals.far += 0 if far is None else int(far.sum())
            has_review = rule.review_thresholds is not None
            yield Predictions(
                "row" if ids is None else str(ids.name),
                list(range(first, first + len(scores))) if ids is None else ids.tolist(),
                chosen,
                names,
                scores if self.scores else None,
                names_of(rule.to_review(scores), scores, names) if has_review else None,
                why(model, chunk.table, chosen) if self.why else None,
                far if self.far else None,
            )
