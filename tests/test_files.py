"""What every format promises: round trips, and that nothing is lost."""

import io
import os
import pickle
import signal
import subprocess
import sys
import uuid
import zipfile

import numpy as np
import pytest
import scipy.sparse

import dsparse as ds

from .helpers import assert_eq, each_format, random_dense

DENSE = random_dense((23, 17))


@pytest.fixture(params=["mtx", "npz", "zarr"])
def kind(request):
    return pytest.importorskip("zarr") and "zarr" if request.param == "zarr" else request.param


def write(A, kind, path, **options):
    getattr(A, f"to_{kind}")(path, **options)


def read(api, kind, path):
    return getattr(api, f"read_{kind}")(path)


@pytest.mark.parametrize("dense", [DENSE, 0 * DENSE, DENSE[:0], DENSE[:, :0], DENSE[:, :1]])
def test_a_round_trip(way, kind, tmp_path, dense):
    write(way.asarray(dense), kind, tmp_path / "a [1]")
    assert_eq(read(way, kind, tmp_path / "a [1]"), dense)


def test_a_url(kind):
    url = f"memory://{uuid.uuid4().hex}/a.{kind}"
    write(ds.asarray(DENSE, npartitions=3), kind, url)
    write(2 * read(ds, kind, url), kind, url, overwrite=True)
    assert_eq(read(ds, kind, url), 2 * DENSE)


def test_an_npz_of_plain_arrays_is_named_as_such(tmp_path):
    np.savez(tmp_path / "a.npz", weights=np.ones(3))
    with pytest.raises(ValueError, match=r"holds \['weights.npy'\], and no matrix"):
        ds.local.read_npz(tmp_path / "a.npz")


def test_a_url_that_fsspec_takes_for_a_pattern_is_not_written(kind):
    with pytest.raises(ValueError, match="none of the characters"):
        write(ds.local.asarray(DENSE), kind, f"memory://{uuid.uuid4().hex}/a[1]")


def test_only_overwrite_replaces_a_file_even_the_source(way, kind, tmp_path):
    path = tmp_path / "a"
    write(way.asarray(DENSE), kind, path)
    path.chmod(0o700)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(way.asarray(DENSE.T), kind, path)
    write(2 * read(way, kind, path), kind, path, overwrite=True)
    assert_eq(read(way, kind, path), 2 * DENSE)
    assert (list(tmp_path.iterdir()), path.stat().st_mode & 0o777) == ([path], 0o700)


def test_another_folder_is_never_replaced(kind, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(OSError, match=r"is a folder|is not a Zarr group"):
        write(ds.local.asarray(DENSE), kind, tmp_path, overwrite=True)
    with pytest.raises(FileNotFoundError, match="no folder"):
        write(ds.local.asarray(DENSE), kind, tmp_path / "absent" / "a")
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_write_that_fails_leaves_the_old_file(kind, tmp_path):
    calls = []

    def rows(start, stop):
        calls.append(start)
        if len(calls) == (5 if kind == "zarr" else 3):  # Zarr first counts the entries
            raise OSError("the disk is full")
        return DENSE[start:stop]

    write(ds.local.asarray(DENSE.T), kind, tmp_path / "a")
    A = ds.from_map(lambda *range_: rows(*range_), DENSE.shape, dtype="f8", npartitions=3)
    with pytest.raises(OSError, match="disk is full"):
        write(A, kind, tmp_path / "a", overwrite=True)
    assert_eq(read(ds.local, kind, tmp_path / "a"), DENSE.T)


@pytest.mark.parametrize("kind", ["mtx", "zarr"], indirect=True)
def test_a_write_that_is_killed_leaves_nothing_that_reads_as_complete(kind, tmp_path):
    write(ds.local.asarray(DENSE), kind, tmp_path / "a")
    program = f"""
import os, sys, dask, dsparse as ds
from dask.callbacks import Callback
def kill(key, *_):
    if key[0].startswith({"writing_write" if kind == "zarr" else "tasks_visit"!r}):
        os.kill(os.getpid(), 9)
with Callback(posttask=kill), dask.config.set(scheduler="sync"):
    ds.eye(50, npartitions=3, device="cpu").to_{kind}(sys.argv[1], overwrite=True)
"""
    result = subprocess.run([sys.executable, "-c", program, tmp_path / "a"])
    assert result.returncode == -signal.SIGKILL
    assert_eq(read(ds.local, kind, tmp_path / "a"), DENSE)
    leftovers = list(tmp_path.glob(".dsparse-*/*"))
    assert leftovers
    for leftover in leftovers:
        with pytest.raises(ValueError, match="cannot read"):
            read(ds.local, kind, leftover)


def test_a_missing_file_is_named(kind, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        read(ds, kind, tmp_path / "absent")


@each_format
def test_scipy_reads_our_npz(way, form, tmp_path):
    way.asarray(DENSE[:22, :16], **form).to_npz(tmp_path / "a.npz")
    assert_eq(scipy.sparse.load_npz(tmp_path / "a.npz").toarray(), DENSE[:22, :16])


@pytest.mark.parametrize("format", ["csr", "csc", "bsr", "coo", "dia"])
def test_we_read_scipys_npz(way, format, tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csr_matrix(DENSE).asformat(format))
    assert_eq(way.read_npz(tmp_path / "a.npz"), DENSE)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_broken_npz_is_refused_with_the_cause(tmp_path):
    good = {"format": b"csr", "shape": (1, 3), "data": [1.0], "indices": [2], "indptr": [0, 1]}
    tall = {"format": b"coo", "shape": (2**40, 3), "row": [0], "col": [0]}
    trap, path = Trap(str(tmp_path / "unpickled")), tmp_path / "a.npz"
    cases = [
        ({"indices": [3]}, r"indices\[0\] is 3"),
        (tall, "claims"),
        ({"data": [trap]}, "pickle"),
    ]
    for change, message in cases:
        np.savez(path, **good | change)
        with pytest.raises(ValueError, match=f"a.npz.*{message}"):
            ds.read_npz(path)
    np.savez(path, **good)
    for content in path.read_bytes()[:-30], pickle.dumps(trap), b"":
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a zip file"):
            ds.read_npz(path)
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.npy", header.getvalue())
    with pytest.raises(ValueError, match=r"data\.npy claims"):
        ds.read_npz(path)
    assert not (tmp_path / "unpickled").exists()
