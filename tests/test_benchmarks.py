"""The benchmarks run, and verify their results. Their times are not tested."""

import json

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.measure import assert_close, assert_equal


@pytest.mark.parametrize(
    ("suite", "group"),
    [
        ("spmv", "Dask, two workers"),
        ("prepared", "complex"),
        ("solve", "other solvers"),
        ("convert", "dense to CSR and CSC"),
        ("api", "sparse products"),
        ("sweep", "lazy, 2x5 blocks"),
    ],
)
def test_a_suite_gives_a_table_and_json(suite, group, tmp_path, capsys):
    outputs = ["--json", str(tmp_path / "out.json"), "--chart", str(tmp_path / "out.svg")]
    outputs += ["--only", "(local|lazy|resident), (2x5|complex)|first"] * (suite == "sweep")
    main([suite, "--size", "tiny", "--device", "cpu", *outputs])
    assert "times as fast as the best peer" in (tmp_path / "out.svg").read_text()
    results = json.loads((tmp_path / "out.json").read_text())
    assert group in results["summary"]
    assert group in capsys.readouterr().out
    for row in results["rows"]:
        if row["peers"]:
            assert row["ratio"] == pytest.approx(min(row["peers"].values()) / row["seconds"])


def test_a_wrong_result_stops_a_benchmark():
    for wrong in (np.array([1, 2.001]), np.array([1, np.nan])):
        with pytest.raises(AssertionError):
            assert_close(wrong, np.array([1.0, 2]))
        with pytest.raises(AssertionError):
            assert_equal([wrong], [np.array([1.0, 2])])


def test_scaling_gives_each_operation_in_each_mode_and_labels_its_projection(tmp_path, capsys):
    outputs = ["--json", str(tmp_path / "out.json"), "--chart", str(tmp_path / "out.svg")]
    main(
        [
            "scaling",
            "--workers",
            "1",
            "2",
            "--size",
            "tiny",
            "--device",
            "cpu",
            "--project",
            *outputs,
        ]
    )
    rows = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert len(rows) == 3 * (8 + 7 + 7)
    assert all((row["halo_bytes"] > 0) == (row["workers"] > 1) for row in rows)
    assert max(row["imbalance"] for row in rows if row["matrix"] == "R-MAT") < 0.05
    assert "PROJECTION" in capsys.readouterr().out
    assert "PROJECTION" in (tmp_path / "out.svg").read_text()
