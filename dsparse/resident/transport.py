"""Chooses how the ranks of a launch talk."""

import importlib
import socket
from collections.abc import Sequence
from typing import Literal, NamedTuple

from distributed import Client
from distributed.comm import get_address_host, parse_address

from dsparse.kernels.devices import Device, namespace
from dsparse.local.checks import check_choice

type Transport = Literal["auto", "nccl", "host"]


class NcclSettings(NamedTuple):
    is_one_host: bool
    shares_a_gpu: bool
    # Of a group that these very ranks still hold.
    id: bytes | None


class _Gpu(NamedTuple):
    name: tuple[str, str]
    has_nccl: bool
    idle_group: tuple[bytes, int, int] | None


def check_transport(transport: Transport, device: Device) -> None:
    if check_choice(transport, "transport", ("auto", "nccl", "host")) == "nccl" and device == "cpu":
        raise ValueError('transport="nccl" needs a matrix on GPUs; use "host" on the CPU')


def uses_tls(address: str) -> bool:
    return parse_address(address)[0] in ("tls", "wss")


def _probe() -> _Gpu:
    name = socket.gethostname(), namespace("cuda").cuda.Device().pci_bus_id
    if not importlib.import_module("cupy.cuda.nccl").available:
        return _Gpu(name, False, None)
    from dsparse.resident import nccl

    return _Gpu(name, True, nccl.idle_group())


def choose_nccl(
    transport: Transport, workers: Sequence[str], gpus: Sequence[_Gpu], is_one_host: bool
) -> NcclSettings | None:
    """NCCL does not encrypt, so a TLS cluster must ask for it across hosts."""
    lacking = [worker for worker, gpu in zip(workers, gpus, strict=True) if not gpu.has_nccl]
    shares_a_gpu = len({gpu.name for gpu in gpus}) < len(gpus)
    if transport == "auto" and (lacking or shares_a_gpu):
        return None
    if transport == "auto" and uses_tls(workers[0]) and not is_one_host:
        return None
    if lacking:
        raise RuntimeError(f'transport="nccl" needs NCCL, which {lacking[0]} lacks; install it')
    id = gpus[0].idle_group and gpus[0].idle_group[0]
    is_kept = all(gpu.idle_group == (id, rank, len(gpus)) for rank, gpu in enumerate(gpus))
    return NcclSettings(is_one_host, shares_a_gpu, id if is_kept else None)


def nccl_settings(
    client: Client, transport: Transport, device: Device, workers: Sequence[str]
) -> NcclSettings | None:
    """None means the host communicator."""
    if transport == "host" or device == "cpu" or len(workers) == 1:
        return None
    gpus = client.run(_probe, workers=list(workers))
    # NCCL keeps its first choice of interface, so that must suit any group of this cluster.
    is_one_host = len(set(map(get_address_host, client.nthreads()))) == 1
    return choose_nccl(transport, workers, [gpus[worker] for worker in workers], is_one_host)
