"""Runs the job on every GPU of this machine: python one_machine.py [--ucx]"""

import sys

from dask_cuda import LocalCUDACluster
from distributed import Client
from job import main

# UCX, from the package distributed-ucxx, moves chunks over NVLink rather than through the host.
# It has no TLS and may listen beyond loopback, so use it only on a network that you trust.
UCX = {"protocol": "ucx", "enable_nvlink": True} if "--ucx" in sys.argv else {}

if __name__ == "__main__":
    cluster = LocalCUDACluster(
        # Past this share of a GPU, idle partitions spill to the host. The rest is for running
        # tasks, which CuPy's memory pool serves. To share one pool with cuDF or cuML, add
        # rmm_pool_size=0.9 and rmm_allocator_external_lib_list="cupy".
        device_memory_limit=0.7,
        # Whoever reaches one of these ports can run code here.
        host="127.0.0.1",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:8787"},
        worker_dashboard_address="127.0.0.1:0",
        **UCX,
    )
    with cluster, Client(cluster):
        main()
