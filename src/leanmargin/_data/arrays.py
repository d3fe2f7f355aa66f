"""Array types, and the two conversions that dense and sparse inputs share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A two-dimensional NumPy array or SciPy CSR array, of float32 or float64."""
MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
"""What users pass as rows: an array, a pandas or polars frame, a sparse matrix or a Dask array."""


def dense(matrix: Matrix) -> Array:
    """Return the matrix as a float64 array, copying only if it is not one."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def row_width(matrix: Matrix) -> int:
    """Return the number of values that a row stores, on average."""
    if sparse.issparse(matrix):
        return 1 + int(matrix.nnz) // max(1, int(matrix.shape[0]))
    return int(matrix.shape[1])
