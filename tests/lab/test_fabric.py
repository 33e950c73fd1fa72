"""The traffic class and the ack timeout: in packets on a cable, and in the node's queue pairs."""

import contextlib
import json
import os
import pathlib
import shlex
import socket
import subprocess

import pytest

from harness import csi, faults, kernel
from harness.agent import Agent
from harness.cluster import Cluster
from harness.daemons import free_port, program, wait_until
from harness.peer import OWN_ADDRESS
from harness.relay import Relay
from lab.cases import OVER_RDMA

CONFIGFS = pathlib.Path("/sys/kernel/config")
HOSTS, NODES = 106, 162  # two classes
ETH_P_ALL, SO_RCVBUFFORCE, ROCE_PORT, MANAGEMENT_QP = 3, 33, 4791, 1


@contextlib.contextmanager
def default_class_file(device):
    folder = CONFIGFS / "rdma_cm" / device
    folder.mkdir(exist_ok=True)
    try:
        yield folder / "ports/1/default_roce_tos"
    finally:
        folder.rmdir()


def default_class(device):
    """None if the agent removes the folder meanwhile."""
    with contextlib.suppress(OSError), default_class_file(device) as file:
        return int(file.read_text())


def set_default_class(device, value):
    with default_class_file(device) as file:
        kernel.write_once(file, str(value))


@contextlib.contextmanager
def mounted_configfs():
    """The lab has no systemd to mount it."""
    with kernel.mounted("none", CONFIGFS, "-t", "configfs"):
        try:
            yield
        finally:
            for device in pathlib.Path("/sys/class/infiniband").iterdir():
                set_default_class(device.name, 0)


@pytest.fixture
def configfs():
    with mounted_configfs():
        yield


class QueuePairs:
    """Restarts the node so that it records each queue pair that it connects."""

    def __init__(self, service):
        self.file = service.folder / "queue-pairs"
        self.file.touch()
        faults.preload(service.blockd, "record_qps", QP_RECORD=str(self.file))
        service.restart()

    def _column(self, index):
        return {int(line.split()[index]) for line in self.file.read_text().splitlines()}

    def classes(self):
        return self._column(0)

    def ack_timeouts(self):
        return self._column(1)

    def forget(self):
        self.file.write_text("")


@contextlib.contextmanager
def classes_on_cable():
    """Fills in the ToS bytes of the packets between queue pairs, by their sender. The connection
    manager's own datagrams are left out."""
    seen = {"host": set(), "node": set()}
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_ALL)) as tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        tap.bind(("eth0", ETH_P_ALL))
        yield seen
        tap.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while packet := tap.recv(64):
                is_roce = (packet[0], packet[9], int.from_bytes(packet[22:24])) == (
                    0x45, socket.IPPROTO_UDP, ROCE_PORT)
                if is_roce and int.from_bytes(packet[33:36]) != MANAGEMENT_QP:
                    is_ours = socket.inet_ntoa(packet[12:16]) == OWN_ADDRESS
                    seen["node" if is_ours else "host"].add(packet[1])


def use_volume_from_peer(peer, service, protocol, options):
    """berthctl speaks plain HTTP only on loopback, so the API is relayed to the peer's."""
    port = free_port()
    service.api.command += ["--listen", f"127.0.0.1:{port}"]
    service.api.restart()
    service.volume()
    token = shlex.quote(service.api.token_file.read_text().strip())
    with Relay(port, OWN_ADDRESS) as relay:
        output = peer.run(f"""
            export BERTH_TOKEN={token} BERTH_TENANT=acme BERTH_HOST=h1
            busybox nc -ll -p 7420 -e busybox nc {relay.address.replace(':', ' ')} >&- 2>&- &
            modprobe -a hmac sha256
            mount -t configfs none {CONFIGFS}
            until busybox nc 127.0.0.1 7420 -e true 2>&-; do :; done
            device=$({program("berthctl")} volume map disk --protocol {protocol} {options}) &&
                dd if=/dev/zero of=$device bs=64k count=1 oflag=direct conv=nocreat status=none &&
                dd if=$device of=/dev/null bs=64k count=1 iflag=direct status=none &&
                {program("berthctl")} volume unmap disk && echo done
            kill $!
            for device in cable0 cable1 rxe0 rxe1; do
                mkdir {CONFIGFS}/rdma_cm/$device
                echo 0 >{CONFIGFS}/rdma_cm/$device/ports/1/default_roce_tos
                rmdir {CONFIGFS}/rdma_cm/$device
            done
            umount {CONFIGFS}""")
    assert output == "done\n"


@pytest.mark.host
@OVER_RDMA
def test_the_hosts_packets_have_its_class_and_the_node_answers_in_it(start, peer, protocol):
    service = start(rdma=[OWN_ADDRESS])
    with classes_on_cable() as seen:
        use_volume_from_peer(peer, service, protocol, f"--traffic-class {HOSTS}")
    assert seen == {"host": {HOSTS}, "node": {HOSTS}}


@OVER_RDMA
def test_the_node_sends_in_its_own_class_if_it_has_one(start, peer, protocol):
    service = start(rdma=[OWN_ADDRESS], arguments=["--traffic-class", NODES])
    with classes_on_cable() as seen:
        use_volume_from_peer(peer, service, protocol, f"--traffic-class {HOSTS}")
    assert seen == {"host": {HOSTS}, "node": {NODES}}


@OVER_RDMA
def test_the_nodes_queue_pairs_have_its_ack_timeout_or_else_the_hosts(service):
    queue_pairs = QueuePairs(service)
    service.volume("first").attach("h1").map().unmap()
    # The defaults that docs/fabrics.md gives.
    assert queue_pairs.ack_timeouts() == {19 if os.uname().release.startswith("6.1.") else 17}
    service.blockd.command += ["--ack-timeout", "15"]
    service.restart()
    queue_pairs.forget()
    service.volume("second").attach("h2").map().write(bytes(4096))
    assert queue_pairs.ack_timeouts() == {15}


@pytest.mark.host
@OVER_RDMA
def test_a_map_without_a_class_leaves_the_ports_default(configfs, service):
    queue_pairs = QueuePairs(service)
    set_default_class("rxe0", 40)
    service.volume()
    service.map_with_berthctl("disk")
    assert queue_pairs.classes() == {40} and default_class("rxe0") == 40


@pytest.mark.host
def test_without_configfs_a_map_warns_and_the_agent_keeps_trying(service, cleanup):
    service.volume()
    result = subprocess.run(service.berthctl("volume", "map", "disk", f"--traffic-class={HOSTS}"),
                            capture_output=True, text=True, check=True)
    assert "mount -t configfs" in result.stderr and result.stdout.startswith("/dev/rnbd")
    with Agent(service, "--traffic-class", HOSTS) as agent:
        agent.await_log("cannot set the traffic class yet")
        cleanup.enter_context(mounted_configfs())
        wait_until(lambda: default_class("rxe0") == HOSTS, "the class")
        assert agent.log().count("cannot set the traffic class") == 1


@pytest.mark.host
@OVER_RDMA
def test_the_agents_volumes_have_its_class_also_after_a_reconnect(configfs, service, protocol):
    queue_pairs = QueuePairs(service)
    with Agent(service, "--traffic-class", HOSTS) as agent:
        _, device = agent.attach(service.volume(), protocol=protocol)
        assert queue_pairs.classes() == {HOSTS}
        service.blockd.stop()
        queue_pairs.forget()
        service.blockd.start()
        device.write(bytes(4096))
        assert queue_pairs.classes() == {HOSTS}


@pytest.mark.host
def test_the_agent_gives_its_class_to_a_device_that_is_added_again(configfs, start, cleanup):
    service = start(rdma=[], arguments=["--nbd", "127.0.0.1"])
    kernel.run("ip", "link", "add", "late", "up", "type", "dummy")
    cleanup.callback(kernel.run, "ip", "link", "delete", "late")
    with Agent(service, "--traffic-class", HOSTS) as agent:
        kernel.run("rdma", "link", "add", "card", "type", "rxe", "netdev", "late")
        wait_until(lambda: default_class("card") == HOSTS, "the class")
        # The agent is to see the same names before and after.
        with agent.frozen():
            kernel.run("rdma", "link", "delete", "card")
            kernel.run("rdma", "link", "add", "card", "type", "rxe", "netdev", "late")
        wait_until(lambda: default_class("card") == HOSTS, "the class, again")
        kernel.run("rdma", "link", "delete", "card")


@pytest.mark.host
@pytest.mark.one_kernel
def test_the_csi_drivers_volumes_have_its_class_beside_an_agent_without(configfs, service):
    queue_pairs = QueuePairs(service)
    with Cluster(service) as cluster, Agent(service) as agent:
        volume = cluster.claim("data", csi.block())
        node = cluster.node("h1", "--traffic-class", HOSTS)
        with agent.frozen():
            volume.use_on(node)
        volume.leave()
    assert queue_pairs.classes() == {HOSTS}


def examine_host(folder):
    command = [program("berthctl"), "doctor", "host", "--json", "--config-dir", folder]
    findings = json.loads(subprocess.run(command, capture_output=True).stdout)["findings"]
    return ["{check} {result}: {detail}".format(**each) for each in findings]


@pytest.mark.host
@pytest.mark.one_kernel
def test_doctor_reads_the_ports_and_leaves_them_as_they_are(configfs, folder, cleanup):
    (folder / "agent.conf").write_text(f"traffic_class = {HOSTS}\n")
    set_default_class("rxe0", HOSTS)
    found = examine_host(folder)
    assert "class ok: rxe0/1 connects in class 106, which is DSCP 26" in found
    assert any(each.startswith("class warning: rxe1/1 connects in class 0,") for each in found)
    assert not [each for each in found if each.startswith("pfc")]
    assert not list((CONFIGFS / "rdma_cm").iterdir()) and default_class("rxe1") == 0

    # Passed off as InfiniBand, the port is asked through libibverbs.
    (folder / "layer").write_text("InfiniBand\n")
    link_layer = pathlib.Path("/sys/class/infiniband/rxe1/ports/1/link_layer")
    kernel.run("mount", "--bind", folder / "layer", link_layer)
    cleanup.callback(kernel.run, "umount", link_layer)
    assert "mtu ok: rxe1/1 has an active MTU of 4096" in examine_host(folder)
    kernel.run("ip", "link", "set", "roce1", "mtu", 2200)
    cleanup.callback(kernel.run, "ip", "link", "set", "roce1", "mtu", 9000)
    assert any(each.startswith("mtu warning: rxe1/1 has an active MTU of 2048")
               for each in examine_host(folder))


@pytest.mark.host
@pytest.mark.one_kernel
@pytest.mark.parametrize("protocol", ["nvme-rdma"])
def test_the_bench_connects_in_the_hosts_class(service, protocol):
    service.tenant("acme")
    queue_pairs = QueuePairs(service)
    report = json.loads(kernel.run(*service.berthctl(
        "bench", "--protocol", protocol, "--traffic-class", HOSTS, "--size", "4MiB",
        "--duration", "1s", "--json")))
    assert queue_pairs.classes() == {report["traffic_class"]} == {HOSTS}
