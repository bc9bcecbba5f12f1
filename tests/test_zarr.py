"""Zarr stores, and the layout that they share with h5ad files."""

import json
import os
import shutil

import numpy as np
import pytest

import dsparse as ds
from dsparse.collection import reading
from dsparse.io import zarr_writing

from .helpers import assert_eq, each_dtype, each_format, random_dense, widened

zarr = pytest.importorskip("zarr")

DENSE = random_dense((23, 17))


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(zarr_writing, "CHUNK_VALUES", 25)


@pytest.fixture
def store(tmp_path):
    ds.local.asarray(DENSE).to_zarr(tmp_path / "a.zarr")
    return tmp_path / "a.zarr"


@each_format
def test_a_matrix_keeps_its_format(way, form, index_width, tmp_path):
    A = way.asarray(DENSE, **form)
    A.to_zarr(tmp_path / "a.zarr")
    back = way.read_zarr(tmp_path / "a.zarr")
    assert_eq(back, DENSE)
    assert (back.format, back.blocksize, back.nnz) == (A.format, A.blocksize, A.nnz)


@each_dtype
def test_every_type(device, dtype, tmp_path):
    dense = random_dense((9, 8), dtype)
    ds.asarray(dense, npartitions=2, device=device).to_zarr(tmp_path / "a.zarr")
    assert_eq(ds.read_zarr(tmp_path / "a.zarr", device=device), widened(dense))


def test_version_1_of_the_bsr_layout_opens(way, tmp_path):
    attributes = {"encoding-type": "dsparse_bsr_matrix", "encoding-version": "1", "shape": [3, 4]}
    group = zarr.create_group(tmp_path / "a.zarr", attributes=attributes)
    group["data"] = np.array([[[1, 2], [3, 4]], [[5, 6], [0, 0]]])
    group["indices"], group["indptr"] = np.array([1, 0]), np.array([0, 1, 2])
    assert_eq(way.read_zarr(tmp_path / "a.zarr"), [[0, 0, 1, 2], [0, 0, 3, 4], [5, 6, 0, 0]])
    group.attrs["encoding-version"] = "2"
    with pytest.raises(ValueError, match="version 2; upgrade dsparse"):
        way.read_zarr(tmp_path / "a.zarr")


def test_any_partitions_are_written_and_read(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MOST_SAMPLED", 10)
    ds.asarray(DENSE, chunks=(0, 1, 0, 9, 1, 12, 0)).to_zarr(tmp_path / "a.zarr")
    for options in {"npartitions": 40}, {"npartitions": 4}, {"chunks": (5, 0, 18)}:
        assert_eq(ds.read_zarr(tmp_path / "a.zarr", dtype="f4", **options), DENSE, "f4")


def test_a_key_leaves_the_rest_of_the_store(way, tmp_path):
    path = tmp_path / "a.zarr"
    way.asarray(DENSE).to_zarr(path, "first")
    way.asarray(DENSE.T).to_zarr(path, "deep/down/second")
    way.asarray(2 * DENSE).to_zarr(path, "first", overwrite=True)
    refused = {None: "pass a key", "deep": "pass a key", "first/data": "inside", "../b": "inside"}
    for key, message in refused.items():
        with pytest.raises((FileExistsError, ValueError), match=message):
            way.asarray(DENSE).to_zarr(path, key, overwrite=True)
    assert_eq(way.read_zarr(path, "first"), 2 * DENSE)
    assert_eq(way.read_zarr(path, "deep/down/second"), DENSE.T)
    for key in None, "third":
        with pytest.raises(ValueError, match=r"\['deep', 'first'\]"):
            way.read_zarr(path, key)


def test_a_store_that_changed_since_it_was_opened_is_an_error(store):
    A = ds.read_zarr(store, npartitions=2)
    (2 * A).to_zarr(store, overwrite=True)
    with pytest.raises(OSError, match="has changed since it was opened"):
        A.compute()
    assert_eq(ds.read_zarr(store, npartitions=2), 2 * DENSE)


@pytest.mark.parametrize("name", ["data", "indices", "indptr"])
@pytest.mark.parametrize("keep", [None, 0, 20])
def test_a_lost_or_truncated_chunk_is_an_error(store, name, keep):
    chunk = store / name / "c" / ("0" if name == "indptr" else "2")
    chunk.unlink() if keep is None else chunk.write_bytes(chunk.read_bytes()[:keep])
    with pytest.raises(ValueError, match=r"cannot read .*a\.zarr"):
        ds.read_zarr(store, npartitions=3).compute()


def test_a_store_whose_files_are_links_is_read(tmp_path):
    ds.local.asarray(DENSE).to_zarr(tmp_path / "cache")
    shutil.copytree(tmp_path / "cache", tmp_path / "linked", copy_function=os.symlink)
    assert_eq(ds.read_zarr(tmp_path / "linked", npartitions=2), DENSE)
    (tmp_path / "cache/data/c/0").unlink()
    with pytest.raises(ValueError, match="data/c/0"):
        ds.read_zarr(tmp_path / "linked")


def test_a_lost_first_chunk_of_indptr_is_told_from_empty_rows(tmp_path):
    dense = np.eye(60)
    for empty_rows, path in (0, tmp_path / "lost"), (30, tmp_path / "left out"):
        dense[:empty_rows] = 0
        ds.local.asarray(dense).to_zarr(path)
        (path / "indptr/c/0").unlink()
    assert_eq(ds.read_zarr(tmp_path / "left out", npartitions=2), dense)
    with pytest.raises(ValueError, match="indptr/c/0 is missing"):
        ds.read_zarr(tmp_path / "lost")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_store_on_s3_is_written_replaced_and_kept_consolidated(request, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", 0)
    server.start()
    request.addfinalizer(server.stop)
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    options = {"key": "test", "secret": "test", "endpoint_url": endpoint}
    s3fs.S3FileSystem(**options).mkdir("bucket")
    url, on_s3 = "s3://bucket/a.zarr", {"storage_options": options}

    A = ds.asarray(DENSE, npartitions=2)
    A.to_zarr(url, "layers/a", **on_s3)
    zarr.consolidate_metadata(zarr.open_group(url, **on_s3).store)
    A.to_zarr(url, "layers/b", **on_s3)
    assert sorted(zarr.open_group(url, **on_s3)["layers"]) == ["a", "b"]
    (2 * A).to_zarr(url, "layers/a", overwrite=True, **on_s3)
    assert_eq(ds.local.read_zarr(url, "layers/a", **on_s3), 2 * DENSE)


def test_a_truncated_blosc_chunk_is_an_error(tmp_path):
    A = ds.local.gallery.random((100, 1000), 50)
    attributes = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": A.shape}
    group = zarr.create_group(tmp_path, zarr_format=2, attributes=attributes)
    for name, buffer in zip(("data", "indices", "indptr"), A.buffers(), strict=True):
        group.create_array(name, data=buffer, compressors={"id": "blosc"})
    assert_eq(ds.local.read_zarr(tmp_path), A.toarray())
    (tmp_path / "data/0").write_bytes((tmp_path / "data/0").read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"cannot read.*blosc"):
        ds.local.read_zarr(tmp_path)


def test_chunks_of_zeros_that_zarr_leaves_out_are_no_damage(tmp_path):
    ds.local.asarray(np.ones((60, 1))).to_zarr(tmp_path / "a.zarr")
    shutil.rmtree(tmp_path / "a.zarr/indices/c")
    assert_eq(ds.read_zarr(tmp_path / "a.zarr", npartitions=2), np.ones((60, 1)))


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("indices", 5, 17, r"is 17, outside the range"),
        ("indices", 5, -1, r"is -1, outside the range"),
        ("indptr", 5, 2**30, "indptr falls"),
        ("indptr", 5, -3, "indptr falls"),
        ("indptr", -1, 2**30, "indptr must run from 0"),
    ],
)
def test_an_index_out_of_range_is_an_error(way, store, name, place, value, message):
    zarr.open_group(store)[name][place] = value
    with pytest.raises(ValueError, match=message):
        way.read_zarr(store).nnz  # noqa: B018


def test_absurd_sizes_are_refused_before_any_allocation(store):
    group = zarr.open_group(store)
    for shape, message in ([2**40, 17], "claims"), ([23, -1], "claims"), ([99, 17], "indptr must"):
        group.attrs["shape"] = shape
        with pytest.raises(ValueError, match=message):
            ds.read_zarr(store)
    group.attrs["shape"] = DENSE.shape
    for name in "data", "indices":
        metadata = json.loads((store / name / "zarr.json").read_text())
        (store / name / "zarr.json").write_text(json.dumps(metadata | {"shape": [2**40]}))
    with pytest.raises(ValueError, match="data claims"):
        ds.read_zarr(store)


def test_nothing_is_unpickled(tmp_path):
    attributes = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": [1, 1]}
    group = zarr.create_group(tmp_path, zarr_format=2, attributes=attributes)
    group["data"], group["indices"], group["indptr"] = np.ones(1), np.array([0]), np.array([0, 1])
    metadata = json.loads((tmp_path / "indptr/.zarray").read_text())
    metadata["filters"] = [{"id": "pickle"}]
    (tmp_path / "indptr/.zarray").write_text(json.dumps(metadata))
    with pytest.raises(ValueError, match=r"cannot read.*pickle"):
        ds.read_zarr(tmp_path)
