"""A load balancer learns the truth from /readyz, whatever else arrives without a token."""

import contextlib
import statistics
import time

import pytest

from api.cloud import VOLUMES, Cloud
from api.fake_node import SlowNode
from api.flood import Flood, encode
from harness import rest
from harness.daemons import Api, free_port, wait_until
from harness.sockets import allow_many_descriptors, is_readable

PROBE = encode(None, "GET", "/readyz")
WAITING_PROBES, CHECKS_PER_SECOND = 64, 100


@pytest.fixture
def slow(folder):
    """All clients have one address, as behind a proxy."""
    with SlowNode(folder) as node, Api(folder, node.socket, f"127.0.0.1:{free_port()}") as api:
        cloud = Cloud(api, node)
        cloud.balancer = rest.Client(api.address, None)
        yield cloud
        node.answers.set()


@pytest.mark.invariant(9)
@pytest.mark.parametrize("token, path, status", [
    (None, "/v1/tenants", 401), ("wrong", "/v1/tenants", 401), (None, "/nothing", 404),
    (None, "/readyz?unknown=1", 400)])
def test_a_probe_is_not_held_back_with_a_flood_from_its_address(slow, token, path, status):
    connections = 500
    with Flood(slow.api.address, [encode(token, "GET", path)], connections) as flood:
        def refusals_during_probe():
            before = flood.statuses[status]
            assert slow.balancer.get("/readyz") == {"ready": True}
            return flood.statuses[status] - before

        flood.await_answers(status, 2 * connections)
        passed = [refusals_during_probe() for _ in range(9)]
    # Held back with the flood, each would have come after an answer to every connection.
    assert statistics.median(passed) < connections / 4


@pytest.mark.invariant(9)
def test_probes_of_a_silent_node_get_no_429_and_few_of_them_wait(slow):
    allow_many_descriptors()
    slow.balancer.get("/readyz")
    slow.node.answers.clear()
    with contextlib.ExitStack() as streams:
        probes = [streams.enter_context(rest.connect(slow.api.address)) for _ in range(200)]
        for probe in probes:
            probe.sendall(PROBE)
        wait_until(lambda: sum(map(is_readable, probes)) >= len(probes) - WAITING_PROBES,
                   "the probes beyond the bound to be answered")
        assert slow.admin.items(VOLUMES) == []
        assert slow.balancer.get("/openapi.yaml")
        slow.node.answers.set()
        assert {probe.recv(12) for probe in probes} == {b"HTTP/1.1 200"}


@pytest.mark.invariant(9)
def test_a_flood_of_probes_shares_few_checks_and_sees_each_change(slow):
    began, slow.node.asked = time.monotonic(), 0
    with Flood(slow.api.address, [PROBE], 300) as flood:
        flood.await_answers(200, 1000)
        assert slow.node.asked <= (time.monotonic() - began) * CHECKS_PER_SECOND + 2
        slow.add_volume()
        slow.node.stop()
        flood.await_answers(503, 300)
        slow.balancer.refused(503, "node_unavailable", "GET", "/readyz")
        slow.node.start()
        flood.await_answers(200, 300)
    assert set(flood.statuses) == {200, 503}


def test_each_probe_sees_the_change_just_before_it(slow):
    for _ in range(10):
        slow.node.pools = []
        slow.balancer.refused(503, "node_unavailable", "GET", "/readyz")
        slow.node.pools = ["default"]
        slow.balancer.get("/readyz")
