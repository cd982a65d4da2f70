"""The model zoo. Every model is a `keras.Model` whose `predict` gives (rows, labels) scores."""

from dela_tf.models.auto import Auto
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.baselines.bp_mll import BPMLL
from dela_tf.models.baselines.cnn_rnn import CNNRNN
from dela_tf.models.baselines.kernel_ridge import KernelRidge
from dela_tf.models.baselines.linear import Linear
from dela_tf.models.baselines.plain import WARP, BCENetwork
from dela_tf.models.compiling import AveragePrecision
from dela_tf.models.dela.ablations import DELAFeatureSelection, DELANoNoise, DELASharedNoise
from dela_tf.models.dela.dela import DELA
from dela_tf.models.embedding.c2ae import C2AE
from dela_tf.models.embedding.cca import CCA
from dela_tf.models.embedding.mpvae import MPVAE
from dela_tf.models.label_specific.clif import CLIF
from dela_tf.models.label_specific.lift import LIFT
from dela_tf.models.label_specific.llsf import LLSF
from dela_tf.models.label_specific.paca import PACA
from dela_tf.models.partial.particle import PARTICLE
from dela_tf.models.partial.pml import PMLFeaturePrototype, PMLLabelCorrelation
from dela_tf.models.partial.pml_lrs import PMLLowRankSparse
from dela_tf.models.registry import create, get, names, register
from dela_tf.models.scorers import Blend
from dela_tf.models.solver import SolverModel

__all__ = [
    "BPMLL",
    "C2AE",
    "CCA",
    "CLIF",
    "CNNRNN",
    "DELA",
    "LIFT",
    "LLSF",
    "MPVAE",
    "PACA",
    "PARTICLE",
    "WARP",
    "Auto",
    "AveragePrecision",
    "BCENetwork",
    "Blend",
    "DELAFeatureSelection",
    "DELANoNoise",
    "DELASharedNoise",
    "KernelRidge",
    "Linear",
    "MultiLabelModel",
    "PMLFeaturePrototype",
    "PMLLabelCorrelation",
    "PMLLowRankSparse",
    "SolverModel",
    "create",
    "get",
    "names",
    "register",
]
