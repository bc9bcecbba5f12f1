import ipaddress
import subprocess
import sys

import numpy as np
import psutil
import pytest

import dsparse as ds
from dsparse import cli
from dsparse.cli import convert, spmv
from dsparse.collection.cluster import local_cluster
from dsparse.io import vectors
from dsparse.io.locations import Location

from .helpers import ROOT

TEXT = "%%MatrixMarket matrix coordinate complex hermitian\n3 3 2\n1 1 2 0\n3 2 1 -1\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.mtx").write_text(TEXT)
    return str(tmp_path / "a.mtx")


def report(text):
    return dict(line.split(maxsplit=1) for line in text.splitlines())


def test_the_default_job_runs_as_a_command(device):
    command = [sys.executable, "-m", "dsparse", "spmv", "--workers", "2", "--device", device]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    lines = report(done.stdout)
    assert (lines["device"], lines["partitions"], lines["check"][:6]) == (device, "2", "passed")
    assert float(lines["GFlop/s"]) > 0 < float(lines["GB/s"])


def test_options_reach_the_matrix(path, capsys):
    options = "--workers 0 --blocksize 2x3 --dtype complex64 --npartitions 3"
    assert cli.main(["spmv", path, *options.split()]) == 0
    lines = report(capsys.readouterr().out)
    assert (lines["format"], lines["partitions"]) == ("bsr 2x3, complex64", "3")


def test_a_running_scheduler_is_used(path, capsys):
    with local_cluster("cpu", 1) as client:
        assert cli.main(["spmv", path, "--scheduler", client.scheduler.address]) == 0
        assert len(client.nthreads()) == 1
    assert report(capsys.readouterr().out)["workers"] == "1"


def test_every_socket_listens_on_loopback(path, device, monkeypatch):
    listening, build = {}, spmv._build

    def look_around(*arguments):
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            for socket in process.net_connections("inet"):
                if socket.status == psutil.CONN_LISTEN or not socket.raddr:
                    listening[socket.laddr.port] = socket.laddr.ip
        return build(*arguments)

    monkeypatch.setattr(spmv, "_build", look_around)
    assert cli.main(["spmv", path, "--workers", "2", "--device", device]) == 0
    assert len(listening) >= 8  # the scheduler and two workers, each with HTTP, and two nannies
    assert all(ipaddress.ip_address(ip).is_loopback for ip in listening.values()), listening


def test_a_wrong_result_fails_the_check(path, capsys, monkeypatch):
    build = spmv._build
    monkeypatch.setattr(spmv, "_build", lambda *arguments: build(*arguments).conj())
    assert cli.main(["spmv", path, "--workers", "0"]) == 1
    assert "FAILED" in capsys.readouterr().out


def test_bad_input_gives_one_line(path, capsys):
    assert cli.main(["spmv", path + ".absent"]) == 2
    assert cli.main(["spmv", path, "--workers", "0", "--dtype", "float32"]) == 2
    missing, real = capsys.readouterr().err.splitlines()
    assert "a.mtx.absent" in missing
    assert "is complex" in real
    with pytest.raises(SystemExit):
        cli.main(["spmv", "--blocksize", "0"])
    assert "at least 1" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".npy", ".mtx", ".MTX.gz", ".txt", ".npy.gz"])
def test_solve_reads_b_and_writes_x(path, tmp_path, capsys, suffix):
    rhs, out, b = tmp_path / f"b{suffix}", tmp_path / f"x{suffix}", np.array([2, 1 / 3 + 1j, -7])
    vectors.write(Location.of(rhs), b)
    assert cli.main(["solve", path, "--rhs", str(rhs), "--out", str(out), "--workers", "0"]) == 0
    dense = np.array([[2, 0, 0], [0, 0, 1 + 1j], [0, 1 - 1j, 0]])
    np.testing.assert_allclose(dense @ vectors.read(Location.of(out)), b, rtol=1e-14)
    assert report(capsys.readouterr().out)["converged"].startswith("yes")
    assert {file.name for file in tmp_path.iterdir()} == {"a.mtx", rhs.name, out.name}


@pytest.mark.parametrize("option", ["--rhs", "--out"])
def test_solve_takes_no_npz_file_for_text(path, tmp_path, capsys, option):
    assert cli.main(["solve", path, option, str(tmp_path / "x.npz"), "--workers", "0"]) == 2
    assert "a vector is .npy, .mtx or text" in capsys.readouterr().err


def test_solve_runs_on_a_given_scheduler(matrices, tmp_path, capsys):
    options = f"--method cg --preconditioner block_jacobi --blocksize 3 --out {tmp_path}/x.npy"
    with local_cluster("cpu", 2) as client:
        arguments = [
            str(matrices / "real/bcsstk16.mtx.gz"),
            "--scheduler",
            client.scheduler.address,
        ]
        assert cli.main(["solve", *arguments, *options.split()]) == 0
    assert report(capsys.readouterr().out)["workers"] == "2"
    assert np.load(tmp_path / "x.npy").shape == (4884,)


def test_solve_loses_no_file(path, tmp_path, capsys):
    (out := tmp_path / "x.txt").write_text("precious")
    command = ["solve", path, "--out", str(out), "--workers", "0"]
    assert cli.main(command) == 2
    assert cli.main([*command, "--overwrite", "--method", "cg", "--maxiter", "1"]) == 1
    exists, failed = capsys.readouterr().err.splitlines()
    assert "--overwrite" in exists
    assert "did not converge" in failed
    assert out.read_text() == "precious"
    assert cli.main([*command, "--overwrite"]) == 0
    assert len(out.read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ufeff1\r\n\r\n2\r\n3\r\n", ""),
        ("1 2\n3 4", "one row or one column"),
        ("1,5", "'1,5'"),
        ("1", "shape"),
        ("", "no numbers"),
    ],
)
def test_a_text_vector_is_read_or_its_fault_named(path, tmp_path, capsys, text, message):
    (tmp_path / "b").write_bytes(text.encode())
    status = cli.main(["solve", path, "--rhs", str(tmp_path / "b"), "--workers", "0"])
    assert status == (2 if message else 0)
    assert message in capsys.readouterr().err


def test_convert_goes_through_every_format_and_info_describes_each(tmp_path, capsys):
    dense = np.arange(24.0).reshape(4, 6) % 3
    ds.local.asarray(dense).to_mtx(source := tmp_path / "a.mtx.gz")
    steps = {
        "b.npz": ("--format csc", "csc, float64"),
        "c.zarr": ("--blocksize 2x3 --dtype float32", "bsr 2x3, float32"),
        "d.mtx": ("", "coordinate real general, float64"),
    }
    for name, (options, described) in steps.items():
        assert cli.main(["convert", str(source), str(tmp_path / name), *options.split()]) == 0
        source = tmp_path / name
        assert cli.main(["info", str(source)]) == 0
        assert f"shape       4 x 6\nformat      {described}\n" in capsys.readouterr().out
    np.testing.assert_array_equal(ds.local.read_mtx(source).toarray(), dense)
    assert cli.main(["spmv", str(tmp_path / "c.zarr"), "--workers", "0"]) == 0
    refused = {"b.npz": "--overwrite", "e.h5ad": "cannot write", "e.csv": "cannot write"}
    refused["e.npz.gz"] = "compressed already"
    for name, message in refused.items():
        assert cli.main(["convert", str(source), str(tmp_path / name)]) == 2
        assert message in capsys.readouterr().err


def test_a_long_conversion_shows_its_progress_in_a_terminal(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(convert, "QUIET_S", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    ds.local.eye(3).to_npz(tmp_path / "a.npz")
    assert cli.main(["convert", str(tmp_path / "a.npz"), str(tmp_path / "b.mtx")]) == 0
    assert "writing:" in capsys.readouterr().err
