"""A direct path from sparse features to many labels, at the cost of a row's non-zero features."""

import keras
import tensorflow as tf

from dela_tf.layers.tensors import Block


@keras.saving.register_keras_serializable(package="dela_tf")
class FeatureVotes(keras.layers.Layer):
    """Each feature gives its positive value, times a strength, to a few labels.

    The output is `weight * log(1 + sum)` for each label. The weights `labels` and `strengths`,
    both (features, votes), are counted and not trained.

    Input: (rows, features), dense or sparse. Output: float32, (rows, labels).
    """

    def __init__(self, num_labels: int, votes: int, **kwargs: object) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.num_labels, self.votes = num_labels, votes

    def build(self, input_shape: tuple[int | None, int]) -> None:
        shape, fixed = (input_shape[-1], self.votes), {"trainable": False, "autocast": False}
        self.labels = self.add_weight(shape, "zeros", "int32", name="labels", **fixed)
        self.strengths = self.add_weight(shape, "zeros", "float32", name="strengths", **fixed)
        self.weight = self.add_weight((), "ones", "float32", name="weight", **fixed)

    def call(self, features: Block) -> tf.Tensor:
        if isinstance(features, tf.SparseTensor):
            cells, values = features.indices, features.values
        else:
            cells = tf.where(features > 0)
            values = tf.gather_nd(features, cells)
        rows, (row, feature) = (
            tf.shape(features)[0],
            tf.unstack(tf.cast(cells, tf.int32), 2, axis=1),
        )
        places = row[:, None] * self.num_labels + tf.gather(self.labels.value, feature)
        amounts = tf.nn.relu(tf.cast(values, tf.float32))[:, None] * tf.gather(
            self.strengths.value, feature
        )
        sums = tf.math.unsorted_segment_sum(
            tf.reshape(amounts, [-1]), tf.reshape(places, [-1]), rows * self.num_labels
        )
        return tf.reshape(self.weight.value * tf.math.log(1 + sums), (rows, self.num_labels))

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "num_labels": self.num_labels, "votes": self.votes}
