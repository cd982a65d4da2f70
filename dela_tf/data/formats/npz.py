"""NumPy archives."""

import zipfile
import zlib

import numpy as np
import scipy.sparse as sp

from dela_tf.data.dataset import Dataset
from dela_tf.data.formats.arrays import from_arrays
from dela_tf.data.formats.text import check_archive
from dela_tf.data.tables.request import Request
from dela_tf.support.errors import InputError


def read(request: Request) -> Dataset:
    """Read named arrays, or the lone matrix of `scipy.sparse.save_npz`. Nothing is unpickled."""
    check_archive(request.path, "npz")
    try:
        with np.load(request.path, allow_pickle=False) as archive:
            if {"format", "shape", "data"} <= set(archive):
                return from_arrays({"X": "sparse"}, lambda _: sp.load_npz(request.path), request)
            return from_arrays(dict.fromkeys(archive, "array"), archive.__getitem__, request)
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"An array is damaged or pickled ({error}); save plain numeric arrays."
        ) from None
