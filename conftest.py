"""Names for the examples in docstrings and docs, which show results on the CPU."""

import numpy as np
import pytest

import dsparse as ds
from dsparse.collection import cluster


@pytest.fixture(autouse=True)
def _examples(request, doctest_namespace, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(np=np, ds=ds)
        monkeypatch.setattr(cluster, "has_gpu", lambda: False)
