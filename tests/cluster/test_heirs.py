"""Which node takes over volumes in Ceph. The nodes are simulated, so as to have RDMA listeners."""

import socket
import threading
import time

import pytest

from api.cloud import VOLUMES
from api.fake_node import TCP_CREDENTIAL, TCP_LISTENER
from cluster.simulated import SimulatedNodes
from harness.daemons import wait_until
from harness.service import MIB

LISTENERS = {
    "rnbd": {"rdma": [{"address": "ip:192.0.2.1", "port": 1234, "keys": "plain", "up": True}]},
    "rnbd-down": {
        "rdma": [{"address": "ip:192.0.2.1", "port": 1234, "keys": "plain", "up": False}]},
    "nvme-rdma": {"nvme": [{"address": "192.0.2.1", "port": 4420, "up": True,
                            "max_io_bytes": 131072, "max_commands": 128}]},
    "nvme-tcp": {"nvme_tcp": [TCP_LISTENER]},
    "tcp-local": {"nvme_tcp": [TCP_LISTENER | {"address": "127.0.0.1"}]},
    "tcp-down": {"nvme_tcp": [TCP_LISTENER | {"up": False},
                              TCP_LISTENER | {"address": "::1"}]},
    "tcp-tls": {"nvme_tcp": [TCP_LISTENER | {"up": False},
                             TCP_LISTENER | {"address": "192.0.2.2", "tls": "required"}]},
    "nbd": {"nbd": [{"host": "127.0.0.1", "port": 10809, "tls": "optional"}]},
    "nbd-tls": {"nbd": [{"host": "127.0.0.1", "port": 10809, "tls": "required"}]},
    "nbd-public": {"nbd": [{"host": "192.0.2.1", "port": 10809, "tls": "required"}]},
    "nbd-unix": {"nbd": [{"path": "/run/berth/nbd.sock", "tls": "optional"}]},
}
GRACE_SECONDS = 3 + 30
CREDENTIAL = {"generation": 1, "name": "s", "spent": False, "expires_at": 1 << 32} | TCP_CREDENTIAL


class Cluster:
    """Each node has more free space than those before it, and so is the first choice."""

    def __init__(self, fleet, simulated):
        self.fleet, self.operator, self.simulated = fleet, fleet.operator, simulated

    def add(self, *listeners, iops=None, shared_id="ceph/1"):
        node = self.simulated.add(versions=(1, 2))
        serve, free_bytes = node.serve, len(self.simulated.nodes) << 40

        def answer(path, body):
            reply = CREDENTIAL if path.endswith("/credential") else serve(path, body)
            if "pools" in reply:
                reply["pools"][0] |= {"shared_id": shared_id, "free_bytes": free_bytes,
                                      "health": node.health}
                reply |= {"rdma": [], "nvme": [], "nbd": []}
                for name in node.listeners:
                    reply |= LISTENERS[name]
            return reply

        node.listeners, node.health, node.serve = listeners, "ok", answer
        node.pool_route = f"/v1/pools/default?node={node.id}"
        wait_until(lambda: self.operator.get(node.pool_route)["free_bytes"] == free_bytes, "news")
        if iops:
            self.set_capacity(node, iops)
        return node

    def relocate(self, node, address):
        """To the API, another IP address is another machine."""
        node.close()
        node.server.socket = self.simulated.context.wrap_socket(
            socket.create_server((address, 0)), server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=node._accept, daemon=True).start()
        self.operator.expect(200, "POST", "/v1/nodes", {
            "id": node.id, "pin": node.pin, "name": f"s-{node.id[4:]}",
            "address": f"{address}:{node.server.socket.getsockname()[1]}"})

    def set_health(self, node, health):
        node.health = health
        wait_until(lambda: self.operator.get(node.pool_route)["health"] == health, "news")

    def await_refusal(self, node, reason):
        self.fleet.api.await_log(f"not even to {node.id}: {reason}")

    def set_capacity(self, node, iops):
        self.operator.expect(200, "PATCH", node.pool_route, {"capacity": {"iops": iops}})

    def volume(self, node, name, protocol=None, reserves=None, tenant="acme", host="h1"):
        """Returns its route."""
        self.fleet.tenant(tenant)
        volumes = VOLUMES.replace("acme", tenant)
        self.operator.create(volumes, name=name, size_bytes=MIB, node=node.id,
                             qos={"iops": {"reservation": reserves}} if reserves else {})
        if protocol:
            self.operator.create(f"{volumes}/{name}/attachments", protocol=protocol,
                                 **({"host": host} if host else {}))
        return f"{volumes}/{name}"

    def report(self, host, *protocols, **flags):
        self.operator.request("POST", "/v1/hosts", {"name": host})
        self.operator.expect(204, "PUT", f"/v1/hosts/{host}/abilities",
                             {"protocols": protocols, "nvme_authentication": True} | flags)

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
    protocols = ("rnbd", "nvme-rdma", "nvme-tcp", "nbd")
    dead = cluster.add(*protocols, iops=1000)
    heirs = {protocol: cluster.add(protocol) for protocol in protocols}
    roomy, booked = cluster.add(iops=1000), cluster.add("rnbd-down", "nbd-unix", iops=1000)
    cluster.volume(booked, "ballast", reserves=600)
    routes = {cluster.volume(dead, "disk", protocol, tenant=protocol): heir.id
              for protocol, heir in heirs.items()}
    routes[cluster.volume(dead, "disk", reserves=600, tenant="gold")] = roomy.id
    cluster.kill(dead)
    assert {route: cluster.await_departure(route, dead) for route in routes} == routes


@pytest.mark.long_tail
def test_volumes_return_from_a_flawed_node_only_if_no_attachment_works_there(cluster):
    first = cluster.add("rnbd", "nbd", iops=1000)
    partial, bare = cluster.add("nbd"), cluster.add()
    cluster.volume(first, "served", "nbd", reserves=600)
    mixed = cluster.volume(first, "stranded", "rnbd")
    stranded = cluster.volume(first, "stranded", "rnbd", tenant="rival")
    cluster.kill(first)
    assert cluster.await_departure(mixed, first) == partial.id
    assert cluster.await_departure(stranded, first) == bare.id
    cluster.fleet.api.await_log("better one: Hosts cannot reach it with the protocol 'rnbd'")
    first.serve = first.serve_alive
    assert cluster.await_departure(stranded, bare) == first.id
    assert cluster.node_id(mixed) == partial.id
    cluster.drain(partial)
    assert cluster.await_departure(mixed, partial) == first.id


@pytest.mark.long_tail
def test_a_link_that_is_down_moves_no_working_attachment_and_each_tenant_waits(cluster):
    old, new = cluster.add("rnbd", "nvme-rdma", "nbd"), cluster.add("rnbd", "nvme-rdma")
    guest = cluster.volume(old, "guest", "nbd")
    for name in "ab":
        cluster.volume(old, name, "rnbd")
    early = cluster.volume(old, "disk", "rnbd", tenant="early")
    late = cluster.volume(old, "disk", "nvme-rdma", tenant="late")
    old.listeners = ("rnbd-down", "nvme-rdma", "nbd")
    heartbeats = old.calls["heartbeat"]
    wait_until(lambda: old.calls["heartbeat"] > heartbeats + 6, "the first wait to be under way")
    old.listeners, start = ("rnbd-down", "nbd"), time.monotonic()
    assert cluster.await_departure(early, old) == cluster.await_departure(late, old) == new.id
    assert time.monotonic() - start >= GRACE_SECONDS
    assert cluster.node_id(guest) == old.id


@pytest.mark.long_tail
def test_the_wait_for_a_node_that_has_lost_ceph_starts_anew_after_a_common_outage(cluster):
    old, new = cluster.add("nbd"), cluster.add("nbd")
    route = cluster.volume(old, "disk", "nbd")
    cluster.set_health(old, "failed")
    cluster.fleet.api.await_log(f"leave the node {old.id} in {GRACE_SECONDS} s")
    cluster.set_health(new, "failed")
    heartbeats = old.calls["heartbeat"]
    wait_until(lambda: old.calls["heartbeat"] > heartbeats + 6, "the outage to last")
    start = time.monotonic()
    cluster.set_health(new, "ok")
    assert cluster.await_departure(route, old) == new.id
    assert time.monotonic() - start >= GRACE_SECONDS


def test_a_drain_counts_only_nbd_listeners_that_the_clients_can_use(cluster):
    old, new = cluster.add("nbd"), cluster.add("nbd")
    cluster.relocate(new, "127.0.0.2")
    guest = cluster.volume(old, "disk", "nbd", host=None)
    mapped = cluster.volume(old, "disk", "nbd", tenant="mapped")
    cluster.drain(old)
    cluster.await_refusal(new, "Hosts cannot reach it with the protocol 'nbd',")
    assert cluster.node_id(guest) == cluster.node_id(mapped) == old.id

    new.listeners = ("nbd-public",)
    assert cluster.await_departure(guest, old) == new.id
    cluster.await_refusal(new, "Hosts cannot reach it with the protocol 'nbd' without TLS")
    cluster.operator.expect(200, "PATCH", new.route, {"state": "cordoned"})
    neighbour = cluster.add("nbd-tls")
    cluster.await_refusal(neighbour, "Hosts cannot reach it with the protocol 'nbd' without TLS")
    assert cluster.node_id(mapped) == old.id
    neighbour.listeners = ("nbd",)
    assert cluster.await_departure(mapped, old) == neighbour.id


def test_a_drain_counts_only_tcp_listeners_that_the_hosts_can_use(cluster):
    old, new = cluster.add("nvme-tcp"), cluster.add("tcp-down")
    cluster.report("modern", "nvme-tcp", nvme_tls=True)
    modern = cluster.volume(old, "disk", "nvme-tcp", host="modern")
    unknown = cluster.volume(old, "disk", "nvme-tcp", tenant="unknown")
    cluster.drain(old)
    cluster.await_refusal(new, "Hosts cannot reach it with the protocol 'nvme-tcp',")
    assert cluster.node_id(modern) == cluster.node_id(unknown) == old.id

    new.listeners = ("tcp-tls",)
    assert cluster.await_departure(modern, old) == new.id
    cluster.await_refusal(new, "Hosts cannot reach it with the protocol 'nvme-tcp' without TLS")
    assert cluster.node_id(unknown) == old.id
    new.listeners = ("nvme-tcp",)
    assert cluster.await_departure(unknown, old) == new.id


def test_a_tcp_listener_on_loopback_stands_in_only_on_its_machine(cluster):
    old, far = cluster.add("tcp-local"), cluster.add("tcp-local")
    cluster.relocate(far, "127.0.0.2")
    route = cluster.volume(old, "disk", "nvme-tcp")
    cluster.drain(old)
    cluster.await_refusal(far, "Hosts cannot reach it with the protocol 'nvme-tcp',")
    near = cluster.add("tcp-local")
    assert cluster.await_departure(route, old) == near.id


def test_auto_prefers_a_protocol_that_would_survive_a_failover(cluster):
    def choice(name):
        route = cluster.volume(home, name, "auto")
        return cluster.operator.items(f"{route}/attachments")[0]["protocol"]

    home = cluster.add("rnbd", "nvme-rdma", "nvme-tcp")
    cluster.report("h1", "rnbd", "nvme-rdma", "nvme-tcp")
    cluster.add("nvme-tcp", shared_id="ceph/2")
    cluster.add("tcp-tls")
    assert choice("without-heir") == "rnbd"
    cluster.add("nvme-tcp")
    assert choice("over-tcp") == "nvme-tcp"
    best = cluster.add("nvme-rdma")
    assert choice("over-rdma") == "nvme-rdma"
    cluster.operator.delete(best.route)
    assert choice("after-retirement") == "nvme-tcp"


@pytest.mark.parametrize("event", ["drain", pytest.param("kill", marks=pytest.mark.long_tail)])
def test_lost_volumes_stay_where_they_are(cluster, event):
    old = cluster.add("nbd")
    lost = [cluster.volume(old, "gone", tenant=tenant) for tenant in ("acme", "rival")]
    cluster.set_health(old, "failed")
    cluster.operator.expect(200, "POST", f"/v1/pools/default/abandon?node={old.id}",
                            {"force": True})
    cluster.set_health(old, "ok")
    living, new = cluster.volume(old, "disk"), cluster.add("nbd")
    getattr(cluster, event)(old)
    assert cluster.await_departure(living, old) == new.id
    for volume in map(cluster.operator.get, lost):
        assert (volume["state"], volume["node_id"]) == ("lost", old.id)


def test_a_drain_leaves_what_no_node_could_serve_as_well(cluster):
    old, new = cluster.add("rnbd", "nbd", iops=1000), cluster.add("nbd", iops=500)
    mapped = cluster.volume(old, "disk", "rnbd", tenant="mapped")
    reserved = cluster.volume(old, "disk", "nbd", reserves=600, tenant="gold")
    plain = cluster.volume(old, "disk", "nbd")
    cluster.drain(old)
    assert cluster.await_departure(plain, old) == new.id
    for reason in ("Hosts cannot reach it with the protocol", "Reservations would take 120%"):
        cluster.await_refusal(new, reason)
    assert cluster.node_id(mapped) == cluster.node_id(reserved) == old.id

    new.listeners = ("rnbd", "nbd")
    cluster.set_capacity(new, 1000)
    assert cluster.await_departure(mapped, old) == cluster.await_departure(reserved, old) == new.id


@pytest.mark.long_tail
@pytest.mark.parametrize("shared_id", ["ceph/1", None])
def test_a_detached_volume_is_drained_to_a_node_with_the_same_listeners(cluster, shared_id):
    old, alike, other = (cluster.add(*listeners, shared_id=shared_id)
                         for listeners in [("rnbd", "nbd"), ("rnbd", "nbd"), ("nbd",)])
    route = cluster.volume(old, "disk")
    cluster.drain(old)

    # A move between simulated nodes is given up at once, so the catalog shows it only briefly.
    def targets():
        return [node for node in (alike, other) if node.calls["volumes"] or node.calls["moves"]]

    assert wait_until(targets, "the drain") == [alike]
    if shared_id:
        assert cluster.await_departure(route, old) == alike.id
