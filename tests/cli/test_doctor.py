"""`berthctl doctor` on a machine whose /sys is made up. tests/packages/ has it on a real one."""

import pathlib
import tempfile

import pytest

from cli.examined import IPV4, LINK_LOCAL, Machine
from cli.pools import blank, offline
from cli.runner import FAILED, USAGE, Dev


@pytest.fixture
def machine(folder):
    machine = Machine(folder)
    machine.write("sys/module/rdma_ucm/version", "")
    machine.configure()
    return machine


def test_a_server_without_its_card_is_told_of_soft_roce(machine):
    finding = machine.examine("server", FAILED)["rdma"]
    assert finding.startswith("failure") and "berth-soft-roce@INTERFACE" in finding
    assert "the roles are" in machine.ctl.fails(USAGE, "doctor", "client")


def test_a_machine_without_rdma_is_sound_if_it_uses_tcp(machine):
    def serve_at(address):
        machine.write("etc/blockd.conf", f"state_dir = a\ncontrol = b\nnvme_tcp = {address}\n"
                                         f"pool = default={machine.folder}\n")

    serve_at("127.0.0.1:4420,tls=optional")
    found = machine.examine("server", 0)
    assert found["rdma"].startswith("ok") and found["nvme-tcp"].startswith("ok")
    serve_at("203.0.113.77")
    assert "has the address 203.0.113.77" in machine.examine("server", FAILED)["nvme-tcp"]

    for module in ("nvme_tcp", "nbd", "dm_multipath", "dm_round_robin"):
        machine.write(f"sys/module/{module}/version", "")
    found = machine.examine("host", 0)
    assert found["rdma"].startswith("ok") and found["module"].startswith("ok")


def test_a_good_port(machine):
    machine.add_port([LINK_LOCAL, IPV4])
    found = machine.examine("server", 0)
    assert [found[check] for check in ("link", "gid", "mtu", "io_uring")] == [
        "ok: card0/1 is ACTIVE; None", "ok: card0/1 has 192.0.2.1; None",
        "ok: eth0 has an MTU of 9000; None", "ok: io_uring works; None"]


def test_a_port_that_is_down_small_and_without_an_address(machine):
    machine.add_port([LINK_LOCAL], "1: DOWN", 1500)
    found = machine.examine("server", FAILED)
    assert "ip link set eth0 up" in found["link"] and "ip link set eth0 mtu 9000" in found["mtu"]
    assert "ip address add ADDRESS/PREFIX dev eth0" in found["gid"]
    assert "failure: no RDMA device has the address 192.0.2.1" in found["listener"]


def test_infiniband_needs_no_address_in_its_gids(machine):
    machine.add_port([LINK_LOCAL], mtu=None)
    found = machine.examine("server", 0)
    assert found["gid"].startswith("ok") and "listener" not in found
    assert "cannot ask card0/1 for its MTU; install ibverbs-providers" in found["mtu"]


def test_a_bad_config_and_bad_pools(machine):
    machine.configure(machine.folder / "missing", rdma="server")
    found = machine.examine("server", FAILED)
    assert "blockd.conf:3: rdma" in found["config"] and "cannot make a file" in found["pool"]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as pool:
        machine.configure(pool)
        found = machine.examine("server", FAILED)
        assert "is in memory" in found["pool"] and "mkfs.xfs" in found["reflinks"]
        assert not list(pathlib.Path(pool).iterdir())


def test_a_disk_pool_has_to_be_there_and_formatted(machine):
    disk = machine.folder / "disk"
    machine.add_port([IPV4])
    machine.configure(f"disk:{disk}")
    assert f"failure: cannot find {disk}" in machine.examine("server", FAILED)["pool"]
    blank(disk)
    assert "holds no disk pool" in machine.examine("server", FAILED)["pool"]
    offline(machine.folder)("pool", "format", disk, "--size", "64MiB", "--force")
    found = machine.examine("server", 0)
    assert [found[check][:3] for check in ("pool", "sparse", "o_direct")] == ["ok:"] * 3


def test_a_disk_pool_is_checked_while_it_is_served(machine):
    machine.add_port([IPV4])
    with Dev(machine.folder / "state", machine.folder) as dev:
        machine.configure(f"disk:{dev.wait_until_ready().directory}/pool.disk")
        found = machine.examine("server", 0)
    assert found["pool"].startswith("ok") and "fallocate" in found["sparse"]


def test_a_host_is_told_whether_its_token_works(machine, service, name):
    service("join", "--config-dir", machine.folder / "etc", "--host", name)
    machine.add_port([IPV4])
    assert machine.examine("host", FAILED)["api"].startswith("ok")
    assert "berth-rnbd-dkms" in machine.ctl.run("doctor", "host", status=FAILED).stdout
    service("host", "remove", name)
    assert "berthctl join" in machine.examine("host", FAILED)["api"]


@pytest.mark.parametrize("parameters, verdict", [
    ({"multipath": "Y", "iopolicy": "numa"}, "ok"), ({"iopolicy": "numa"}, "ok"),
    ({"multipath": "N", "iopolicy": "numa"}, "warning"), ({"io_timeout": "30"}, "warning"),
], ids=["on", "always", "off", "not built"])
def test_a_host_is_told_whether_nvme_has_multipath(machine, parameters, verdict):
    for name, value in parameters.items():
        machine.write(f"sys/module/nvme_core/parameters/{name}", value)
    assert machine.examine("host", FAILED)["multipath"].startswith(verdict)
