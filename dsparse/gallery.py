"""Generated matrices. Each partition is built lazily, on its worker and its device.

Each function also takes `dtype=`, `device=`, and `npartitions=` or `chunks=`. The matrix depends
on none of those but `dtype`.

>>> ds.gallery.poisson((3,), npartitions=2).compute().toarray()
array([[ 2., -1.,  0.],
       [-1.,  2., -1.],
       [ 0., -1.,  2.]])
"""

from collections.abc import Callable
from typing import Any

from dsparse import local
from dsparse.collection.build import even_bounds
from dsparse.collection.cluster import resolve_device
from dsparse.collection.matrix import SparseArray
from dsparse.collection.parts import Parts
from dsparse.kernels.devices import Device
from dsparse.kernels.dtypes import DType, value_dtype
from dsparse.local import recipes
from dsparse.local.signatures import extends
from dsparse.partition.bounds import ranges


def _generate(
    start: int, stop: int, recipe: recipes.Recipe, dtype: DType, device: Device
) -> local.SparseArray:
    return local.SparseArray(recipe.build(start, stop, dtype, device))


def _lazy(make_recipe: Callable[..., recipes.Recipe]) -> Callable[..., SparseArray]:
    @extends(make_recipe)
    def build(
        *args: Any,
        dtype: Any = None,
        device: Device | None = None,
        npartitions: int | None = None,
        chunks: Any = None,
        **kwargs: Any,
    ) -> SparseArray:
        recipe = make_recipe(*args, **kwargs)
        dtype, device, (rows, columns) = value_dtype(dtype), resolve_device(device), recipe.shape
        bounds = even_bounds(npartitions, chunks, rows, recipe.blocksize[0])
        parts = Parts.run(_generate, ranges(bounds), recipe=recipe, dtype=dtype, device=device)
        return SparseArray(parts, bounds, columns, recipe.blocksize, dtype, device)

    return build


counts = _lazy(recipes.counts)
mesh = _lazy(recipes.mesh)
poisson = _lazy(recipes.poisson)
random = _lazy(recipes.random)
rmat = _lazy(recipes.rmat)
stencil = _lazy(recipes.stencil)
