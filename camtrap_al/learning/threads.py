"""Limit BLAS to one thread, which is fastest for small matrices.

NumPy and SciPy each have a thread pool. When calls alternate between them, as in L-BFGS-B, the
pools contend for the cores and a fit takes dozens of times as long.
"""

from collections.abc import Callable

import scipy.linalg  # noqa: F401 (the controller sees only libraries that are loaded)
from threadpoolctl import ThreadpoolController

_BLAS = ThreadpoolController().select(user_api="blas")


def limit_blas_threads[Function: Callable](function: Function) -> Function:
    """Return `function` wrapped to run with one BLAS thread."""
    return _BLAS.wrap(limits=1)(function)
