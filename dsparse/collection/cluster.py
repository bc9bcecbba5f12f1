"""The cluster that is in use, if any, and starting one on this machine."""

import contextlib
import copy
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from dask.base import get_scheduler
from dask.system import CPU_COUNT
from distributed import Client, Future, LocalCluster
from distributed.system import MEMORY_LIMIT

from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.devices import Device, has_gpu, namespace
from dsparse.local import checks

_WAIT_FOR_QUEUE_S = 600
_WAIT_FOR_PROCESSES_S = 120
_LARGEST_PARTITION = 2**31
_PARTITIONS_IN_MEMORY = 16


def current_client() -> Client | None:
    """The client on which a compute() would run."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def workers(client: Client) -> list[str]:
    """The workers' addresses, in an order that keeps those of one host together."""
    addresses = client.nthreads()
    if not addresses:  # a batch queue has yet to start one
        client.wait_for_workers(1, timeout=_WAIT_FOR_QUEUE_S)
    return sorted(addresses or client.nthreads())


def preferring(places: Any, cluster: Sized) -> dict[str, Any]:
    """The keywords that pin tasks loosely, so that they run elsewhere if their worker dies.

    Dask treats the pin as strict if no worker is left at that moment, so a lone one gets none.
    """
    return {"workers": places, "allow_other_workers": True} if len(cluster) > 1 else {}


def have_ended(futures: Iterable[Future[Any]], seconds: float) -> bool:
    """Waits on the futures' own client, whereas `distributed.wait` takes the default one."""
    deadline = time.monotonic() + seconds
    try:
        for future in futures:
            if not future.done():
                future.exception(max(deadline - time.monotonic(), 1e-3))
    except TimeoutError:
        return False
    return True


def scheduler_info(client: Client) -> dict[str, Any]:
    """With every worker. In Dask 2026.7 a timer can empty what the client's own method returns."""
    scheduler: Any = client.scheduler
    return client.sync(scheduler.identity, n_workers=-1)


def _bytes_a_thread(client: Client | None) -> int:
    if client is None:
        return MEMORY_LIMIT // CPU_COUNT
    each = scheduler_info(client)["workers"].values()
    return min((worker["memory_limit"] or MEMORY_LIMIT) // worker["nthreads"] for worker in each)


def default_npartitions(block_rows: int, nbytes: int = 0) -> int:
    """One for each worker; or as many for each as keep `nbytes` in pieces that it can handle."""
    client = current_client()
    count = len(workers(client)) if client else 1
    if nbytes:
        largest = min(_LARGEST_PARTITION, _bytes_a_thread(client) // _PARTITIONS_IN_MEMORY)
        count *= ceil_div(nbytes, count * largest)
    return max(1, min(block_rows, count))


def resolve_device(device: Any) -> Device:
    """The device asked for, or CUDA if all the workers (with no client, this process) have it."""
    client = current_client()
    if device == "cpu":
        return "cpu"
    if client is None:
        return checks.check_device(("cuda" if has_gpu() else "cpu") if device is None else device)
    checks.check_choice(device, "device", ("cpu", "cuda", None))
    answers = client.run(has_gpu, workers=workers(client))
    without = [address for address, answer in answers.items() if not answer]
    if without and device == "cuda":
        raise RuntimeError(
            f'device="cuda" needs a GPU and CuPy on every worker, but {len(without)} of '
            f"{len(answers)} lack one of them, such as {without[0]}; start Dask-CUDA workers, or "
            'pass device="cpu"'
        )
    return "cpu" if without else "cuda"


@contextlib.contextmanager
def local_cluster(device: Device, count: int | None = None, **options: Any) -> Iterator[Client]:
    """A client of worker processes that listen only on loopback.

    By default there is a Dask-CUDA worker for each GPU, or a worker for each CPU core. Workers
    beyond the number of GPUs share them.
    """
    # Even with the dashboards off, the HTTP servers would listen on every interface.
    options = {
        "host": "127.0.0.1",
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "worker_dashboard_address": "127.0.0.1:0",
        "threads_per_worker": 1,
    } | options
    start = _cuda_cluster if checks.check_device(device) == "cuda" else LocalCluster
    with (
        start(n_workers=count, **options) as cluster,
        Client(cluster, direct_to_workers=True) as client,
    ):
        client.wait_for_workers(len(cluster.worker_spec), timeout=_WAIT_FOR_PROCESSES_S)
        yield client


def _cuda_cluster(n_workers: int | None, **options: Any) -> Any:
    from dask_cuda import LocalCUDACluster

    gpus = namespace("cuda").cuda.runtime.getDeviceCount()
    count = n_workers or gpus
    if count > gpus:
        options.setdefault("device_memory_limit", 0.8 / ceil_div(count, gpus))
    cluster = LocalCUDACluster(n_workers=min(count, gpus), **options)
    # LocalCUDACluster takes each card once, so further workers repeat those that it made.
    first = list(cluster.worker_spec.values())
    for extra in range(gpus, count):
        cluster.worker_spec[f"shared-{extra}"] = copy.deepcopy(first[extra % gpus])
    cluster.scale(count)
    return cluster
