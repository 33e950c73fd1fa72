"""Connections and their buffers count against the tenant's quotas, and against the node's limit."""

import pytest

from harness.daemons import wait_until
from harness.nvme_commands import BUSY, FABRICS, SET_PROPERTY, WRITE, blocks
from harness.nvme_tcp import Controller, Queue
from harness.service import MIB
from nvme.tenants import KEYS, NOTHING, set_quota, usage, used

DATA, SHUT_DOWN = b"d" * 4096, 0x464001


def try_controller(nvme):
    """Returns the status that ends its handshake."""
    with Queue(nvme) as admin:
        return admin.connect().status or admin.authenticate()


def leave(host):
    assert host.admin.status(FABRICS, SET_PROPERTY, [0, 0x14, SHUT_DOWN]) == 0
    host.close()


@pytest.mark.invariant(7)
def test_connections_are_charged_to_their_tenant_until_they_go(service, attachment, connect):
    service.volume(tenant="other").attach()
    with Queue(attachment.nvme) as unproved:
        assert unproved.connect().status == 0 and used(service) == NOTHING
    host = connect(attachment.nvme, 128)
    held = used(service)
    assert held == {"sessions": 1, "queue_pairs": 2, "memory_regions": 0,
                    "pinned_bytes": held["pinned_bytes"]}
    assert 131072 < held["pinned_bytes"] <= usage(service)["granted"]["pinned_bytes"]
    assert used(service, "other") == NOTHING

    host.io.write(DATA)
    written = attachment.volume.io()["write"]["total"]
    assert (written["operations"], written["bytes"]) == (1, 4096)
    leave(host)
    wait_until(lambda: used(service) == usage(service)["granted"] == NOTHING, "the grant to end")


def test_each_quota_stops_a_controller_until_there_is_room(service, attachment, connect):
    for key, amount in (("sessions", 0), ("queue_pairs", 1), ("pinned_bytes", 4096)):
        set_quota(service, **dict.fromkeys(KEYS) | {key: amount})
        assert try_controller(attachment.nvme) == BUSY
        refusal = usage(service)["last_refusal"]
        assert (refusal["quota"], refusal["session_id"]) == (key, attachment.session_id)
    volume = service.volume("second")
    assert "pinned_bytes" in volume.client.refused(
        409, "quota_exceeded", "POST", f"{volume.route}/attachments",
        {"host": "h2", "protocol": "nvme-tcp"})

    set_quota(service, sessions=1, queue_pairs=4, memory_regions=0, pinned_bytes=None)
    with Queue(attachment.nvme) as admin:
        assert admin.join().enable().ask_for_queues(8) == 3
    connect(attachment.nvme).io.write(DATA)


def test_queues_are_shallower_where_memory_is_short(service, cleanup):
    set_quota(service, pinned_bytes=2 * MIB)
    nvme = service.volume().attach().nvme
    admin = cleanup.enter_context(Queue(nvme)).join().enable()
    assert admin.ask_for_queues(8) == 1 and 4 <= admin.depth() < 128
    queue = cleanup.enter_context(Queue(nvme, 1, admin.depth())).join(admin.controller)
    queue.write(DATA * 32)
    assert used(service)["pinned_bytes"] <= 2 * MIB


def test_a_grant_outlasts_a_restart_and_a_lowered_quota(service, attachment, connect):
    late = service.volume("late").attach("h2")
    connect(attachment.nvme).io.write(DATA)
    granted = usage(service)["granted"]
    set_quota(service, **NOTHING)
    service.restart()
    assert used(service) == NOTHING and usage(service)["granted"] == granted
    assert try_controller(late.nvme) == BUSY
    assert connect(attachment.nvme).io.read(4096) == DATA
    attachment.detach()
    wait_until(lambda: usage(service)["granted"] == NOTHING, "the grant to end")


def test_the_node_admits_only_so_many_connections(start, connect):
    service = start(arguments=["--nvme-tcp-connections", 4])
    attachments = [service.volume(tenant=name).attach() for name in "abc"]
    hosts = [connect(each.nvme) for each in attachments[:2]]
    assert try_controller(attachments[2].nvme) == BUSY
    leave(hosts[0])
    wait_until(lambda: try_controller(attachments[2].nvme) == 0, "room for a controller")


def test_queues_and_depth_keep_the_wait_under_a_limit_short(start):
    service = start(["", ""])
    for name, qos, queues, depth in (
            ("free", None, 8, 128), ("few", {"iops": {"limit": 30}}, 1, 128),
            ("shallow", {"write_bytes_per_second": {"limit": MIB}}, 1, 60),
            ("least", {"write_bytes_per_second": {"limit": 4096}}, 1, 4)):
        volume = service.volume(name, MIB, **{"qos": qos} if qos else {})
        attachment = volume.attach()
        assert [warning["code"] for warning in attachment.body.get("warnings", [])] == (
            ["nvme_wait"] if name == "least" else [])
        with Queue(attachment.nvme) as admin:
            assert (admin.join().enable().ask_for_queues(64), admin.depth()) == (queues, depth)

    # Linux sizes its tags for good, once it has an IO queue.
    Controller(attachment.nvme, 4).close()
    volume.set_qos(None)
    with Queue(attachment.nvme) as admin:
        assert admin.join().depth() == 4


@pytest.mark.invariant(6)
def test_throttled_writes_wait_and_hold_up_nothing_else(service, connect):
    volume = service.volume(size=MIB, qos={"write_iops": {"limit": 1}})
    host = connect(volume.attach().nvme, 8)
    for place in range(6):
        host.io.start(WRITE, 1, blocks(4096 * place, 4096), data=DATA)
    host.io.await_reading()
    assert host.admin.depth()
    connect(service.volume(tenant="other").attach().nvme).io.write(DATA)
    volume.set_qos(None)
    assert [host.io.finish().status for _ in range(6)] == [0] * 6
    assert host.io.read(6 * 4096) == 6 * DATA
