"""Which node takes over volumes in Ceph. The nodes are simulated, so as to have RDMA listeners."""

import pytest

from api.cloud import VOLUMES
from cluster.simulated import SimulatedNodes
from harness.daemons import wait_until
from harness.service import MIB

LISTENERS = {
    "rnbd": {"rdma": [{"address": "ip:192.0.2.1", "port": 1234, "keys": "plain", "up": True}]},
    "rnbd-down": {
        "rdma": [{"address": "ip:192.0.2.1", "port": 1234, "keys": "plain", "up": False}]},
    "nvme-rdma": {"nvme": [{"address": "192.0.2.1", "port": 4420, "up": True,
                            "max_io_bytes": 131072, "max_commands": 128}]},
    "nbd": {"nbd": [{"host": "127.0.0.1", "port": 10809, "tls": "optional"}]},
    "nbd-unix": {"nbd": [{"path": "/run/berth/nbd.sock", "tls": "optional"}]},
}
CREDENTIAL = {"generation": 1, "name": "s", "spent": False, "expires_at": 1 << 32,
              "subsystem_nqn": "nqn.s", "host_nqn": "nqn.h", "secrets": None}


class Cluster:
    """Each node has more free space than those before it, and so is the first choice."""

    def __init__(self, fleet, simulated):
        self.fleet, self.operator, self.simulated = fleet, fleet.operator, simulated

    def add(self, *listeners, iops=None, shared_id="ceph/1"):
        node = self.simulated.add()
        serve, free_bytes = node.serve, len(self.simulated.nodes) << 40

        def answer(path, body):
            reply = CREDENTIAL if path.endswith("/credential") else serve(path, body)
            if "pools" in reply:
                reply["pools"][0] |= {"shared_id": shared_id, "free_bytes": free_bytes}
                reply |= {"rdma": [], "nvme": [], "nbd": []}
                for name in node.listeners:
                    reply |= LISTENERS[name]
            return reply

        node.listeners, node.serve = listeners, answer
        node.pool_route = f"/v1/pools/default?node={node.id}"
        wait_until(lambda: self.operator.get(node.pool_route)["free_bytes"] == free_bytes, "news")
        if iops:
            self.set_capacity(node, iops)
        return node

    def set_capacity(self, node, iops):
        self.operator.expect(200, "PATCH", node.pool_route, {"capacity": {"iops": iops}})

    def volume(self, node, name, protocol=None, reserves=None, tenant="acme"):
        """Returns its route."""
        self.fleet.tenant(tenant)
        volumes = VOLUMES.replace("acme", tenant)
        self.operator.create(volumes, name=name, size_bytes=MIB, node=node.id,
                             qos={"iops": {"reservation": reserves}} if reserves else {})
        if protocol:
            self.operator.create(f"{volumes}/{name}/attachments", protocol=protocol, host="h1")
        return f"{volumes}/{name}"

    def drain(self, node):
        self.operator.expect(200, "PATCH", node.route, {"state": "draining"})

    def kill(self, node):
        def hang_up(*_):
            raise ConnectionResetError
        node.serve, node.serve_alive = hang_up, node.serve

    def node_id(self, route):
        return self.operator.get(route)["node_id"]

    def await_departure(self, route, node):
        """Returns the ID of its next node."""
        return wait_until(lambda: (now := self.node_id(route)) != node.id and now, "the handover")


@pytest.fixture
def cluster(start_fleet):
    with SimulatedNodes(fleet := start_fleet(timeout="3s")) as simulated:
        yield Cluster(fleet, simulated)


def test_each_tenant_fails_over_to_a_node_with_its_listener_and_room(cluster):
    dead = cluster.add("rnbd", "nvme-rdma", "nbd", iops=1000)
    heirs = {protocol: cluster.add(protocol) for protocol in ("rnbd", "nvme-rdma", "nbd")}
    roomy, booked = cluster.add(iops=1000), cluster.add("rnbd-down", "nbd-unix", iops=1000)
    cluster.volume(booked, "ballast", reserves=600)
    routes = {cluster.volume(dead, "disk", protocol, tenant=protocol): heir.id
              for protocol, heir in heirs.items()}
    routes[cluster.volume(dead, "disk", reserves=600, tenant="gold")] = roomy.id
    cluster.kill(dead)
    assert {route: cluster.await_departure(route, dead) for route in routes} == routes


@pytest.mark.long_tail
def test_a_failover_takes_a_flawed_node_until_one_serves_all_attachments(cluster):
    first = cluster.add("rnbd", "nbd", iops=1000)
    partial, _ = cluster.add("nbd"), cluster.add()
    cluster.volume(first, "served", "nbd", reserves=600)
    route = cluster.volume(first, "stranded", "rnbd")
    cluster.kill(first)
    assert cluster.await_departure(route, first) == partial.id
    cluster.fleet.api.await_log("better one: Hosts cannot reach it with the protocol 'rnbd'")
    first.serve = first.serve_alive
    assert cluster.await_departure(route, partial) == first.id


def test_a_drain_leaves_what_no_node_could_serve_as_well(cluster):
    old, new = cluster.add("rnbd", "nbd", iops=1000), cluster.add("nbd", iops=500)
    mapped = cluster.volume(old, "disk", "rnbd", tenant="mapped")
    reserved = cluster.volume(old, "disk", "nbd", reserves=600, tenant="gold")
    plain = cluster.volume(old, "disk", "nbd")
    cluster.drain(old)
    assert cluster.await_departure(plain, old) == new.id
    for reason in ("Hosts cannot reach it with the protocol", "Reservations would take 120%"):
        cluster.fleet.api.await_log(f"not even to {new.id}: {reason}")
    assert cluster.node_id(mapped) == cluster.node_id(reserved) == old.id

    new.listeners = ("rnbd", "nbd")
    cluster.set_capacity(new, 1000)
    assert cluster.await_departure(mapped, old) == cluster.await_departure(reserved, old) == new.id


@pytest.mark.long_tail
@pytest.mark.parametrize("shared_id", ["ceph/1", None])
def test_a_detached_volume_is_drained_to_a_node_with_the_same_listeners(cluster, shared_id):
    old, alike, _ = (cluster.add(*listeners, shared_id=shared_id)
                     for listeners in [("rnbd", "nbd"), ("rnbd", "nbd"), ("nbd",)])
    route = cluster.volume(old, "disk")
    cluster.drain(old)

    def target():
        moves = cluster.fleet.sql("SELECT to_node_id FROM moves")
        return moves[0][0] if moves else (now := cluster.node_id(route)) != old.id and now

    assert wait_until(target, "the drain") == alike.id
