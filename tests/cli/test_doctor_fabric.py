"""What `berthctl doctor` says of the fabric, on made-up cards. tests/lab/ has it on Soft-RoCE."""

import json
import os
import re
import shutil

import pytest

from cli.examined import IPV4, Machine
from harness.daemons import program
from harness.kernel import run

NVIDIA, BROADCOM, INTEL = "0x15b3", "0x14e4", "0x8086"
USUAL_MAP = {dscp: dscp // 8 for dscp in range(64)}
DCB = '#!/bin/sh\nexec cat "$(dirname "$0")/$2-$5.json"\n'  # as `dcb --json pfc show dev eth0`


class Fabric(Machine):
    def __init__(self, folder):
        super().__init__(folder)
        self.write("sys/module/rdma_ucm/version", "")
        self.write("bin/dcb", DCB)
        (folder / "bin/dcb").chmod(0o755)
        self.ctl = self.ctl.using(PATH=f"{folder}/bin:{os.environ['PATH']}")

    def add_card(self, vendor=NVIDIA, default_class=0, number=0, **port):
        self.add_port([IPV4], number=number, **port)
        if vendor:
            self.write(f"sys/class/infiniband/card{number}/device/vendor", vendor)
        if default_class is not None:
            self.write(f"sys/kernel/config/rdma_cm/card{number}/ports/1/default_roce_tos",
                       default_class)

    def set_dcb(self, lossless, dscp_map, interface="eth0"):
        self.write(f"bin/pfc-{interface}.json", json.dumps(
            {"pfc_cap": 8, "prio_pfc": [priority in lossless for priority in range(8)]}))
        self.write(f"bin/app-{interface}.json",
                   json.dumps({"dscp_prio": list(dscp_map.items())} if dscp_map else {}))

    def use_rdma_core(self, release):
        [installed] = re.findall(r"libibverbs\S* => (\S+)", run("ldd", program("berthctl")))
        (self.folder / "lib").mkdir()
        copy = shutil.copy(installed, self.folder / f"lib/libibverbs.so.1.14.{release}.0")
        (self.folder / "lib/libibverbs.so.1").symlink_to(copy)
        self.ctl = self.ctl.using(LD_LIBRARY_PATH=self.folder / "lib")

    def as_host(self, **settings):
        self.write("etc/agent.conf", lines_of(settings))
        return self.examine("host", 1)

    def as_server(self, **settings):
        self.configure(more=lines_of(settings))
        return self.examine("server", 0)


def lines_of(settings):
    return "".join(f"{key} = {value}\n" for key, value in settings.items())


@pytest.fixture
def machine(folder):
    return Fabric(folder)


def test_soft_roce_gets_no_warning(machine):
    machine.add_card(vendor=None)
    machine.set_dcb({3}, USUAL_MAP)
    for found in (machine.as_host(), machine.as_server()):
        assert found["class"].startswith("ok") and "pfc" not in found


def test_the_hosts_class_is_compared_with_its_ports_and_berthctls(machine):
    machine.add_card(default_class=106)
    assert machine.as_host(traffic_class=106)["class"] == (
        "ok: card0/1 connects in class 106, which is DSCP 26; None")
    assert re.match("warning: .* class 106, but .* = 162; run `systemctl restart berth-agent`",
                    machine.as_host(traffic_class=162)["class"])
    machine.write("etc/berthctl.conf", "traffic_class = 0")
    assert "berthctl.conf has 0" in machine.as_host(traffic_class=106)["class"]


@pytest.mark.parametrize("config", ["csi.conf", "berthctl.conf"])
def test_a_class_that_only_another_program_sets_is_checked_too(machine, config):
    machine.add_card(default_class=0)
    machine.write(f"etc/{config}", "traffic_class = 106")
    assert machine.as_host()["class"].startswith(
        "ok: card0/1 will connect Berth's volumes in class 106")
    machine.write("sys/class/rtrs-client/session/max_reconnect_attempts", -1)
    assert re.match(f"warning: .* class 0, but {config} has traffic_class = 106; map a volume",
                    machine.as_host()["class"])
    assert f"agent.conf has class 0 and {config} has 106" in (
        machine.as_host(traffic_class=0)["class"])


@pytest.mark.parametrize("config", ["csi.conf", "berthctl.conf"])
@pytest.mark.parametrize("line, cause", [("traffic_class = 300", "'300' is not a traffic class"),
                                         ("traffic_class 106", "expected KEY = VALUE")])
def test_a_class_that_another_program_would_refuse(machine, config, line, cause):
    machine.add_card()
    machine.write(f"etc/{config}", f"# RoCE\n{line}")
    assert re.match(f"failure: .*{config}:2: {cause}", machine.as_host()["config"])


def test_configfs_is_missed_only_if_a_class_is_set(machine):
    machine.add_card(default_class=None)
    assert "class" not in machine.as_host()
    assert re.match("warning: .*mount -t configfs", machine.as_host(traffic_class=106)["class"])


def test_a_class_that_signals_congestion(machine):
    machine.add_card(default_class=107)
    assert re.match("warning: .*congested; set traffic_class = 106", machine.as_host()["class"])


@pytest.mark.parametrize("tos, lossless, dscp_map, expected", [
    (106, {3}, USUAL_MAP, "ok: eth0 puts DSCP 26 into priority 3"),
    (0, {3}, USUAL_MAP, "warning: .* priority 0, .*; set traffic_class = 106 in agent.conf"),
    (26, {3}, USUAL_MAP, r"warning: eth0 puts DSCP 6 \(class 26\) into priority 0"),
    (106, {5}, USUAL_MAP, "warning: .* PFC on priority 5; set traffic_class = 162"),
    (106, {3}, {48: 6}, "warning: .* no entry .*; dcb app replace dev eth0 dscp-prio 26:3"),
    (106, {3}, {}, "warning: eth0 trusts VLAN tags .*; dcb app replace dev eth0 dscp-prio 26:3"),
    (0, {4}, {}, "warning: .*dscp-prio 26:4`, and use traffic_class = 106"),
    (0, {0}, {}, "ok: eth0 has PFC on priority 0"),
    (0, {0}, {48: 6}, "ok: eth0 puts DSCP 0 into priority 0"),
    (106, set(), USUAL_MAP, "ok: eth0 has PFC off"),
    (106, {3}, {26: 99, 99: 3, -1: 3}, "warning: eth0 trusts VLAN tags"),
])
def test_the_class_has_to_lead_to_the_priority_with_pfc(machine, tos, lossless, dscp_map, expected):
    machine.add_card(default_class=tos)
    machine.set_dcb(lossless, dscp_map)
    assert re.match(expected, machine.as_host()["pfc"])


def test_a_card_that_does_not_tell_its_pfc(machine):
    machine.add_card()
    assert re.match("ok: .* not checked", machine.as_host()["pfc"])


def test_pfc_is_read_from_each_card_under_a_vlan_and_a_bond(machine):
    machine.add_card(default_class=106)
    machine.write("sys/class/net/eth0/uevent", "DEVTYPE=vlan\nINTERFACE=eth0")
    for lower in ("eth0/lower_bond0", "bond0/lower_left", "bond0/lower_right"):
        machine.write(f"sys/class/net/{lower}", "")
    machine.set_dcb({3}, USUAL_MAP, "left")
    machine.set_dcb({3}, {}, "right")
    assert machine.as_host()["pfc"].startswith("ok: right has PFC on priority 3 and trusts VLAN")
    machine.set_dcb({4}, USUAL_MAP, "left")
    assert machine.as_host()["pfc"].startswith("warning: left puts DSCP 26")


def test_a_node_without_a_class_follows_its_hosts(machine):
    machine.add_card()
    machine.set_dcb({3}, USUAL_MAP)
    found = machine.as_server()
    assert "that host's class" in found["class"]
    assert re.match("ok: .* if the hosts use a class such as 106", found["pfc"])
    machine.set_dcb({3}, {})
    assert machine.as_server()["pfc"].startswith("warning: eth0 trusts VLAN tags")


def test_the_nodes_own_class_has_to_lead_to_pfc_too(machine):
    machine.add_card(default_class=106)
    machine.set_dcb({3}, USUAL_MAP)
    found = machine.as_server(traffic_class=162)
    assert found["class"].startswith("ok: card0/1 sends in class 162, which is DSCP 40")
    assert re.match("warning: .*; set traffic_class = 106 in blockd.conf", found["pfc"])


@pytest.mark.parametrize("vendor, timeout, expected", [
    (NVIDIA, 11, "warning: .* a hold-up of 67.1 ms .*; set ack_timeout in blockd.conf from 12"),
    (NVIDIA, 12, "ok: .* after 17 ms, and gives up after 0.13 s"),
    (NVIDIA, 19, "ok: .* after 2147 ms, and gives up after 17 s"),
    (NVIDIA, 20, "warning: .* retries for 34 s"),
    (INTEL, 14, "ok: card0/1 .* ignores ack_timeout"),
])
def test_an_ack_timeout_that_is_too_short_or_too_long(machine, vendor, timeout, expected):
    machine.add_card(vendor)
    assert re.match(expected, machine.as_server(ack_timeout=timeout)["ack"])


def test_iwarp_has_neither_addresses_in_its_gids_nor_a_default_class(machine):
    machine.add_port(["6805:caa3:8978:0000:0000:0000:0000:0000"])
    machine.write("sys/class/infiniband/card0/node_type", "4: RNIC")
    found = machine.as_server()
    assert found["mtu"].startswith("ok") and not {"gid", "listener"} & set(found)
    assert "only NVMe and not RNBD" in machine.as_host(traffic_class=106)["class"]


@pytest.mark.parametrize("mtu, state, disagrees", [
    (4200, "4: ACTIVE", False), (1500, "4: ACTIVE", True), (1500, "1: DOWN", False)])
def test_ports_that_carry_packets_of_different_sizes(machine, mtu, state, disagrees):
    machine.add_card()
    machine.add_card(number=1, mtu=mtu, state=state)
    assert disagrees == ("card0/1 carries 4096 bytes in a packet and card1/1 only 1024"
                         in machine.as_server()["mtu"])


@pytest.mark.parametrize("vendor, release, expected", [
    (NVIDIA, 44, "ok: libibverbs is from rdma-core 44"),
    (BROADCOM, 46, "warning: with rdma-core 46, .*; install rdma-core 50"),
    (BROADCOM, 47, "ok: .* works around"),
    (BROADCOM, 49, "ok: .* works around"),
    (BROADCOM, 50, "ok: libibverbs is from rdma-core 50"),
])
def test_the_release_of_rdma_core(machine, vendor, release, expected):
    machine.add_card(vendor)
    machine.use_rdma_core(release)
    assert re.match(expected, machine.as_server()["rdma-core"])
