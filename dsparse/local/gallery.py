"""The matrices of `dsparse.gallery`, built at once on one device (by default the CPU)."""

from collections.abc import Callable
from typing import Any

from dsparse.kernels.devices import Device
from dsparse.kernels.dtypes import value_dtype
from dsparse.local import recipes
from dsparse.local.checks import check_device
from dsparse.local.matrix import SparseArray
from dsparse.local.signatures import extends


def _eager(make_recipe: Callable[..., recipes.Recipe]) -> Callable[..., SparseArray]:
    @extends(make_recipe)
    def build(
        *args: Any, dtype: Any = None, device: Device | None = None, **kwargs: Any
    ) -> SparseArray:
        recipe, device = make_recipe(*args, **kwargs), check_device(device or "cpu")
        return SparseArray(recipe.build(0, recipe.shape[0], value_dtype(dtype), device))

    return build


counts = _eager(recipes.counts)
mesh = _eager(recipes.mesh)
poisson = _eager(recipes.poisson)
random = _eager(recipes.random)
rmat = _eager(recipes.rmat)
stencil = _eager(recipes.stencil)
