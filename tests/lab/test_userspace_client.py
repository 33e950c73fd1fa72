"""The transport's client, against the kernel's server and against ours."""

import errno

import pytest

from harness import kernel, probe
from harness.daemons import wait_until
from harness.service import ADDRESSES


@pytest.fixture(params=["kernel-per-io", "kernel-plain", "berth-per-io", "berth-plain"])
def connect(request, start, loop_disk, cleanup):
    """Opens a session over two paths, and returns the client and a device's ID."""
    server, keys = request.param.split("-", 1)
    if server == "kernel":
        device_path = loop_disk()
        cleanup.enter_context(kernel.rnbd_server(keys == "per-io"))
        line = "sessname=probe" + "".join(f" dest_port=1234 path=ip:{to}" for to in ADDRESSES)
    else:
        attachment = start(rdma=[f"{to},keys={keys}" for to in ADDRESSES]).volume().attach()
        device_path, line = attachment.id, attachment.line

    def open_session(*settings):
        client = cleanup.enter_context(probe.Probe.from_line(line, *settings))
        assert client.call("r", 36, b"\0\0\0\0\2" + bytes(31))[1][:5] == b"\1\0\0\0\2"
        return client, client.open(device_path)
    return open_session


def test_data_verifies_through_a_failover_and_a_reconnect(connect):
    client, device_id = connect("connections=3", "reconnect_ms=500", "heartbeat_ms=200")
    assert client.try_open("/no/such/device")[0] == errno.ENOENT
    client.load(device_id, 100, 16, "cut")
    assert client.stats()[0]["failovers"] > 0
    wait_until(lambda: client.stats()[0]["reconnects"], "the path to come back")

    before = client.stats()[0]["requests"]
    client.load(device_id, 50, 16)
    assert client.stats()[0]["requests"] > before
    assert all(path["connected"] and path["latency_ns"] for path in client.stats())


def sent_by(client, action):
    before = client.stats()
    action()
    return [now["requests"] - then["requests"] for now, then in zip(client.stats(), before)]


@pytest.mark.parametrize("connect", ["kernel-per-io"], indirect=True)
class TestPolicies:
    def test_round_robin_takes_turns(self, connect):
        client, device_id = connect(f"policy={probe.ROUND_ROBIN}")
        assert sent_by(client, lambda: client.load(device_id, 20)) == [20, 20]

    def test_min_inflight_uses_both_paths(self, connect):
        client, device_id = connect(f"policy={probe.MIN_INFLIGHT}")
        assert min(sent_by(client, lambda: client.load(device_id, 20))) >= 4

    def test_min_latency_keeps_to_the_quicker_path(self, connect):
        client, device_id = connect(
            f"policy={probe.MIN_LATENCY}", "heartbeat_ms=1000000")
        wait_until(lambda: all(path["latency_ns"] for path in client.stats()), "heartbeats")
        first, second = (path["latency_ns"] for path in client.stats())
        expected = [40, 0] if first < second else [0, 40]
        assert sent_by(client, lambda: client.load(device_id, 20)) == expected


def test_calls_fail_once_no_path_is_left(service):
    attachment = service.volume().attach()
    with probe.Probe.from_line(attachment.line) as client:
        device_id = client.open(attachment.id)
        assert client.io(device_id, probe.WRITE, 0, 1 << 20)[0] == errno.EMSGSIZE
        client.ask("cut", 0)
        assert client.io(device_id, probe.READ, 0, 512)[0] == errno.ENOTCONN


def test_opening_fails_where_nothing_listens():
    with probe.Probe("name=x", "path=192.0.2.1:4001") as client:
        assert client.greeting == {"errno": errno.ECONNREFUSED}
