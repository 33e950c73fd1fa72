"""Nomad runs the jobs of deploy/nomad/. Only in the lab, where it can reach nothing outside."""

import json
import os
import pathlib
import subprocess

import pytest

from harness import certificates, csi, kernel
from harness.agent import stacks
from harness.daemons import PATIENCE_SECONDS, program, wait_until
from harness.service import Service

JOBS = pathlib.Path(__file__).parents[2] / "deploy/nomad"
SETTINGS = """
name = "h1"
disable_update_check = true
client {
  cpu_total_compute = 2000
  meta {
    berth_host = "true"
    berth_controller = "true"
  }
  chroot_env { "/bin/busybox" = "/bin/sh" }
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec,exec"
    "user.denylist" = ""
  }
}
consul {
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}
"""


@pytest.fixture
def service(folder, cleanup):
    if not os.environ.get("IN_LAB"):
        pytest.skip("needs the lab: use tests/run orchestrators")
    kernel.run("modprobe", "-a", "xfs", "dm-mod")
    kernel.run("mkfs.xfs", "-qf", "/dev/vda")
    pool = cleanup.enter_context(kernel.mounted("/dev/vda", folder / "pool"))
    return cleanup.enter_context(Service(folder, pool))


@pytest.fixture
def nomad(service, tools, folder, serve, monkeypatch):
    def run(*words):
        return kernel.run(tools / "nomad", *words)

    monkeypatch.setenv("CHECKPOINT_DISABLE", "1")
    kernel.run("mount", "-t", "cgroup2", "none", "/sys/fs/cgroup")
    (folder / "nomad.hcl").write_text(SETTINGS)
    serve("nomad", "agent", "-dev", "-data-dir", "/run/nomad", "-config", "nomad.hcl")
    wait_until(lambda: "node registration complete" in (folder / "nomad.log").read_text(), "Nomad")
    return run


def ask(route):
    """Far quicker than starting its command line under emulation."""
    return json.loads(subprocess.check_output(
        ["curl", "-sSf", f"http://127.0.0.1:4646/v1/{route}"], timeout=PATIENCE_SECONDS))


def test_a_job_writes_to_a_volume_over_rdma(service, nomad, folder):
    nomad("var", "put", "nomad/jobs/berth-csi-controller", f"token=@{csi.tenant_token(service)}")
    shared = {"api": service.api.address, "program": program("berth-csi"),
              "ca_file": certificates.make(folder, "unused")[0]}
    for job, own in [("controller", {"tenant": "acme"}),
                     ("node", {"data_dir": "/run/nomad",
                               "token_file": csi.host_token(service, "h1")})]:
        variables = [f"-var={key}={value}" for key, value in (shared | own).items()]
        nomad("job", "run", "-detach", *variables, JOBS / f"{job}.nomad.hcl")
    wait_until(lambda: [(plugin["ControllersHealthy"], plugin["NodesHealthy"])
                        for plugin in ask("plugins?type=csi")] == [(1, 1)], "the plugin")

    nomad("volume", "create", JOBS / "examples/volume.hcl")
    route = "/v1/tenants/acme/volumes/data"
    volume = service.operator.get(route)
    assert (volume["size_bytes"], volume["qos"]) == (1 << 30, {"iops": {"limit": 5000}})

    nomad("job", "run", "-detach", JOBS / "examples/writer.nomad.hcl")
    [allocation] = wait_until(lambda: [item for item in ask("job/writer/allocations")
                                       if item["ClientStatus"] in ("complete", "failed")], "it")
    assert allocation["ClientStatus"] == "complete", allocation["TaskStates"]
    wait_until(lambda: not ask("volume/csi/data")["WriteAllocs"], "the end of its claim")
    assert not (service.operator.get(route)["attachments"] or stacks() or kernel.devices())
    [attach] = [event for event in service.operator.items("/v1/audit?outcome=done")
                if event["status"] == 201 and event["action"].endswith("/attachments")]
    assert attach["body"]["protocol"] == "rnbd"
    assert kernel.run("debugfs", "-R", "cat starts", service.blockd.pool / volume["id"]) == (
        f"written by {allocation['ID']}\n")

    nomad("volume", "delete", "data")
    assert not service.operator.items("/v1/tenants/acme/volumes")
    for job in ("controller", "node"):
        nomad("job", "stop", "-detach", f"berth-csi-{job}")
    wait_until(lambda: all(item["ClientStatus"] == "complete" for item in ask("allocations")),
               "their end")
