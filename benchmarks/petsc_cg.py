"""PETSc's CG on the stencil of the scaling benchmark. It needs only petsc4py and SciPy.

Run it as ``mpiexec -n RANKS python benchmarks/petsc_cg.py [SIDE]``.
"""

import statistics
import sys
import time

import scipy.sparse

_STEPS, _RUNS = 100, 5


def main(side: int = 128) -> None:
    from petsc4py import PETSc

    x = PETSc.Vec().createMPI(side**3)
    b, (start, stop) = x.duplicate(), x.getOwnershipRange()
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    own = scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line, "csr")[start:stop]
    own.eliminate_zeros()
    A = PETSc.Mat().createAIJ((x.getSizes(),) * 2, csr=(own.indptr, own.indices, own.data))
    b.setRandom()

    solver = PETSc.KSP().create()
    solver.setOperators(A)
    solver.setType("cg")
    solver.getPC().setType("none")
    solver.setNormType(PETSc.KSP.NormType.NATURAL)  # which spares it a dot product
    solver.setTolerances(rtol=1e-30, max_it=_STEPS)
    times = []
    for _ in range(1 + _RUNS):
        began = time.perf_counter()
        solver.solve(b, x)
        times.append((time.perf_counter() - began) / solver.getIterationNumber())
    PETSc.Sys.Print(f"Poisson {side}^3: {statistics.median(times[1:]) * 1e6:,.0f} us an iteration")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
