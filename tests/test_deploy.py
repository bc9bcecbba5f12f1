"""The recipes in deploy/, and `dsparse doctor`."""

import contextlib
import importlib.metadata
import ipaddress
import os
import shlex
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import yaml

from dsparse import cli
from dsparse.collection.cluster import local_cluster

from .helpers import DEPLOY

MANIFESTS = {"daskcluster": "cluster.yaml", "daskjob": "job.yaml"}


def manifest(kind):
    return yaml.safe_load((DEPLOY / "kubernetes" / MANIFESTS[kind]).read_text())


@pytest.mark.gpu
def test_the_one_machine_recipe_runs_its_job():
    command = [sys.executable, DEPLOY / "one_machine.py"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "partitions on cuda" in printed
    assert float(printed.split()[-1]) < 1e-6


def closed(schema):
    """Kubernetes would silently drop a field that it does not know."""
    if not isinstance(schema, dict):
        return schema
    schema = {name: closed(value) for name, value in schema.items()}
    if schema.pop("format", None) == "int-or-string" or schema.get("x-kubernetes-int-or-string"):
        return {}
    is_object = schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False} | schema if is_object else schema


@pytest.mark.parametrize("kind", MANIFESTS)
def test_a_manifest_fits_the_operators_schema(kind):
    jsonschema = pytest.importorskip("jsonschema")
    files = importlib.metadata.files("dask-kubernetes")
    (definition,) = (file for file in files if file.match(f"crds/{kind}.yaml"))
    (version,) = yaml.load(definition.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    spec = manifest(kind)["spec"]
    jsonschema.validate(spec, schema)
    spec.get("cluster", {"spec": spec})["spec"]["worker"]["spec"]["volume"] = []
    with pytest.raises(jsonschema.ValidationError, match="volume"):
        jsonschema.validate(spec, schema)


def test_the_job_has_the_same_cluster_as_the_standing_one():
    own = yaml.dump(manifest("daskjob")["spec"]["cluster"]["spec"])
    assert own.replace("dsparse-job", "dsparse") == yaml.dump(manifest("daskcluster")["spec"])


@pytest.fixture
def hosts():
    """Two network namespaces with a cable between them, as prefixes for commands."""
    names = [f"dsparse-{uuid.uuid4().hex[:8]}" for _ in range(2)]
    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                subprocess.run(["ip", "netns", "add", name], check=True, capture_output=True)
                stack.callback(subprocess.run, ["ip", "netns", "delete", name])
        except FileNotFoundError, subprocess.CalledProcessError:
            pytest.skip("needs iproute2, and the right to make network namespaces")
        commands = [f"link add eth0 netns {names[0]} type veth peer eth0 netns {names[1]}"]
        for number, name in enumerate(names, 1):
            commands += [f"-n {name} address add 10.0.0.{number}/24 dev eth0"]
            commands += [f"-n {name} link set {device} up" for device in ("lo", "eth0")]
        for command in commands:
            subprocess.run(["ip", *shlex.split(command)], check=True)
        yield [["ip", "netns", "exec", name] for name in names]


ONE_BREAKS = """
import concurrent.futures, socket
import distributed

with distributed.Client(processes=False, n_workers=0, host="127.0.0.1", protocol="tls",
                        dashboard_address="127.0.0.1:0") as client:
    listening = client.security.get_listen_args("scheduler")["ssl_context"]
    calling = client.security.get_connection_args("client")["ssl_context"]

def connect():
    ours, theirs = socket.socketpair()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        called = pool.submit(calling.wrap_socket, theirs)
        return listening.wrap_socket(ours, server_side=True), called.result()

(healthy, staying), (broken, leaving) = connect(), connect()
leaving.close()
healthy.setblocking(False)
for step in lambda: broken.send(b"x"), lambda: healthy.recv(1):
    try:
        step()
    except OSError as error:
        print(type(error).__name__)
"""


def test_a_broken_tls_connection_leaves_the_others_open(tmp_path):
    subprocess.run([DEPLOY / "make-certificates.sh", tmp_path / "tls"], check=True)
    env = os.environ | {"DASK_CONFIG": str(tmp_path / "tls" / "dask.yaml")}
    printed = subprocess.check_output([sys.executable, "-c", ONE_BREAKS], env=env, text=True)
    _, of_the_healthy = printed.split()
    assert of_the_healthy == "SSLWantReadError"


PROBE = """
import socket, ssl, sys
context = ssl.create_default_context(cafile=sys.argv[1])
context.check_hostname = False
with context.wrap_socket(socket.create_connection(("10.0.0.1", 8786), 10)) as connection:
    print("heard", connection.recv(1))
"""


def test_two_hosts_solve_over_tls_and_refuse_a_peer_with_no_certificate(hosts, tmp_path):
    tls, address = tmp_path / "it's a folder", "tls://10.0.0.1:8786"
    subprocess.run([DEPLOY / "make-certificates.sh", tls], check=True)
    assert {path.stat().st_mode & 0o077 for path in (tls, *tls.iterdir())} == {0}
    plain = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    secure = plain | {"DASK_CONFIG": str(tls / "dask.yaml"), "DASK_SCHEDULER_ADDRESS": address}

    def run(host, *command, env=secure):
        return subprocess.run([*host, *command], env=env, capture_output=True, text=True)

    # The commands of the Kubernetes recipe, for CPU workers.
    pods = manifest("daskcluster")["spec"]
    scheduler, worker = (
        pods[role]["spec"]["containers"][0]["args"] for role in ("scheduler", "worker")
    )
    worker = ["dask", "worker", "--nthreads", "1", "--protocol", "tls", *worker[-3:]]
    with contextlib.ExitStack() as stack:
        for host, command in (hosts[0], scheduler), (hosts[0], worker), (hosts[1], worker):
            process = stack.enter_context(
                subprocess.Popen([*host, *command, "--interface", "eth0"], env=secure)
            )
            stack.callback(process.terminate)

        job = run(hosts[1], "python", DEPLOY / "job.py", "2")
        assert job.stdout.startswith("2 partitions"), job.stderr
        assert float(job.stdout.split()[-1]) < 1e-6
        assert "2 ranks, transport host" in run(hosts[1], "dsparse", "doctor", address).stdout

        probe = run(hosts[1], "python", "-c", PROBE, tls / "ca.pem", env=plain)
        assert probe.stdout == "heard b''\n" or "CERTIFICATE_REQUIRED" in probe.stderr, probe
        # Beyond loopback there are only the TLS ports: of the scheduler, a nanny and its worker.
        for host, expected in zip(hosts, (3, 2), strict=True):
            listening = [
                line.split()[3].rpartition(":")[0]
                for line in run(host, "ss", "-Hltn").stdout.splitlines()
            ]
            assert sum(not ipaddress.ip_address(ip).is_loopback for ip in listening) == expected


def test_the_doctor_checks_each_worker_and_gives_remedies(device, capsys):
    def spoil():
        from dsparse.cli import doctor

        doctor._PACKAGES, doctor.local = ("dsparse", "dask"), None

    with local_cluster(device, 2) as client:
        assert cli.main(["doctor", client.scheduler.address]) == 0
        report = capsys.readouterr().out
        assert (report.count("ran in"), report.count("2 ranks, transport")) == (2, 1)

        client.run(spoil, workers=[min(client.nthreads())])
        assert cli.main(["doctor", client.scheduler.address]) == 1
        report = capsys.readouterr().out
        assert (report.count("ran in"), report.count("FAILED"), report.count("remedy")) == (1, 2, 2)
