"""The operations on dense vectors from which solvers are built, and what provides them.

Vectors are contiguous and of one type. Scalars stay on the device, as arrays of one element of the
64-bit type of the same kind. Nothing here synchronises.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from dsparse.kernels.devices import Array, Device
from dsparse.kernels.packed import Form

type Step = Callable[[], None]


class Factor(NamedTuple):
    """``top / bottom``, or if `is_rooted` over its square root. None is 1, and x / 0 is 0."""

    top: Array | None = None
    bottom: Array | None = None
    is_rooted: bool = False


class Term(NamedTuple):
    """``sign * factor * vector``."""

    vector: Array
    factor: Factor = Factor()
    sign: int = 1


class Stop(NamedTuple):
    """Once `gauge` is not above `least`, every factor that has a bottom is 0."""

    gauge: Array | None = None
    least: float = 0.0


NEVER = Stop()
# Each sets a vector to a sum of terms.
type Statements = Sequence[tuple[Array, Sequence[Term]]]


class Sums(NamedTuple):
    """Where to put ``vdot(v, v)`` and ``vdot(against, v)`` of a vector v. Each may be None."""

    square: Array | None = None
    dot: Array | None = None
    against: Array | None = None


class Recorder(Protocol):
    def record(self, step: Step) -> Step:
        """A faster `step`. On a GPU, its first call is captured as a graph, which is replayed.

        So `step` must make the same calls each time, change only the contents of the arrays that
        outlive it, and not synchronise. It must run inside `own_stream`. Multiply its matrices
        once beforehand, or each replay builds their tables again.
        """

    def clear(self) -> None:
        """Drop the graphs."""


class Vectors(Protocol):
    """One thread's kernels, with their scratch memory."""

    def assign(self, statements: Statements, sums: Sums, stop: Stop = NEVER) -> None:
        """One pass, which sets one or two vectors to sums of up to three terms.

        The second must not read what the first sets. `sums` are of the last, and may replace
        scalars that the pass reads.
        """

    def measure(self, vector: Array, sums: Sums) -> None: ...

    def multiply_and_dot(self, matrix: Form, vector: Array, dot: Array) -> Array:
        """``matrix @ vector``, and in `dot` its product with the vector."""

    def add_at(self, terms: Array, places: Array, out: Array, against: Array, dot: Array) -> None:
        """``out[places] += terms``, for distinct places. `dot` stays ``vdot(against, out)``."""

    def append_row(self, row: Array, ring: Array, count: Array, copy: Array | None) -> None:
        """``ring[count % len(ring)] = copy[:] = row``, and then ``count += 1``."""

    def project(self, basis: Array, vector: Array, out: Array) -> None:
        """``out[:] = basis.conj() @ vector``."""

    def add_rows(self, basis: Array, factors: Array, sign: int, out: Array, sums: Sums) -> None:
        """``out += sign * factors @ basis``. Of `sums`, it gives only the square."""

    def mix(self, factors: Array, basis: Array) -> Array:
        """``factors @ basis``, for two matrices of the vectors' type. It cannot be recorded."""


class VectorBackend(Protocol):
    @property
    def Vectors(self) -> Callable[[], Vectors]: ...

    @property
    def Recorder(self) -> Callable[[], Recorder]: ...

    def own_stream(self) -> contextlib.AbstractContextManager[None]:
        """Runs a block where it can be recorded, after earlier work and before later work."""


@functools.cache
def vector_backend(device: Device) -> VectorBackend:
    if device == "cpu":
        from dsparse.kernels import cpu_vectors

        return cpu_vectors
    from dsparse.kernels.cuda import vectors

    return vectors
