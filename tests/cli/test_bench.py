"""What `bench` does around its IO, on a pretend kernel whose maps all fail. IO needs the lab."""

import fcntl
import json
import os

import pytest

from api.fake_node import FakeNode
from cli.machine import Machine, can_make_namespaces
from cli.runner import FAILED, NOT_FOUND, REFUSED, USAGE, Berthctl
from harness.daemons import Api, program

pytestmark = pytest.mark.skipif(not can_make_namespaces(), reason="needs user namespaces")

THIS_MACHINE = f"berthctl-bench=web1@{os.uname().nodename}"


@pytest.fixture
def machine(folder):
    with FakeNode(folder) as node, Api(folder, node.socket) as api:
        machine = Machine(folder / "root", api, node)
        machine.ctl("tenant", "create", "acme")
        yield machine


def bench(machine):
    result = machine.ctl.run("bench", "--size", "4MiB", "--json", status=FAILED)
    return json.loads(result.stdout), result.stderr


def test_bad_arguments_create_nothing(machine):
    for *options, message in [
            ("--size", "3MiB", "from 4MiB to 64GiB"), ("--size", "65GiB", "from 4MiB to 64GiB"),
            ("--size", "4100KiB", "whole number of MiB"), ("--size", "1GB", "such as 10GiB"),
            ("--duration", "0", "from 1s to 5m"), ("--duration", "301s", "from 1s to 5m"),
            ("--duration", "5", "from 1s to 5m"), ("--protocol", "iscsi", "none of rnbd"),
            ("--fused-reads", "would hang"), ("--fused-reads", "--no-fused-reads", "either"),
            ("--protocol", "auto", "the protocol that you name"),
            ("--protocol", "nvme-tcp", "--traffic-class", "106", "is for RDMA"),
            ("--protocol", "nbd", "--fused-reads", "has no fused reads"),
            ("--traffic-class", "106", "does not change"),
            ("--protocol", "nvme-rdma", "--traffic-class", "256", "from 0 to 255"),
            ("data", "unexpected argument")]:
        assert message in machine.ctl.fails(USAGE, "bench", *options)
    assert "no tenant" in machine.ctl.using(BERTH_TENANT=None).fails(USAGE, "bench")
    assert "nobody" in machine.ctl.fails(NOT_FOUND, "bench", "--tenant", "nobody")
    user = [*machine.enter, "unshare", "--map-user=1000", program("berthctl")]
    assert "only root" in Berthctl(machine.ctl.api, user, **machine.ctl.variables).fails(
        REFUSED, "bench")
    assert "create volumes" not in machine.node.steps


def test_a_failed_path_is_named_and_nothing_is_left(machine):
    report, errors = bench(machine)
    plain, fused = report["modes"]
    assert (report["passed"], plain["result"], fused["result"]) == (False, "failed", "skipped")
    assert "would hang" in fused["reason"] and "-fused" not in machine.map_device.read_text()
    assert f"the path {plain['paths'][0]['address']} has failed" in errors
    assert (machine.node.attachments, machine.ctl.json("volume", "list")) == ({}, [])


def test_a_refused_attach_leaves_no_volume(machine):
    token = machine.ctl("token", "create").strip()
    assert "web1" in machine.ctl.holding(token).fails(NOT_FOUND, "bench", "--size", "4MiB")
    assert machine.ctl.json("volume", "list") == []


def test_only_this_machines_dead_runs_are_leftovers(machine):
    kept = {"bench-00000000000000a": THIS_MACHINE,  # its run is alive
            "bench-00000000000000b": "berthctl-bench=web1@elsewhere",
            "bench-00000000000000c": "other=label",
            "bench-renamed": THIS_MACHINE}
    for name, label in {**kept, "bench-00000000000000d": THIS_MACHINE}.items():
        machine.ctl("volume", "create", name, "--size", "1MiB", "--label", label)
        machine.ctl("volume", "attach", name)
    (machine.root / "run/berth-host").mkdir()
    with (machine.root / "run/berth-host/bench.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, 0xa)
        assert "removing bench-00000000000000d" in bench(machine)[1]
    assert machine.ctl.names("volume", "list") == sorted(kept)
    assert len(machine.node.attachments) == len(kept)


def test_a_configured_traffic_class_does_not_become_the_machines_default(machine):
    default = machine.root / "sys/kernel/config/rdma_cm/rxe0/ports/1/default_roce_tos"
    default.parent.mkdir(parents=True)
    default.write_text("32\n")
    (machine.root / "sys/class/infiniband/rxe0/ports/1").mkdir(parents=True)
    machine.ctl = machine.ctl.using(BERTH_TRAFFIC_CLASS=106)
    [port] = bench(machine)[0]["host"]["rdma_ports"]
    assert (port["default_traffic_class"], default.read_text()) == (32, "32\n")


def test_the_report_describes_an_infiniband_card(machine):
    card = machine.root / "sys/class/infiniband/mlx5_0"
    for name, text in {
            "fw_ver": "20.39.1002", "board_id": "MT_0000000223", "node_type": "1: CA",
            "device/vendor": "0x15b3", "device/device": "0x101b",
            "device/net/ib0/dev_port": "0", "device/net/ib1/dev_port": "1",
            "ports/2/link_layer": "InfiniBand", "ports/2/state": "4: ACTIVE",
            "ports/2/rate": "200 Gb/sec (4X HDR)", "../../net/ib1/mtu": "4092"}.items():
        (card / name).parent.mkdir(parents=True, exist_ok=True)
        (card / name).write_text(text + "\n")
    (card / "device/driver").symlink_to("../../bus/pci/drivers/mlx5_core")
    assert bench(machine)[0]["host"]["rdma_ports"] == [{
        "name": "mlx5_0/2", "driver": "mlx5_core", "pci_vendor": "0x15b3", "pci_device": "0x101b",
        "board": "MT_0000000223", "firmware": "20.39.1002", "node_type": "1: CA",
        "link_layer": "InfiniBand", "state": "4: ACTIVE", "rate": "200 Gb/sec (4X HDR)",
        "default_traffic_class": None, "interface": "ib1", "mtu": 4092}]
