"""MATLAB files, up to version 7.3."""

import math
import zlib
from typing import Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse as sp

from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.formats.arrays import from_arrays
from dela_tf.data.tables.request import Request
from dela_tf.support.errors import InputError

_DAMAGE = (scipy.io.matlab.MatReadError, ValueError, TypeError, IndexError, OSError, zlib.error)


def read(request: Request) -> Dataset:
    """Read a `.mat` file whose matrices are top-level variables."""
    try:
        return (_read_hdf5 if h5py.is_hdf5(request.path) else _read_classic)(request)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"It is not a whole MATLAB file ({error}); save it again.") from None


def _describe(shape: tuple[int, ...], kind: str) -> str:
    return f"{'x'.join(map(str, shape))} {kind}".strip()


def _read_classic(request: Request) -> Dataset:
    variables = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(request.path)}

    def load(name: str) -> Any:
        shape, kind = variables[name]
        limits.check_bytes(4 * (max(shape) if kind in ("sparse", "logical") else math.prod(shape)))
        value = scipy.io.loadmat(request.path, variable_names=[name])[name]
        if kind == "cell":  # Of names, perhaps.
            return np.array(["".join(map(str, np.ravel(cell))) for cell in value.ravel()])
        if sp.issparse(value):
            value.tocsc().check_format()
        return value

    return from_arrays({name: _describe(*v) for name, v in variables.items()}, load, request)


def _read_hdf5(request: Request) -> Dataset:
    """Version 7.3 is HDF5, with reversed axes and sparse matrices as groups."""
    with h5py.File(request.path, "r") as file:

        def kind(name: str) -> str:
            return bytes(np.bytes_(file[name].attrs.get("MATLAB_class", b""))).decode()

        def array(node: Any) -> np.ndarray:
            limits.check_bytes(node.size * node.dtype.itemsize)
            return node[()]

        def load(name: str) -> Any:
            node = file[name]
            if kind(name) == "cell" and name.lower().endswith("_names"):
                texts = (array(file[cell]).astype("<u2").tobytes() for cell in array(node).ravel())
                return np.array([text.decode("utf-16-le") for text in texts])
            if isinstance(node, h5py.Dataset):
                return array(node).T
            if "MATLAB_sparse" not in node.attrs:
                return None
            starts = array(node["jc"]).astype(np.int64)
            values, rows = (
                array(node[key]) if key in node else np.zeros(0) for key in ("data", "ir")
            )
            shape = (int(node.attrs["MATLAB_sparse"]), len(starts) - 1)
            matrix = sp.csc_matrix((values, np.asarray(rows, np.int64), starts), shape=shape)
            matrix.check_format()
            return matrix

        names = [name for name in file if not name.startswith("#")]
        contents = {n: _describe(getattr(file[n], "shape", ())[::-1], kind(n)) for n in names}
        return from_arrays(contents, load, request)
