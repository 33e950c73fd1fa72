"""What NVMe has beyond the other protocols, with the kernel's host and nvme-cli."""

import contextlib
import errno
import os
import resource
import signal
import subprocess

import pytest

from harness import kernel, nvme
from harness.agent import Agent
from harness.daemons import wait_until
from harness.service import ADDRESSES, MIB, NVME, NVME_TCP, TCP_DIGESTS, TCP_TLS
from harness.threads import in_background
from lab.cases import in_gate

DATA = b"d" * 4096
OWN_NQN = "nqn.2014-08.org.example:web1"
OVER_BOTH = pytest.mark.parametrize("protocol", [NVME, NVME_TCP])
OVER_BOTH_AND_TLS = pytest.mark.parametrize("protocol", [NVME, NVME_TCP, TCP_TLS])


@pytest.fixture
def protocol():
    return NVME


def allow(service, host, access, tenant="acme"):
    service.tenant(tenant)
    service.operator.expect(204, "PUT", f"/v1/hosts/{host}/tenants/{tenant}",
                            {"nvme_access": access})


@pytest.mark.threads
@pytest.mark.parametrize("protocol", [in_gate(NVME), NVME_TCP, TCP_DIGESTS, in_gate(TCP_TLS)])
def test_a_mounted_load_outlasts_a_kill_and_a_stop_without_an_agent(start, folder):
    service = start(rdma=ADDRESSES)
    service.volume(size=32 * MIB)
    device = service.map_with_berthctl("disk")
    kernel.run("mkfs.ext4", "-q", device.node)
    service.api.stop()
    with kernel.mounted(device.node, folder / "mnt", "-o", "errors=remount-ro") as mount:
        (mount / "file").write_bytes(bytes(4 * MIB))
        with kernel.verified_load(device, mount / "file") as await_progress:
            for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
                service.blockd.kill() if number == signal.SIGKILL else service.blockd.stop()
                service.blockd.start()
                await_progress()
                device.reconnect()
    kernel.run("e2fsck", "-fn", device.node)
    assert "I/O error" not in kernel.run("dmesg")


def test_a_reconnect_that_is_refused_for_now_is_tried_again(service):
    device = service.volume().attach().map()
    service.blockd.stop()
    # An admin queue fits, and the memory of an IO queue does not.
    limited = ["setpriv", "--bounding-set=-ipc_lock", "prlimit", "--memlock=3000000"]
    service.blockd.command = [*limited, *service.blockd.command, "--queue-depth", "4"]
    service.blockd.start()
    service.await_log("refused a queue", 2)
    resource.prlimit(service.blockd.process.pid, resource.RLIMIT_MEMLOCK, (-1, -1))
    device.write(DATA)


def test_the_agent_connects_a_path_that_is_missing(start, cleanup):
    service = start(rdma=ADDRESSES)
    agent = cleanup.enter_context(Agent(service))
    agent.attach(service.volume(), protocol=NVME)
    kernel.run("nvme", "disconnect", "--device", nvme.controllers()[0].node)
    wait_until(lambda: len(nvme.controllers()) == 2, "the path")


@pytest.mark.host
def test_a_kernel_without_a_switch_for_multipath_gets_every_path(start, folder):
    """As RHEL 10, which always has it."""
    service = start(rdma=ADDRESSES)
    service.volume()
    nvme.load_driver()
    (folder / "parameters").mkdir()
    (folder / "parameters/iopolicy").write_text("numa\n")
    with kernel.mounted(folder / "parameters", "/sys/module/nvme_core/parameters", "--bind"):
        assert len(service.map_with_berthctl("disk").paths()) == 2


@pytest.fixture
def without_multipath():
    def load_core(*parameters):
        kernel.run("modprobe", "-r", "nvme-rdma", "nvme-tcp", "nvme-fabrics", "nvme-core")
        kernel.run("modprobe", "nvme-core", *parameters)
        kernel.run("modprobe", "-a", "nvme-rdma", "nvme-tcp")

    load_core("multipath=N")
    yield
    load_core()


@pytest.mark.host
def test_a_kernel_whose_multipath_is_off_gets_one_path_and_a_warning(
        without_multipath, start, cleanup):
    service = start(rdma=ADDRESSES)
    service.volume()
    mapping = subprocess.run(service.berthctl("volume", "map", "disk", "--protocol", NVME),
                             capture_output=True, text=True, check=True)
    assert "nvme_core.multipath=Y" in mapping.stderr and len(nvme.controllers()) == 1
    agent = cleanup.enter_context(Agent(service))
    agent.attach(service.volume("kept"), protocol=NVME)[1].write(DATA)
    assert "nvme_core.multipath=Y" in agent.log()


@pytest.mark.threads
@OVER_BOTH
def test_namespaces_come_grow_and_go_without_a_reconnect(start):
    service = start(rdma=ADDRESSES)
    first = service.volume("first").attach()
    device, volume = first.map(), service.volume("second", MIB)
    with nvme.staying_connected(device, service, first), kernel.light_load(device):
        attachment = volume.attach()
        assert attachment.nvme["subsystem_nqn"] == first.nvme["subsystem_nqn"]
        second = attachment.map()
        volume.client.expect(200, "PATCH", volume.route, {"size_bytes": 2 * MIB})
        wait_until(lambda: second.attribute("size") == "4096", "the growth")
        second.write(DATA, MIB)

        stale = os.open(second.node, os.O_WRONLY | os.O_SYNC)
        attachment.detach()
        assert kernel.errno_of(os.pwrite, stale, b"l" * 4096, MIB)
        wait_until(lambda: not nvme.find(attachment.nvme["namespace_uuid"]), "it to go")
        again = volume.attach().map()
        assert kernel.errno_of(os.pwrite, stale, b"l" * 4096, MIB)
        os.close(stale)
        assert again.read(4096, MIB) == DATA

    service.restart()
    device.reconnect()
    assert first.refresh()["namespace_uuid"] == device.attribute("uuid")


@OVER_BOTH
def test_nvme_cli_reads_all_that_describes_it(service):
    attachment = service.volume().attach()
    device = attachment.map()
    [controller] = device.paths()
    device.write(b"d" * MIB)
    [listed] = nvme.cli("list")["Devices"]
    assert (listed["DevicePath"], listed["ModelNumber"], listed["PhysicalSize"]) == (
        device.node, "Berth volume", 64 * MIB)
    assert nvme.cli("id-ctrl", controller.node)["subnqn"] == attachment.nvme["subsystem_nqn"]
    namespace = nvme.cli("id-ns", device.node)
    assert (namespace["nsze"], namespace["nsfeat"]) == (64 * 2048, 0x18)
    assert attachment.nvme["namespace_uuid"] in kernel.run("nvme", "ns-descs", device.node)
    for node in (controller.node, device.node):
        health = nvme.cli("smart-log", node)
        assert [int(health[key]) for key in ("critical_warning", "data_units_written")] == [0, 3]
    [entry] = nvme.cli("error-log", controller.node)["errors"]
    assert entry["error_count"] == 0
    assert "0.1.0" in kernel.run("nvme", "fw-log", controller.node)
    assert "Write Zeroes" in kernel.run("nvme", "effects-log", controller.node, "--csi=0")
    assert "0x00010001" in kernel.run("nvme", "get-feature", controller.node, "--feature-id=7")
    kernel.run("nvme", "flush", device.node)
    assert "nvme" not in kernel.run("dmesg", "--level=err")


def discover(nvme_object, *more):
    """The names that this host is shown."""
    arguments = [word for word in nvme_object["connect_args"]
                 if not word.startswith(("--nqn", "--dhchap", "--reconnect"))]
    nvme.load_driver()
    records = nvme.cli("discover", *arguments, *more)["records"]
    return sorted((record["subnqn"], record["traddr"]) for record in records)


@OVER_BOTH
def test_discovery_shows_a_host_only_its_own_subsystems(start):
    service = start(rdma=ADDRESSES)
    own = [service.volume(f"disk{n}", MIB).attach(dedicated=True).nvme for n in range(3)]
    elsewhere = service.volume("elsewhere").attach("h2").nvme
    others = service.volume(tenant="other").attach().nvme
    allow(service, "h3", {"addresses": ADDRESSES, "host_nqn": OWN_NQN})
    by_own_name = service.volume("by-own-name").attach("h3").nvme
    for group in (own, [elsewhere], [others]):
        assert discover(group[0]) == sorted(
            (each["subsystem_nqn"], address) for each in group for address in ADDRESSES)
    assert discover(by_own_name) == []


@OVER_BOTH_AND_TLS
def test_a_host_without_a_secret_needs_its_name_its_address_and_the_subsystems_name(start):
    service = start(rdma=ADDRESSES)
    allow(service, "h1", {"addresses": ADDRESSES[:1], "host_nqn": OWN_NQN})
    attachment = service.volume().attach()
    allowed, other = (path["connect_args"] for path in attachment.nvme["paths"])
    assert "host_secret" not in attachment.nvme and f"--hostnqn={OWN_NQN}" in allowed
    for arguments in (other, [*allowed, f"--hostnqn={OWN_NQN}x"],
                      [*allowed, f"--nqn={attachment.nvme['subsystem_nqn'][:-1]}"]):
        assert nvme.try_to_connect(arguments).returncode
    assert nvme.controllers() == []
    device = service.map_with_berthctl("disk")
    assert len(device.paths()) == 1
    device.write(DATA)


@OVER_BOTH_AND_TLS
def test_a_host_that_has_no_secret_is_not_let_in_where_one_is_due(service, protocol):
    allow(service, "h1", None)
    attachment = service.volume().attach()
    arguments = [word for word in attachment.nvme["connect_args"] if "dhchap" not in word]
    assert nvme.try_to_connect(arguments).returncode and nvme.controllers() == []
    mapping = subprocess.run(service.berthctl("volume", "map", "disk", "--protocol", protocol),
                             capture_output=True, text=True)
    assert (mapping.returncode == 0) == nvme.kernel_authenticates()
    assert nvme.kernel_authenticates() or "--nvme-address" in mapping.stderr


@pytest.mark.nvme_secrets
@pytest.mark.threads
@OVER_BOTH_AND_TLS
def test_secrets_are_rotated_under_load_by_berthctl_and_by_the_agent(start, cleanup):
    service = start(rdma=ADDRESSES)
    attachment = service.volume().attach()
    device, first = service.map_with_berthctl("disk"), attachment.nvme

    def rotate(of):
        before = of.refresh()["generation"]
        kernel.run(*service.berthctl("session", "rotate", of.session_id))
        assert of.refresh()["generation"] == before + 1

    def await_use(of):
        wait_until(lambda: of.refresh()["spent"], "the host to show the new secret")

    # Only a reconnect can bring a new TLS key into use.
    with kernel.verified_load(device) as await_progress:
        with (contextlib.nullcontext() if service.protocol is TCP_TLS
              else nvme.staying_connected(device, service, attachment)):
            for _ in range(2):
                rotate(attachment)
                assert not attachment.refresh()["spent"]
                service.map_with_berthctl("disk")
                await_use(attachment)
                await_progress()
        service.restart()
    assert nvme.try_to_connect([*first["connect_args"], "--duplicate-connect"]).returncode
    assert (device.paths()[0].folder / "dhchap_secret").stat().st_mode & 0o777 == 0o600
    assert {path.attribute("dhchap_ctrl_secret") for path in device.paths()} == {
        attachment.nvme["controller_secret"]} != {first["controller_secret"]}

    agent = cleanup.enter_context(Agent(service))
    kept = service.volume("kept").attach(dedicated=True)
    with kernel.verified_load(agent.await_device(kept.volume)):
        rotate(kept)
        await_use(kept)

    attachment.replace_credential(force=True)
    write = in_background(kernel.errno_of, device.write, DATA)
    if service.protocol is not TCP_TLS:
        assert write.result() in (errno.EIO, errno.ENOENT, errno.ENXIO)
        assert attachment.volume.stored(4096) != DATA
        return
    # The kernel repeats a handshake that fails, so the write waits for the new key.
    wait_until(lambda: not any(path.is_connected() for path in device.paths()), "the paths to end")
    assert attachment.volume.stored(4096) != DATA
    service.map_with_berthctl("disk")
    assert not write.result() and attachment.volume.stored(4096) == DATA


@OVER_BOTH
def test_queues_and_depth_keep_the_wait_under_a_limit_short(start):
    service = start(rdma=ADDRESSES)
    for name, qos, queues, depth in (
            ("free", None, 2, 128), ("few", {"iops": {"limit": 30}}, 1, 128),
            ("shallow", {"write_bytes_per_second": {"limit": MIB}}, 1, 60),
            ("least", {"write_bytes_per_second": {"limit": 4096}}, 1, 4)):
        volume = service.volume(name, MIB, **{"qos": qos} if qos else {})
        attachment = volume.attach()
        assert [warning["code"] for warning in attachment.body.get("warnings", [])] == (
            ["nvme_wait"] if name == "least" else [])
        device = attachment.map()
        assert {(path.attribute("queue_count"), path.attribute("sqsize"))
                for path in device.paths()} == {(str(queues + 1), str(depth - 1))}

    # The kernel has sized its tags for good.
    volume.set_qos(None)
    device.paths()[0].drop()
    assert device.paths()[0].attribute("sqsize") == "3"
    kernel.verify(device.node, "--bsrange=4k-128k", "--size=1M", "--iodepth=64")
