"""The scorers whose logits a `Blend` adds up. Each is one file."""

from dela_tf.models.scorers.base import Scorer, register
from dela_tf.models.scorers.blend import Blend
from dela_tf.models.scorers.counted_names import CountedNameScorer
from dela_tf.models.scorers.linear import LinearScorer
from dela_tf.models.scorers.names import NameScorer
from dela_tf.models.scorers.network import NetworkScorer
from dela_tf.models.scorers.pooling import PoolingScorer
from dela_tf.models.scorers.profile import DataProfile
from dela_tf.models.scorers.rows import Rows
from dela_tf.models.scorers.sparse_linear import SparseLinearScorer
from dela_tf.models.scorers.votes import VoteScorer

__all__ = [
    "Blend",
    "CountedNameScorer",
    "DataProfile",
    "LinearScorer",
    "NameScorer",
    "NetworkScorer",
    "PoolingScorer",
    "Rows",
    "Scorer",
    "SparseLinearScorer",
    "VoteScorer",
    "register",
]
