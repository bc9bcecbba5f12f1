"""Single-cell counts to principal directions: python single_cell.py CELLS.zarr OUT.zarr"""

import sys

import dask
import numpy as np

import dsparse as ds


def analyse(counts, least_counts=200, genes=2000, components=20):
    cells = counts[counts.sum(axis=1) >= least_counts]
    logged = (cells * (1e4 / cells.sum(axis=1, keepdims=True))).log1p().persist()

    mean, variance = dask.compute(ds.to_host(logged.mean(axis=0)), ds.to_host(logged.var(axis=0)))
    dispersion = variance / np.maximum(mean, 1e-12)
    picked = logged[:, np.sort(np.argsort(dispersion, kind="stable")[-genes:])].persist()

    return picked, ds.linalg.svds(picked, components)


def main(source, target, **options):
    picked, (_, sizes, _) = analyse(ds.read_zarr(source, dtype="float32").persist(), **options)
    picked.to_zarr(target)
    return sizes


if __name__ == "__main__":
    print("singular values:", main(*sys.argv[1:]))
