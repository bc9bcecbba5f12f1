"""`dsparse doctor`."""

import argparse
import contextlib
import importlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client

from dsparse import gallery, local
from dsparse.cli import common
from dsparse.collection.cluster import local_cluster, scheduler_info
from dsparse.kernels.devices import has_gpu, move, namespace, synchronize
from dsparse.resident.communicator import Communicator
from dsparse.resident.spmd import spmd
from dsparse.resident.transport import uses_tls

_PACKAGES = "dsparse", "dask", "distributed", "numpy", "scipy"
_EXCHANGES = 20
_CONNECT_S = 10
_REMEDIES = {
    "connection": "check the address. A TLS cluster needs tls://, and DASK_CONFIG set to the "
    "dask.yaml beside its certificates",
    "workers": "start one with `dask cuda worker ADDRESS`, or `dask worker ADDRESS`",
    "dsparse": "install dsparse where this worker runs",
    "versions": "install the same versions on the client and on every worker",
    "GPU": "install dsparse's extra cuda12 or cuda13, whichever the driver supports",
    "kernel": "install dsparse's extra cuda12 or cuda13, which brings NVRTC, and make sure that "
    "CUPY_CACHE_DIR can be written",
    "devices": 'start GPU workers everywhere, or pass device="cpu"',
    "exchange": "let the workers reach each other on any TCP port. For NCCL, set "
    'NCCL_SOCKET_IFNAME and read what NCCL_DEBUG=INFO prints, or pass transport="host"',
}


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "address", nargs="?", metavar="ADDRESS", help="the scheduler's (default: a local cluster)"
    )


def _versions() -> dict[str, str]:
    return {name: importlib.import_module(name).__version__ for name in _PACKAGES}


def _idle_gpus() -> list[str]:
    """Cards that the driver shows, but that CuPy cannot use."""
    return [] if has_gpu() else [path.name for path in Path("/dev").glob("nvidia[0-9]*")]


def _device() -> str:
    if not has_gpu():
        return "cpu"
    cupy = namespace("cuda")
    device = cupy.cuda.Device()
    name, (free, total) = cupy.cuda.runtime.getDeviceProperties(device.id)["name"], device.mem_info
    return (
        f"{name.decode()} at {device.pci_bus_id}, {free / 2**30:.1f} of {total / 2**30:.1f} GiB "
        f"free, CuPy {cupy.__version__}"
    )


def _multiply() -> str:
    start = time.perf_counter()
    y = local.gallery.poisson((4,), device="cuda" if has_gpu() else "cpu") @ np.ones(4)
    if (found := move(y, "cpu").tolist()) != [1, 0, 0, 1]:
        raise RuntimeError(f"a product gave {found}")
    return f"{'compiled and ' * has_gpu()}ran in {time.perf_counter() - start:.2g} s"


def _exchange(comm: Communicator, A: Any) -> str:
    x = comm.xp.ones(A.columns.stop - A.columns.start)
    if (total := float(comm.sum(A @ x))) != 2:
        raise RuntimeError(f"a product summed to {total}, not 2")
    start = time.perf_counter()
    for _ in range(_EXCHANGES):
        comm.sum(A @ x)
    synchronize(comm.device)
    micros = (time.perf_counter() - start) / _EXCHANGES * 1e6
    return f"{comm.size} ranks, transport {comm.transport}, {micros:,.0f} us a halo and a sum"


class _Report:
    def __init__(self) -> None:
        self.failures = 0

    def fail(self, check: str, cause: object) -> None:
        self.failures += 1
        common.print_report({check: f"FAILED: {cause}", "  remedy": _REMEDIES[check]})

    def attempt(self, check: str, call: Callable[[], Any]) -> Any:
        """The result, or None."""
        try:
            return call()
        except Exception as error:
            self.fail(check, f"{type(error).__name__}: {error}")
            return None


def _examine(report: _Report, client: Client, worker: str, memory: int | None) -> str | None:
    """The worker's device, if it has dsparse."""

    def ask(question: Callable[[], Any], check: str) -> Any:
        return report.attempt(check, lambda: client.run(question, workers=[worker])[worker])

    limit = f"{memory / 2**30:.1f} GiB" if memory else "no limit"
    print()
    common.print_report({"worker": worker, "memory": f"{limit} on the host"})
    if not (versions := ask(_versions, "dsparse")):
        return None
    common.print_report({"versions": ", ".join(map(" ".join, versions.items()))})
    if different := dict(_versions().items() - versions.items()):
        report.fail("versions", f"the client has {different}")
    if cards := ask(_idle_gpus, "GPU"):
        report.fail("GPU", f"CuPy cannot use {', '.join(cards)}")
    if device := ask(_device, "GPU"):
        common.print_report({"device": device})
    if outcome := ask(_multiply, "kernel"):
        common.print_report({"kernel": outcome})
    return device and ("cpu" if device == "cpu" else "cuda")


def _examine_cluster(report: _Report, client: Client) -> None:
    info = scheduler_info(client)
    safety = "TLS" if uses_tls(info["address"]) else "no TLS: whoever reaches it can run code"
    common.print_report({"scheduler": f"{info['address']} ({safety})"})
    if not info["workers"]:
        report.fail("workers", "there are none")
        return
    devices = {
        _examine(report, client, worker, facts["memory_limit"])
        for worker, facts in sorted(info["workers"].items())
    }
    print()
    if devices >= {"cpu", "cuda"}:
        report.fail("devices", "only some workers have a GPU, so by default none is used")
    if None not in devices:
        matrix = gallery.poisson((4 * len(info["workers"]),))
        if outcome := report.attempt("exchange", lambda: spmd(_exchange, matrix)):
            common.print_report({"exchange": outcome})


def run(options: argparse.Namespace) -> int:
    report = _Report()
    with contextlib.ExitStack() as stack:

        def connect() -> Client:
            if options.address:
                return stack.enter_context(Client(options.address, timeout=_CONNECT_S))
            return stack.enter_context(local_cluster(*("cuda", None) if has_gpu() else ("cpu", 2)))

        if client := report.attempt("connection", connect):
            _examine_cluster(report, client)
    if report.failures:
        raise common.Failure(f"{report.failures} of the checks failed")
    return 0
