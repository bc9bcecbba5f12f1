import bz2
import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import dsparse as ds
from dsparse.collection import build, reading
from dsparse.io import matrix_market

from .helpers import assert_eq, each_dtype, each_format, host, random_dense, widened

BANNER = "%%MatrixMarket matrix "
GENERAL = BANNER + "coordinate real general\n% a comment\n2 3 2\n1 3 +1.5\n2 1 -2e0\n"
EXPECTED = [[0, 0, 1.5], [-2, 0, 0]]


@pytest.fixture
def save(tmp_path):
    def save(content, name="a [1].mtx"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate integer general\n1 2 1\n1 2 1e+05", [[0, 100_000]]),
        ("coordinate integer general\n1 1 1\n1 1 9007199254740993", [[2**53 + 1]]),
        ("coordinate real general\n1 2 2\n1 1 1.5D+02\n1.0 2e0 -Inf % far", [[150, -np.inf]]),
        ("coordinate pattern symmetric\n2 2 2\n1 1\n2 1", [[1.0, 1], [1, 0]]),
        ("coordinate real symmetric\n2 2 1\n1 2 3", [[0.0, 3], [3, 0]]),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 3", [[0.0, -3], [3, 0]]),
        ("coordinate complex hermitian\n2 2 1\n2 1 3 4", [[0, 3 - 4j], [3 + 4j, 0]]),
        ("coordinate real general\n1 2 3\n1 1 2\n1 2 nan\n1 1 3", [[5, np.nan]]),
        ("coordinate real general\n2 2 0\n", np.zeros((2, 2))),
        ("array real general\n2 3\n1\n2\n3\n0\n5\n6", [[1.0, 3, 5], [2, 0, 6]]),
        ("array integer symmetric\n2 2\n1\n2\n3", [[1, 2], [2, 3]]),
        ("array real skew-symmetric\n2 2\n7", [[0.0, -7], [7, 0]]),
    ],
)
def test_fields_and_symmetries(way, save, text, expected):
    assert_eq(way.read_mtx(save(BANNER + text)), expected)


@pytest.mark.parametrize(
    "content",
    [
        GENERAL.replace("\n", "\r\n"),
        GENERAL.replace("\n", "\r"),
        GENERAL.replace("\n", " \n\n  "),
        GENERAL.replace(" ", "\t"),
        GENERAL.upper(),
        GENERAL[1:].rstrip(),
        "\ufeff" + GENERAL,
        GENERAL.replace("comment", "r\xe9sum\xe9").encode("latin-1"),
    ],
)
def test_files_as_people_save_them(save, content, monkeypatch):
    assert_eq(ds.local.read_mtx(save(content)), EXPECTED)
    for count in (2, 7, 30):
        in_ranges(monkeypatch, count)
        assert_eq(ds.read_mtx(save(content), device="cpu"), EXPECTED)


def in_ranges(monkeypatch, count):
    monkeypatch.setattr(matrix_market, "_BYTES_A_READ", 11)
    for module in reading, build:
        monkeypatch.setattr(module, "default_npartitions", lambda *_: count)


@pytest.mark.parametrize("count", [2, 3, 11])
def test_ranges_of_bytes_are_checked_as_a_whole(save, device, monkeypatch, count):
    in_ranges(monkeypatch, count)
    start = BANNER + "coordinate integer symmetric\n3 3 3\n2 1 5\n3 3 1\n"
    A = ds.read_mtx(save(start + "2 3 7\n"), device=device)
    assert_eq(A, [[0, 5, 0], [5, 0, 7], [0, 7, 1]])
    for end, message in ("1 2 5\n", "holds one triangle"), ("", "promises 3 entries, but 2"):
        with pytest.raises(ValueError, match=message):
            ds.read_mtx(save(start + end), device=device)


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2)])
def test_compressed_files_are_read_unless_cut_short(save, suffix, library):
    packed = library.compress(GENERAL.encode())
    assert_eq(ds.local.read_mtx(save(packed, f"a.mtx.{suffix}")), EXPECTED)
    with pytest.raises(ValueError, match="cannot read"):
        ds.local.read_mtx(save(packed[:-9], f"a.mtx.{suffix}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate real general\n3 3 3\n1 1 1", "promises 3 entries, but 1 follow"),
        ("coordinate real general\n3 3 1\n1 1 1\n2 2 2", "promises 1 entries, but 2 follow"),
        ("coordinate real general\n3 2 1\n1 3 1", "row 1, column 3 is outside"),
        ("coordinate real general\n3 2 1\n0 1 1", "counting starts at 1"),
        ("coordinate integer general\n1 1 1\n1 1 2.7", "a value is 2.7"),
        ("coordinate real general\n1 1 1\n1 1 1.5.2", "1.5.2"),
        ("coordinate real general\n1 1 1\n1 1 +-2", "-2"),
        ("coordinate real general\n1 1 1\n1 1 ", "3 columns, got 2"),
        ("coordinate real general\n2 2 1\n1.5 1 1", "a row is 1.5"),
        ("coordinate real general\n9000000000 9 1\n1 1 1", "claims 9,000,000,000 rows"),
        ("coordinate real general\n9000000000 9 9000000000\n1 1 1", "but 1 follow"),
        ("array real general\n900000 900000\n1", "but 1 follow"),
        ("coordinate real general\n1 1 1\n1 1 1,5", "1,5"),
        ("coordinate real general\n1 1 1\n1 1 1 2", "3 columns, got 4"),
        ("coordinate real symmetric\n2 2 2\n1 2 3\n2 1 3", "holds one triangle"),
        ("coordinate real symmetric\n2 3 0", "must be square"),
        ("coordinate unsigned-integer skew-symmetric\n2 2 1\n2 1 1", "cannot be unsigned"),
        ("coordinate general\n1 1 0", "lacks its field word"),
        ("coordinate real general\n1 -1 0", "size line"),
        ("coordinate real general\n% nothing more", "size line"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(save, text, message):
    with pytest.raises(ValueError, match=message):
        ds.read_mtx(save(BANNER + text))


@pytest.mark.parametrize("content", [b"", b"1 1 1\n", bytes(range(256))])
def test_another_kind_of_file_is_refused(save, content):
    with pytest.raises(ValueError, match="must start with %%MatrixMarket"):
        ds.read_mtx(save(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.mtx"):
        ds.read_mtx(tmp_path / "absent.mtx")


def test_the_public_matrices_multiply_as_scipy_s_do(matrices, device):
    refused = {"microgrid": "lacks its field word", "vector": "lacks its object word"}
    paths = sorted(matrices.glob("*/*.mtx*"))
    assert paths
    for path in paths:
        if cause := refused.get(path.name.split("_")[0]):
            with pytest.raises(ValueError, match=cause):
                ds.read_mtx(path)
            continue
        S = scipy.sparse.csr_array(scipy.io.mmread(path, spmatrix=False))
        A, x = ds.read_mtx(path, npartitions=4, device=device), np.cos(np.arange(S.shape[1]))
        assert (A.compute() != S).nnz == 0, path
        for form in (A, A.tobsr((3, 3)).prepare()):
            assert (abs(host(form @ x) - S @ x) <= 1e-13 * (abs(S) @ abs(x))).all(), path


@each_format
@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz", "a.mtx.bz2"])
def test_scipy_reads_what_is_written(way, form, tmp_path, name):
    dense = random_dense((23, 17), "c16") / 7
    way.asarray(dense, **form).to_mtx(tmp_path / name)
    assert_eq(scipy.io.mmread(tmp_path / name, spmatrix=False).toarray(), dense)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@each_dtype
def test_every_value_comes_back_exactly(tmp_path, dtype):
    if dtype.kind in "iu":
        dense = np.array([[np.iinfo(dtype).min, 1], [0, np.iinfo(dtype).max]], dtype)
    else:
        dense = np.array([[1 / 3, 0, np.nan], [1e-40, -np.inf, 0]]).astype(dtype)
    ds.local.asarray(dense).to_mtx(tmp_path / "a.mtx")
    back = ds.local.read_mtx(tmp_path / "a.mtx").toarray()
    assert_eq(back, widened(dense).astype(back.dtype))


@pytest.mark.parametrize("symmetry", ["symmetric", "skew-symmetric", "hermitian"])
def test_a_symmetry_is_checked_and_halves_the_file(way, tmp_path, symmetry):
    dense, path = random_dense((9, 9), "c16"), tmp_path / "a.mtx"
    with pytest.raises(ValueError, match=f"not {symmetry}"):
        way.asarray(dense).to_mtx(path, symmetry=symmetry)
    dense = dense + matrix_market.MIRRORS[symmetry](dense.T)
    way.asarray(dense).to_mtx(path, symmetry=symmetry)
    assert scipy.io.mminfo(path)[2:] == (
        np.count_nonzero(np.tril(dense)),
        "coordinate",
        "complex",
        symmetry,
    )
    assert_eq(way.read_mtx(path), dense)


def test_a_pattern_has_no_values(way, tmp_path):
    way.asarray(EXPECTED).to_mtx(tmp_path / "a.mtx", pattern=True)
    assert (
        tmp_path / "a.mtx"
    ).read_text() == BANNER + "coordinate pattern general\n2 3 2\n1 3\n2 1\n"
