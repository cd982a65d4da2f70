"""The model zoo. Every model is a `keras.Model` whose `predict` gives (rows, labels) scores."""

from dela_tf.models.auto import Auto
from dela_tf.models.average_precision import AveragePrecision
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.bce import BCENetwork
from dela_tf.models.bp_mll import BPMLL
from dela_tf.models.c2ae import C2AE
from dela_tf.models.cca import CCA
from dela_tf.models.clif import CLIF
from dela_tf.models.cnn_rnn import CNNRNN
from dela_tf.models.dela import DELA
from dela_tf.models.dela_fs import DELAFeatureSelection
from dela_tf.models.dela_nn import DELANoNoise
from dela_tf.models.dela_sn import DELASharedNoise
from dela_tf.models.kernel_ridge import KernelRidge
from dela_tf.models.lift import LIFT
from dela_tf.models.linear import Linear
from dela_tf.models.llsf import LLSF
from dela_tf.models.mpvae import MPVAE
from dela_tf.models.paca import PACA
from dela_tf.models.particle import PARTICLE
from dela_tf.models.pml import PMLFeaturePrototype, PMLLabelCorrelation
from dela_tf.models.pml_lrs import PMLLowRankSparse
from dela_tf.models.registry import create, get, names, register
from dela_tf.models.solver import SolverModel
from dela_tf.models.warp import WARP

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
