"""The job that the recipes run, once so many workers are there: python job.py WORKERS"""

import sys

import dask
import dask.array as da
from distributed import Client

import dsparse as ds

# Across hosts, "auto" sends halos through the cluster's TLS. On a network that you trust, "nccl"
# sends them straight from GPU to GPU, unencrypted.
TRANSPORT = "auto"


def main(side=64):
    A = ds.gallery.poisson((side,) * 3).prepare()
    b = A @ da.ones(A.shape[1])
    solution = ds.linalg.cg(A, b, rtol=1e-10, transport=TRANSPORT)
    error = abs(ds.to_host(solution.x) - 1).max().compute()
    print(f"{A.npartitions} partitions on {A.device}: {solution.iterations} iterations")
    print(f"largest error {error:.0e}")


if __name__ == "__main__":
    # The recipes set DASK_SCHEDULER_ADDRESS, and DASK_CONFIG for TLS.
    with Client(dask.config.get("scheduler-address")) as client:
        client.wait_for_workers(int(sys.argv[1]), timeout=600)
        main()
