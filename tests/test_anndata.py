"""Both directions, against the anndata package."""

import numpy as np
import pytest
import scipy.sparse

import dsparse as ds

from .helpers import assert_eq, random_dense

anndata, zarr = pytest.importorskip("anndata"), pytest.importorskip("zarr")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DENSE = random_dense((23, 17), "f4")


@pytest.fixture
def cells():
    cells = anndata.AnnData(scipy.sparse.csr_matrix(DENSE))
    cells.layers["by_gene"], cells.layers["dense"] = scipy.sparse.csc_matrix(2 * DENSE), DENSE
    cells.obs["batch"], cells.var["length"] = np.arange(23) % 3, np.arange(17)
    return cells


@pytest.fixture(params=[2, 3], ids=["zarr-2", "zarr-3"])
def store(request, cells, tmp_path):
    with zarr.config.set({"default_zarr_format": request.param}):
        cells.write_zarr(tmp_path / "cells.zarr")
    assert zarr.open_group(tmp_path / "cells.zarr").metadata.zarr_format == request.param
    return tmp_path / "cells.zarr"


@pytest.fixture(params=[None, "gzip"])
def h5ad(request, cells, tmp_path):
    cells.write_h5ad(tmp_path / "cells.h5ad", compression=request.param)
    return tmp_path / "cells.h5ad"


def check_reader(read, path):
    assert_eq(read(path), DENSE)
    assert_eq(by_gene := read(path, "layers/by_gene"), 2 * DENSE)
    assert by_gene.format == "csc"
    for key, message in ("layers/dense", "dense array"), ("obs", "batch"), ("Y", "no Y"):
        with pytest.raises(ValueError, match=message):
            read(path, key)


def test_we_read_its_zarr(way, store):
    check_reader(way.read_zarr, store)


def test_we_read_its_h5ad(way, h5ad):
    check_reader(way.read_h5ad, h5ad)


def test_a_truncated_or_changed_h5ad_is_an_error(h5ad):
    A = ds.read_h5ad(h5ad)
    h5ad.write_bytes(h5ad.read_bytes()[:-100])
    with pytest.raises(OSError, match="has changed"):
        A.compute()
    with pytest.raises(ValueError, match="truncated"):
        ds.read_h5ad(h5ad)


def test_what_lies_in_another_h5ad_is_refused(h5ad, cells, tmp_path):
    h5py, other = pytest.importorskip("h5py"), tmp_path / "other.h5ad"
    cells.write_h5ad(other)
    with h5py.File(h5ad, "r+") as root:
        root["linked"] = h5py.ExternalLink(other, "X")
        data = root["layers/by_gene"].pop("data")
        layout = h5py.VirtualLayout(data.shape, data.dtype)
        layout[:] = h5py.VirtualSource(other, "X/data", data.shape)
        root["layers/by_gene"].create_virtual_dataset("data", layout)
    for key in "linked", "layers/by_gene":
        with pytest.raises(ValueError, match="lies in another file"):
            ds.read_h5ad(h5ad, key)


def test_writing_into_its_store_keeps_the_rest(way, store, cells):
    A = way.read_zarr(store)
    A.tobsr(2).to_zarr(store, "layers/blocked")
    (A.T @ A).to_zarr(store, "varp/gram")
    with pytest.raises(ValueError, match="23 rows of obs"):
        A[1:].to_zarr(store, overwrite=True)
    A.multiply(A > 0).tocsc().to_zarr(store, overwrite=True)

    back = anndata.read_zarr(store)
    assert_eq(back.X.toarray(), DENSE * (DENSE > 0))
    assert_eq(back.layers["blocked"].toarray(), DENSE)
    assert_eq(back.varp["gram"].toarray(), DENSE.T @ DENSE)
    assert back.obs.equals(cells.obs)
    assert back.var.equals(cells.var)
    assert zarr.open_group(store, mode="r").metadata.consolidated_metadata


def test_it_reads_our_new_stores(way, tmp_path):
    way.asarray(DENSE).to_zarr(tmp_path / "alone.zarr")
    assert_eq(anndata.io.read_elem(zarr.open_group(tmp_path / "alone.zarr")).toarray(), DENSE)
    anndata.AnnData(shape=DENSE.shape).write_zarr(tmp_path / "cells.zarr")
    way.asarray(DENSE).to_zarr(tmp_path / "cells.zarr")
    assert_eq(anndata.read_zarr(tmp_path / "cells.zarr").X.toarray(), DENSE)
