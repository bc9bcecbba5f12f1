import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from dsparse.collection.cluster import local_cluster
from dsparse.kernels import dtypes
from dsparse.kernels.devices import has_gpu

from .helpers import DEVICES, Way

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a GPU")


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(params=[None, 1, 3], ids=["local", "1-partition", "3-partitions"])
def way(request, device):
    return Way(device, request.param)


@pytest.fixture(params=[32, 64], ids=["int32", "int64"])
def index_width(request, monkeypatch):
    """With 64, every index array takes the path of one past 2**31."""
    if request.param == 64:
        monkeypatch.setattr(dtypes, "INT32_LIMIT", 0)
    return request.param


@pytest.fixture
def no_cycle_collector():
    """It runs at no known time, and knows nothing of the memory of workers and GPUs."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(scope="module", params=DEVICES)
def cluster_device(request):
    if request.param == "cuda" and not has_gpu():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(scope="module")
def client(cluster_device):
    """Two worker processes. It is the default client of the whole module that asks for it."""
    with local_cluster(cluster_device, 2) as client:
        yield client


@pytest.fixture
def matrices():
    if not os.environ.get("DSPARSE_MATRICES"):
        pytest.skip("needs the public matrices, in the folder DSPARSE_MATRICES")
    return Path(os.environ["DSPARSE_MATRICES"])
