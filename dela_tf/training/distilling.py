"""Trains a shallow text encoder and its scorers together, to give another model's scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from rich.console import Console
from rich.progress import track
from scipy.special import expit

from dela_tf.data.matrices import dense_array
from dela_tf.encoders import InputEncoder, TextEmbeddingEncoder
from dela_tf.features.token_ids import padded
from dela_tf.models.mixing import logits_of
from dela_tf.models.optimizers import SparseAdam
from dela_tf.run.run import Run

_ENCODER_RATE, _WORD_RATE, _SCORER_RATE, _WARM_UP_SHARE = 1.3e-3, 1.2e-2, 2e-2, 0.05
_EPOCHS, _TOKENS_A_STEP = 6, 320
_TEMPERATURE = 4.0  # Softer scores also teach the order of the unlikely labels.


@dataclass(frozen=True)
class Lesson:
    """Conformed `rows`, and the `scores` that a student is to give them, (rows, labels)."""

    rows: pd.DataFrame
    scores: np.ndarray
    seed: int = 0


def distilled(student: Run, lesson: Lesson, verbose: bool) -> Run:
    """Return the student with trained encoders. Its scorers are trained in place.

    The loss is the cross entropy to the lesson's scores. Of the table of words, a step changes only
    the rows that its texts use.
    """
    parts = [
        part.with_network(part.network) if isinstance(part, TextEmbeddingEncoder) else part
        for part in student.encoder.parts
    ]
    encoder, model = InputEncoder(parts), student.model
    texts = {k: part for k, part in enumerate(parts) if isinstance(part, TextEmbeddingEncoder)}
    ids = {k: part.token_ids(lesson.rows) for k, part in texts.items()}
    fixed = {k: part.encode(lesson.rows) for k, part in enumerate(parts) if k not in texts}
    lengths = np.sum([list(map(len, own)) for own in ids.values()], axis=0)
    batches = list(_batches(lengths, np.random.default_rng(lesson.seed)))
    targets = expit(logits_of(lesson.scores) / _TEMPERATURE).astype(np.float32)

    pretrained = [weight for part in texts.values() for weight in part.network.trainable_weights]
    words = [part.network.backbone.trainable_words() for part in texts.values()]
    weights = [*pretrained, *words, *model.trainable_weights]
    warm_up = len(batches) * _WARM_UP_SHARE
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, len(batches), warmup_target=_SCORER_RATE, warmup_steps=math.ceil(warm_up)
    )
    optimizer = SparseAdam(schedule, tables=words, table_rate=_WORD_RATE / _SCORER_RATE)
    optimizer.build(weights)
    optimizer.treat_as_pretrained(pretrained, _ENCODER_RATE / _SCORER_RATE)
    specs = [
        texts[k].network.spec if k in texts else tf.TensorSpec((None, part.width))
        for k, part in enumerate(parts)
    ]

    @tf.function(input_signature=[specs, tf.TensorSpec((None, model.num_labels))], autograph=False)
    def step(inputs: list[tf.Tensor], scores: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            tape.watch([table.value for table in words])
            blocks = [
                texts[k].lite_graph(x, tf.constant) if k in texts else x
                for k, x in enumerate(inputs)
            ]
            logits = model.logits(encoder.joined(blocks)) / _TEMPERATURE
            loss = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(scores, logits))
        optimizer.apply(tape.gradient(loss, weights), weights)

    for rows in track(batches, "Distilling", console=Console(stderr=True), disable=not verbose):
        inputs = [
            padded([ids[k][row] for row in rows]) if k in texts else dense_array(fixed[k][rows])
            for k in range(len(parts))
        ]
        step(inputs, targets[rows])
    return replace(student, encoder=encoder)


def _batches(lengths: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield every epoch's batches. The rows of a batch are of like length, so little is padded."""
    for _ in range(_EPOCHS):
        order = np.lexsort((random.random(len(lengths)), lengths))
        cuts = np.flatnonzero(np.diff(lengths[order].cumsum() // _TOKENS_A_STEP)) + 1
        batches = np.split(order, cuts)
        yield from (batches[k] for k in random.permutation(len(batches)))
