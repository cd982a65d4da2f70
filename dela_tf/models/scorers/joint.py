"""Joins a blend's scorers into one Keras model, so that their gradients reach an encoder."""

import copy
from collections.abc import Mapping, Sequence

from dela_tf.layers.pooling import LabelPooling
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.scorers.base import Scorer
from dela_tf.models.scorers.blend import Blend
from dela_tf.models.scorers.linear import LinearScorer
from dela_tf.models.scorers.network import NetworkScorer
from dela_tf.models.scorers.pooling import PoolingScorer
from dela_tf.models.scorers.rows import Rows

_MOST_SHARE = 0.99  # The network keeps a part, or it could learn nothing.


class JointModel:
    """A copy of a blend's network, with the linear scorer as its direct path if it can have one.

    Attributes:
        network: That copy.
        poolings: A copy of the blend's pooling for each block of tokens, by the block's name.
    """

    def __init__(self, frozen: Blend) -> None:
        self.network = _with_direct_path(frozen)
        self._pooled = [copy.deepcopy(s) for s in frozen.scorers if isinstance(s, PoolingScorer)]
        self.poolings: Mapping[str, LabelPooling] = {
            block: pooling
            for scorer in self._pooled
            for block, pooling in zip(scorer.token_blocks, scorer.poolings, strict=True)
        }

    def scorers(self, companions: Sequence[Scorer], rows: Rows, calibrates: bool) -> list[Scorer]:
        """Return the network, and those of the new `companions` that it does not hold already.

        A new pooling starts from the trained one.
        """
        kept = [s for s in companions if not (self.network.direct and isinstance(s, LinearScorer))]
        for scorer in kept:
            for trained in self._pooled if isinstance(scorer, PoolingScorer) else ():
                scorer.start_from(trained)
        lead = NetworkScorer.of(self.network)
        if calibrates:
            lead.calibrate(rows)
        return [lead, *kept]


def _with_direct_path(frozen: Blend) -> MultiLabelModel:
    network, factors = frozen.network, frozen.factors.numpy().max(axis=1)
    assert network is not None
    linear = [k for k, each in enumerate(frozen.scorers) if isinstance(each, LinearScorer)]
    joins = linear and network.heads is not None and "direct_share" in network.options()
    total = float(factors[0] + factors[linear[0]]) if joins else 1.0
    share = {"direct_share": min(1 - float(factors[0]) / total, _MOST_SHARE)} if joins else {}
    joined = type(network).from_config({**network.get_config(), **share})
    joined.build((None, network.num_features))
    joined.copy_weights_from(network)
    if joins and joined.direct is not None:
        joined.direct.set_weights(frozen.scorers[linear[0]].get_weights())
        joined.rescale_logits(total, frozen.bias.numpy())
    joined.jit_compile = False
    return joined
