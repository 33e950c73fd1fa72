"""The node's settings for NVMe over TCP, and its start and stop."""

import socket
import subprocess

import pytest

from harness import kernel
from harness.daemons import PATIENCE_SECONDS, Blockd, free_port
from harness.nvme_commands import READ, WRITE, blocks
from harness.nvme_tcp import Connection, Queue
from harness.rest import Client

DATA = b"d" * 4096


def failure_of(command, status):
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == status
    return result.stderr.splitlines()[-1]


def listening_on(*addresses):
    return [f"--nvme-tcp={address}" for address in addresses]


@pytest.mark.parametrize("words, message", [
    (listening_on("server"), "'server'"),
    (listening_on("127.0.0.1:65536"), "'127.0.0.1:65536'"),
    (listening_on("unix:/a"), "'unix:/a'"),
    (listening_on("0.0.0.0"), "--nvme-tcp"),
    (listening_on("[::]"), "--nvme-tcp"),
    (listening_on("127.0.0.1,tls=off"), "tls=optional"),
    (listening_on("127.0.0.1:1", "127.0.0.1:2"), "--nvme-tcp"),
    (listening_on(*(f"127.0.0.{number}" for number in range(1, 8))), "--nvme-tcp"),
    (["--nvme-tcp-connections", "0"], "--nvme-tcp-connections")])
def test_a_bad_setting(folder, words, message):
    assert message in failure_of(Blockd(folder).command + words, 2)


def test_an_address_that_is_taken(folder):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = "%s:%d" % holder.getsockname()
        assert address in failure_of(Blockd(folder, arguments=listening_on(address)).command, 1)


def test_the_node_reports_its_listeners(folder):
    port = free_port()
    arguments = listening_on(f"127.0.0.1:{port}", f"127.0.0.2:{port},tls=required")
    with Blockd(folder, arguments=[*arguments, "--queue-depth", 64]) as node:
        assert Client(node.address).get("/v1/node")["nvme_tcp"] == [
            {"address": address, "port": port, "up": True, "max_io_bytes": 131072,
             "max_commands": 8 * 64, "tls": tls}
            for address, tls in (("127.0.0.1", "optional"), ("127.0.0.2", "required"))]
        assert f"serving NVMe over TCP on 127.0.0.2:{port}, with TLS required" in node.log()


def test_a_node_without_rdma_needs_little_locked_memory(service, attachment, connect):
    service.blockd.command[:0] = ["prlimit", f"--memlock={1 << 20}", *kernel.UNPRIVILEGED]
    service.restart()
    with Queue(attachment.nvme) as admin:
        assert (admin.join().enable().ask_for_queues(8), admin.depth()) == (8, 128)
    queue = connect(attachment.nvme, 128).io
    queue.write(DATA * 32)
    assert queue.read(131072) == DATA * 32


def test_a_stop_drops_throttled_writes_for_the_host_to_repeat(service, connect):
    volume = service.volume(qos={"write_iops": {"limit": 1}})
    queue, places = connect(volume.attach().nvme, 12).io, {}
    for offset in range(0, 10 * 4096, 4096):
        queue.start(WRITE, 1, blocks(offset, 4096), data=DATA)
        places[queue.last_id] = offset
    answers = [queue.finish()]
    service.blockd.stop()
    answers += iter(queue.finish, None)
    for answer in answers:
        assert answer.status == 0 and volume.stored(4096, places[answer.id]) == DATA


def test_a_stop_does_not_wait_for_hosts_that_stall(service, attachment, cleanup, connect):
    nvme = attachment.nvme
    cleanup.enter_context(Connection(nvme["paths"][0])).send(b"\x16\x03\x01")
    cleanup.enter_context(Queue(nvme)).connect()
    owing, deaf = connect(nvme).io, connect(nvme, 128, source="127.0.0.9", psk=True).io
    owing.start(WRITE, 1, blocks(0, 4096), data=DATA, by_r2t=True)
    owing.send(owing.data_for(owing.await_r2t())[:-1])
    deaf.send(b"".join(deaf.prepare(READ, 1, blocks(0, 131072), size=131072) for _ in range(127)))
    assert deaf.finish().status == 0
    service.blockd.stop()
    assert owing.finish() is None and attachment.volume.allocated() == 0


@pytest.mark.invariant(3)
def test_a_killed_node_returns_on_its_port_with_what_it_has_acknowledged(service, attachment,
                                                                         connect):
    queue = connect(attachment.nvme, psk=True).io
    queue.write(DATA * 8)
    service.blockd.kill()
    assert queue.finish() is None
    service.blockd.start()
    assert connect(attachment.nvme, psk=True).io.read(32768) == DATA * 8
