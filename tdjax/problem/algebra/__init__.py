"""Linear algebra in float64, for dense matrices and for sparse ones of any size."""

from typing import TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array  # checked: two axes of float64
MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix  # as a user gives one


def is_sparse(value: object) -> TypeGuard[sparse.sparray]:
    """SciPy's `issparse`, in a form that a type checker follows."""
    return sparse.issparse(value)
