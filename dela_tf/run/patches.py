"""Where in a picture a RUN sees a tag: the gradient of its logit times each patch's vector."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import FEATURES, Blocks
from dela_tf.layers.pooling import Tokens
from dela_tf.models.batches import tensor_batches
from dela_tf.models.scorers import Blend


def patch_effects(
    model: Blend, row: Blocks, block: str, span: slice, labels: Sequence[int]
) -> np.ndarray:
    """Return what each patch of one encoded row adds to these labels' logits, (labels, patches).

    `block` names the patches, and `span` is where the picture's embedding lies in the features.
    """
    batch = next(iter(tensor_batches(row, model.floats_per_row, keep_sparse=False)))
    patches, features = batch[block], batch[FEATURES]
    assert isinstance(patches, Tokens)
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(inputs := [patches.vectors, features])
        logits = model.logits(batch)
    found = []
    for label in labels:
        chosen = tf.one_hot([label], logits.shape[1])
        slope, by_feature = tape.gradient(logits, inputs, chosen, tf.UnconnectedGradients.ZERO)
        # The embedding's gradient goes to the patches too, as if it were their scaled sum.
        if span.stop - span.start == patches.vectors.shape[1]:
            total = tf.norm(tf.reduce_sum(patches.vectors, axis=0)) + 1e-9
            slope += by_feature[:, span] * tf.norm(features[:, span]) / total
        found.append(tf.reduce_sum(slope * patches.vectors, axis=1))
    return np.array(found)
