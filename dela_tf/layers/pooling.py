"""Label-wise pooling: each label reads the tokens of a row that concern it."""

from typing import NamedTuple, Self

import keras
import tensorflow as tf

from dela_tf.data.tokens import TokenVectors

LARGEST_EXPONENT = 70.0  # A million such terms still sum to a float32.


class Tokens(NamedTuple):
    """The token vectors of a batch, one row after another, so that nothing is padded.

    Attributes:
        vectors: (tokens, width).
        rows: The row of each, int32 of shape (tokens,). A token of row -1 counts for nothing.
        count: The number of rows.
    """

    vectors: tf.Tensor
    rows: tf.Tensor
    count: tf.Tensor

    @classmethod
    def of(cls, stored: TokenVectors) -> Self:
        """Read stored rows."""
        vectors, rows = stored.read()
        return cls(tf.cast(vectors, tf.float32), tf.constant(rows), tf.constant(stored.shape[0]))

    @classmethod
    def of_padded(cls, vectors: tf.Tensor, real: tf.Tensor) -> Self:
        """Flatten (rows, tokens, width), of which those count where `real` is true."""
        count, flat = tf.shape(vectors)[0], tf.reshape(vectors, (-1, vectors.shape[-1]))
        rows = tf.expand_dims(tf.range(count) + 1, 1) * tf.cast(real, tf.int32) - 1
        return cls(flat, tf.reshape(rows, [-1]), count)

    def row_sums(self, values: tf.Tensor) -> tf.Tensor:
        """Map (tokens, columns) to each row's sum, (rows, columns)."""
        return tf.math.unsorted_segment_sum(values, self.rows, self.count)

    def row_maxima(self, values: tf.Tensor) -> tf.Tensor:
        """Map (tokens, columns) to each row's highest value or 0, (rows, columns)."""
        return tf.maximum(tf.math.unsorted_segment_max(values, self.rows, self.count), 0.0)

    def soft_maximum(self, values: tf.Tensor) -> tf.Tensor:
        """Map (tokens, columns) to the log of each row's sum of exponentials, (rows, columns)."""
        terms = tf.exp(tf.minimum(values, LARGEST_EXPONENT))
        return tf.math.log(self.row_sums(terms) + 1e-20)


@keras.saving.register_keras_serializable(package="dela_tf")
class LabelPooling(keras.layers.Layer):
    """Gives each label the logit `logsumexp(query · token) + bias` over a row's tokens.

    The softmax of the same products, which `attention` returns, says which tokens led to a label.
    Tokens are best centred and of length 1, and a query best starts at about 14 times the mean
    token of its label's name.

    Input: (rows, tokens, width), with a Keras mask or with zero vectors as padding.
    Output: float32 logits, (rows, labels).

    Args:
        num_labels: The number of queries.
        query_initializer: For the weight `queries`, (labels, width).
    """

    def __init__(
        self,
        num_labels: int,
        query_initializer: str | keras.Initializer = "glorot_uniform",
        **kwargs: object,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.num_labels = num_labels
        self.query_initializer = keras.initializers.get(query_initializer)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        shape = self.num_labels, input_shape[-1]
        self.queries = self.add_weight(shape, self.query_initializer, name="queries")
        self.bias = self.add_weight((self.num_labels,), "zeros", name="bias")

    def call(self, tokens: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        return self.pooled(Tokens.of_padded(tokens, _real(tokens, mask)))

    def pooled(self, tokens: Tokens) -> tf.Tensor:
        """Return the logits, (rows, labels), of tokens that are not padded."""
        products = tf.matmul(tokens.vectors, self.queries.value, transpose_b=True)
        return tokens.soft_maximum(products) + self.bias.value

    def attention(self, tokens: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        """Return each token's share in each label, (rows, tokens, labels)."""
        products = tf.matmul(tokens, self.queries.value, transpose_b=True)
        return tf.nn.softmax(tf.where(_real(tokens, mask)[:, :, None], products, -1e9), axis=1)

    def compute_mask(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> None:
        return None

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, int]:
        return input_shape[0], self.num_labels

    def get_config(self) -> dict[str, object]:
        start = keras.initializers.serialize(self.query_initializer)
        return {**super().get_config(), "num_labels": self.num_labels, "query_initializer": start}


def _real(tokens: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    return tf.reduce_any(tf.not_equal(tokens, 0), axis=2) if mask is None else tf.cast(mask, bool)
