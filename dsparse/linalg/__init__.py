"""Iterative solvers. Each is written once, for one device or many, and runs resident."""

from dsparse.linalg.bicgstab import bicgstab
from dsparse.linalg.cg import cg
from dsparse.linalg.eigsh import eigsh
from dsparse.linalg.gmres import gmres
from dsparse.linalg.interface import aslinearoperator
from dsparse.linalg.lsqr import lsqr
from dsparse.linalg.norm import norm
from dsparse.linalg.solution import ConvergenceError, Solution
from dsparse.linalg.svds import svds

__all__ = [
    "ConvergenceError",
    "Solution",
    "aslinearoperator",
    "bicgstab",
    "cg",
    "eigsh",
    "gmres",
    "lsqr",
    "norm",
    "svds",
]
