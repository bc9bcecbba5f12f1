"""The last step of every product, once its shapes and type have been checked."""

from typing import Any

import numpy as np

from dsparse.kernels.backend import backend
from dsparse.kernels.devices import Array, overlap, same_elements
from dsparse.kernels.dtypes import DType
from dsparse.kernels.packed import Form
from dsparse.local.checks import check_out
from dsparse.local.operands import as_scalar, on_device


def multiply(
    form: Form,
    transpose: bool,
    x: Any,
    y: Any,
    alpha: Any,
    beta: Any,
    dtype: DType,
    out: Array | None = None,
) -> Array:
    """``alpha * form @ x + beta * y``, or the same with ``form.T``. y and beta may be None."""
    device = form.device
    x = on_device(x, "x", device)
    y = None if y is None else on_device(y, "y", device)
    alpha = as_scalar(alpha, "alpha", dtype, device)
    beta = as_scalar(0 if beta is None else beta, "beta", dtype, device)
    if y is not None and isinstance(beta, np.generic) and beta == 0:
        y = None
    if out is not None:
        check_out(out, (form.shape[transpose], *x.shape[1:]), dtype, device)
        _check_aliasing(out, x, y)
    return backend(device).multiply(form, transpose, x, y, alpha, beta, dtype, out)


def _check_aliasing(out: Array, x: Array, y: Array | None) -> None:
    if overlap(out, x):
        raise ValueError("out must not share memory with x")
    if y is not None and y is not out and overlap(out, y) and not same_elements(out, y):
        raise ValueError("out may be y itself, but must not overlap it in any other way")
