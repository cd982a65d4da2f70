"""CNN-RNN (Wang et al., CVPR 2016), with a beam search that is unrolled to convert to TFLite."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.dense import KERNELS, linear_dense
from dela_tf.layers.heads import gather_rows
from dela_tf.layers.tensors import logit
from dela_tf.losses import Targets
from dela_tf.models.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.models.registry import register
from dela_tf.support import checks
from dela_tf.support.errors import InputError

FORBIDDEN = -1e9  # Infinity would give NaN.

State = list[tf.Tensor]

_MOST_STEPS = 64


def beam_search(
    step: Callable[[tf.Tensor, State], tuple[tf.Tensor, State]],
    previous: tf.Tensor,
    state: State,
    num_labels: int,
    width: int,
    lengths: tuple[int, int],
) -> tuple[tf.Tensor, tf.Tensor]:
    """Find each row's likeliest sequence of distinct labels that closes with END.

    Args:
        step: From each path's last token and state, the logits (paths, labels + 1), END being
            last, and the next state. Each row has `width` consecutive paths.
        previous, state: To start from.
        num_labels, width: The labels, and the paths kept at each step.
        lengths: The fewest and the most labels on a path.

    Returns:
        Whether each label is on the best path, and its highest probability along that path; both
        (rows, labels).
    """
    tokens, rows = num_labels + 1, tf.shape(previous)[0] // width
    first_path = tf.range(rows)[:, None] * width
    is_end = (np.arange(tokens) == num_labels).astype("f")
    totals = tf.zeros((rows, 1)) + np.where(np.arange(width), FORBIDDEN, 0).astype("f")
    emitted = peak = tf.zeros((rows * width, tokens))
    finished = []
    for length in range(lengths[1] + 1):
        logits, state = step(previous, state)
        peak = tf.maximum(peak, tf.nn.softmax(logits))
        barred = is_end * (length < lengths[0]) + (1 - is_end) * (length == lengths[1])
        extended = tf.nn.log_softmax(logits) + (emitted + barred) * FORBIDDEN
        extended += tf.reshape(totals, (-1, 1))
        totals, chosen = tf.math.top_k(tf.reshape(extended, (-1, width * tokens)), width)
        parents = tf.reshape(chosen // tokens + first_path, (-1,))
        previous = tf.reshape(chosen % tokens, (-1,))
        emitted, peak, *state = (tf.gather(part, parents) for part in (emitted, peak, *state))
        ended = tf.reshape(tf.cast(previous == num_labels, tf.float32), (-1, width))
        record = tf.reshape(tf.concat([emitted, peak], axis=-1), (-1, width, 2 * tokens))
        finished.append((totals + (1 - ended) * FORBIDDEN, record))
        totals += ended * FORBIDDEN
        emitted += tf.one_hot(previous, tokens)
    totals, records = (tf.concat(parts, axis=1) for parts in zip(*finished, strict=True))
    best = tf.argmax(totals, axis=1, output_type=tf.int32) + tf.range(rows) * totals.shape[1]
    record = tf.gather(tf.reshape(records, (-1, 2 * tokens)), best)
    return record[:, :num_labels], record[:, tokens:-1]


@register("cnn-rnn")
class CNNRNN(MultiLabelModel):
    """An LSTM names a row's labels one by one, the most frequent first, and then stops.

    Scores are above 0.5 for the labels on the best path of a beam search, and are otherwise
    ordered by each label's highest probability along that path.

    Args:
        num_labels: The number of labels.
        embedding_dim: The width of the label embeddings, and of the space they share with `x`.
        state_width: The LSTM's width, which sets most of the cost.
        beam_width: Paths kept at each step; 1 is greedy.
        min_labels, max_labels: Per row. The most is by default that of the training rows.
        dropout: On the two projections.
        **kwargs: See `MultiLabelModel`.
    """

    source = "Wang, Yang, Mao, Huang, Huang & Xu, CVPR 2016"
    use = "When the label set as a whole matters more than the ranking; usually on a backbone."
    cost = "An LSTM step per label of the longest set, times the beam in prediction."
    departures = (
        "The architecture is recalled, and was not checked against the paper.",
        "The LSTM keeps its tanh, Adam replaces RMSprop, and a backbone is trained unless frozen.",
        "The beam search's details and the ranking scores are ours.",
        "Unknown labels are left out of the softmax. A row has at most 64 labels.",
    )
    refused_options = ("positive_weight",)

    def __init__(
        self,
        num_labels: int,
        *,
        embedding_dim: int = 64,
        state_width: int = 512,
        beam_width: int = 3,
        min_labels: int = 0,
        max_labels: int | None = None,
        dropout: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.embedding_dim = checks.count("embedding_dim", embedding_dim)
        self.state_width = checks.count("state_width", state_width)
        self.beam_width = checks.count("beam_width", beam_width)
        self.min_labels = checks.count("min_labels", min_labels, least=0)
        self.max_labels = checks.optional_count("max_labels", max_labels, max(1, min_labels))
        self.dropout = checks.fraction("dropout", dropout)
        self.cell = keras.layers.LSTMCell(
            self.state_width,
            kernel_initializer=KERNELS["glorot"](seed=self._seeds()),
            recurrent_initializer=keras.initializers.Orthogonal(seed=self._seeds()),
            name="cell",
        )
        self.from_state = linear_dense(embedding_dim, self._seeds, "glorot", use_bias=False)
        self.from_features = linear_dense(embedding_dim, self._seeds, "glorot")
        self.dropout_seeds = keras.random.SeedGenerator(self._seeds())

    def _fit(self, *args: object, **kwargs: object) -> keras.callbacks.History:
        """Train as any model does, but with the graph's sums in the order that was written.

        TensorFlow would regroup those of the recurrent gradients differently in each run, and
        the same seed would then not give the same scores.
        """
        option = "arithmetic_optimization"
        before = tf.config.optimizer.get_experimental_options().get(option, True)
        tf.config.optimizer.set_experimental_options({option: False})
        try:
            return super()._fit(*args, **kwargs)  # type: ignore[arg-type]
        finally:
            tf.config.optimizer.set_experimental_options({option: before})

    def build_network(self, num_features: int) -> None:
        # The labels, then END, then START.
        shape, start = (self.num_labels + 2, self.embedding_dim), KERNELS["glorot"]
        self.embedding = self.add_weight(shape, start(seed=self._seeds()), name="embedding")
        self.priority = self.add_weight(
            (self.num_labels,),
            "zeros",
            dtype="float32",
            trainable=False,
            autocast=False,
            name="priority",
        )
        self.cell.build((None, self.embedding_dim))
        self.from_state.build((None, self.state_width))
        self.from_features.build((None, num_features))

    def adapt(self, y: np.ndarray) -> None:
        on = y >= 0.5
        self.max_labels = self.max_labels or max(1, self.min_labels, int(on.sum(axis=1).max()))
        if self.max_labels > _MOST_STEPS:
            raise InputError(
                f"CNN-RNN names at most {_MOST_STEPS} labels a row, not {self.max_labels}; lower "
                "`max_labels`, or choose another model."
            )
        if not self.priority.numpy().any():
            order = np.argsort(-on.sum(axis=0), kind="stable")
            self.priority.assign(self.num_labels - np.argsort(order))

    @property
    def _longest(self) -> int:
        return min(self.num_labels, self.max_labels or max(1, self.min_labels))

    def _step(
        self, previous: tf.Tensor, state: list[tf.Tensor], image: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Logits over the labels and END, (rows, labels + 1), and the next state."""
        output, state = self.cell(gather_rows(self.embedding, previous), state)
        joint = tf.nn.relu(image + self._dropped(self.from_state(output), training))
        logits = tf.matmul(joint, self.embedding[:-1], transpose_b=True)
        return tf.cast(logits, tf.float32), state

    def _dropped(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        active = training and self.dropout
        return keras.random.dropout(x, self.dropout, seed=self.dropout_seeds) if active else x

    def _start(self, image: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        rows = tf.shape(image)[0]
        empty = tf.zeros((rows, self.state_width), image.dtype)
        return tf.fill((rows,), self.num_labels + 1), [empty, empty]

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        image = self.from_features(features)
        image = tf.reshape(tf.tile(image, (1, self.beam_width)), (-1, self.embedding_dim))
        emitted, peak = beam_search(
            lambda previous, state: self._step(previous, state, image),
            *self._start(image),
            self.num_labels,
            self.beam_width,
            (min(self.min_labels, self._longest), self._longest),
        )
        return logit((emitted + tf.maximum(peak, emitted * 1e-6)) / 2)

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        on = tf.cast(targets.positives >= 0.5, tf.float32)
        found = tf.math.top_k(on * (self.priority + 1), self._longest)
        wanted = tf.where(found.values > 0, found.indices, self.num_labels)
        wanted = tf.pad(wanted, ((0, 0), (0, 1)), constant_values=self.num_labels)
        barred = tf.pad(tf.where(targets.weights > 0, 0.0, FORBIDDEN), ((0, 0), (0, 1)))
        image = self._dropped(self.from_features(features), training=True)
        (previous, state), losses, guesses = self._start(image), [], []
        # A copy per step. TensorFlow may add the gradients of a shared one in an order that
        # depends on its threads, and a seed must fix the result.
        copies = tf.unstack(tf.tile(image[None], (wanted.shape[1], 1, 1)))
        for label, copy in zip(tf.unstack(wanted, axis=1), copies, strict=True):
            logits, state = self._step(previous, state, copy, training=True)
            entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(label, logits + barred)
            losses.append(tf.where(previous == self.num_labels, 0.0, entropy))
            guesses.append(logits)
            previous = label
        return tf.add_n(losses), logit(tf.nn.softmax(guesses[0])[:, :-1])

    @property
    def floats_per_row(self) -> int:
        return self.beam_width * (4 * self.state_width + 3 * self.num_labels)

    @classmethod
    def recipe_options(cls, recipe: str, common: Options, y: AnyLabels) -> Options:
        return {"clip_norm": 5.0, **({"dropout": 0.1} if recipe == "default" else {})}

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        super().search_space(hp, wide)
        hp.Choice("embedding_dim", [64, 128, 256])
