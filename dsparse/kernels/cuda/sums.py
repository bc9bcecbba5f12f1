"""Launches kernels that add to a sum for each column, through the `ColumnSums` of sums.cuh."""

import functools
from typing import Any, NamedTuple

from dsparse.kernels.cuda.launch import Kernel, gpu_attribute
from dsparse.kernels.cuda.template import THREADS

# With fewer terms, the launch takes longer than they do.
LEAST_TERMS = 2**16
# One CTA fills a multiprocessor.
_CACHING_THREADS = 1024
# A tile's list of rows takes half of this, and the L1 cache gets the other half.
_SPARED_BYTES = 2**16
_ENOUGH_SUMS = 2**13

_kernel = functools.cache(Kernel)


class ColumnSums(NamedTuple):
    """How many of the sums each CTA keeps in shared memory, and how many copies of each."""

    cached: int = 0
    copies: int = 1
    itemsize: int = 0

    @staticmethod
    def plan(columns: int, terms: int, itemsize: int) -> ColumnSums:
        room = (gpu_attribute("MaxSharedMemoryPerBlockOptin") - _SPARED_BYTES) // itemsize
        ctas = min(gpu_attribute("MultiProcessorCount"), terms // (8 * _CACHING_THREADS))
        if terms < max(LEAST_TERMS, 4 * ctas * columns) or not 0 < columns <= 2 * room:
            return ColumnSums()
        copies = min(_CACHING_THREADS, max(1, min(room, _ENOUGH_SUMS) // columns))
        return ColumnSums(min(columns, room), 1 << copies.bit_length() - 1, itemsize)

    @property
    def threads(self) -> int:
        return _CACHING_THREADS if self.cached else THREADS

    def launch(self, file: str, name: str, turns: int, *arguments: Any, **constants: int) -> None:
        """The CTAs share `turns` turns. The kernel takes `cached` and `copies` last."""
        _kernel(file, name, self.threads)(
            min(turns, gpu_attribute("MultiProcessorCount")) if self.cached else turns,
            *(*arguments, self.cached, self.copies),
            shared_bytes=self.cached * self.copies * self.itemsize,
            CACHED=self.cached > 0,
            **constants,
        )
