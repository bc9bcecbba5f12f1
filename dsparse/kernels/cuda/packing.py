"""Chooses how a matrix is packed. The choice depends on the matrix alone, never on a clock."""

from dsparse.kernels.compressed import Compressed
from dsparse.kernels.cuda import codes, diagonals, runs
from dsparse.kernels.devices import synchronize
from dsparse.kernels.packed import Packed, Prepared, Runs

# Below these numbers of values, a product's time is that of its launches, and runs need two.
LEAST_FOR_DIAGONALS = 2**15
LEAST_FOR_RUNS = 2**22
# As a share of the plain buffers' bytes.
MOST_MEMORY = 1.1


def prepare(matrix: Compressed) -> Prepared:
    """Synchronises."""
    try:
        chosen = _pack(matrix)
    except MemoryError:
        chosen = "no room to pack"
    synchronize("cuda")  # products may run on other streams
    if isinstance(chosen, str):
        return Prepared(matrix, f"plain, {chosen}")
    return Prepared(chosen, chosen.describe())


def _pack(matrix: Compressed) -> Packed | str:
    """The packed matrix, or why there is none."""
    if matrix.data.size < LEAST_FOR_DIAGONALS:
        return "too small to gain"
    if not runs.suits(matrix.blocksize, matrix.dtype.itemsize):
        return "large blocks"
    stored, dictionary = codes.encode(matrix.data)
    rest = matrix.with_data(stored)
    regular, rest = diagonals.pack(rest) or (None, rest)
    irregular: tuple[Runs, ...] = ()
    if rest.nblocks:
        if matrix.data.size < LEAST_FOR_RUNS:
            return "too small to gain"
        irregular = runs.pack(rest, matrix.dtype.itemsize, sets_every_row=regular is None)
        if not irregular:
            return "columns too far apart"
    packed = Packed(matrix.shape, matrix.blocksize, matrix.dtype, dictionary, regular, irregular)
    return packed if packed.nbytes <= MOST_MEMORY * matrix.nbytes else "smaller than packed"
