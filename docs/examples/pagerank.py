"""PageRank as a resident loop: python pagerank.py wiki-Vote.mtx.gz"""

import sys

import numpy as np

import dsparse as ds

DAMPING = 0.85


def iterate(comm, flow, rank):
    """Runs on every worker, with its rows of `flow` and its part of `rank`."""
    while True:
        new = DAMPING * (flow @ rank)
        new += (1 - comm.sum(new)) / flow.shape[0]  # random jumps, and pages with no links
        change, rank = comm.sum(abs(new - rank)), new
        if change < 1e-10:
            return comm.distributed(rank)


def main(path):
    links = ds.read_mtx(path, dtype="float64")
    flow = (links / links.sum(axis=1, keepdims=True)).T.prepare()
    even = flow.place(np.full(flow.shape[0], 1 / flow.shape[0]))
    return ds.to_host(ds.spmd(iterate, flow, even)).compute()


if __name__ == "__main__":
    print("the top ten:", np.argsort(-main(sys.argv[1]))[:10] + 1)
