"""What a new process imports, and that the order of its imports does not matter."""

import subprocess
import sys

import pytest
from distributed.protocol import serialize_bytes

import dsparse as ds

from .helpers import ROOT

RECEIVE = """
from distributed.protocol import deserialize_bytes
assert deserialize_bytes(sys.stdin.buffer.read()).nnz == 3
"""


def run(script, given=b""):
    command = [sys.executable, "-c", f"import sys\n{script}"]
    done = subprocess.run(command, input=given, capture_output=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_local_work_and_info_import_no_dask(tmp_path):
    path = str(tmp_path / "a.mtx")
    script = f"""
import dsparse.cli
dsparse.local.eye(3).to_mtx({path!r})
dsparse.cli.main(["info", {path!r}])
print(*sys.modules)
"""
    words = run(script).split()
    assert "entries" in words
    assert not {"dask", "distributed"} & set(words)


def test_threads_can_ask_for_the_first_names_at_once():
    script = """
from concurrent.futures import ThreadPoolExecutor
import dsparse
names = ["eye", "linalg", "gallery", "local", "spmd"]
print(len(list(ThreadPoolExecutor(5).map(lambda name: getattr(dsparse, name), names))))
"""
    assert run(script).strip() == "5"


@pytest.mark.parametrize(
    "imports", ["dsparse.local, distributed", "dsparse, dask.distributed", "distributed"]
)
def test_any_process_can_receive_a_partition(imports):
    sent = serialize_bytes(ds.local.eye(3), serializers=["dask"], on_error="raise")
    assert run(f"import {imports}{RECEIVE}print('received')", sent).strip() == "received"
