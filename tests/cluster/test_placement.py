"""Where volumes go, and what a change costs with many nodes."""

import collections

import pytest

from api.cloud import TENANT, VOLUMES
from cluster.simulated import SimulatedNodes
from harness.daemons import wait_until
from harness.service import MIB

GIB = 1 << 30


def place(fleet, name, size=MIB, **fields):
    return fleet.tenant("acme").create(VOLUMES, name=name, size_bytes=size, **fields)["node_id"]


def test_volumes_go_by_pool_zone_and_free_space(fleet, folder):
    a, b = fleet.add_node("--zone", "east"), fleet.add_node("--zone", "east")
    c = fleet.add_node("--zone", "west", arguments=["--pool", f"fast={folder}/fast"])
    admin = fleet.tenant("acme")
    spread = collections.Counter(place(fleet, f"v{i}", 1024 * GIB) for i in range(6))
    assert spread == {a.id: 2, b.id: 2, c.id: 2}
    assert {place(fleet, f"e{i}", 1024 * GIB, zone="east") for i in range(2)} == {a.id, b.id}
    assert place(fleet, "f", pool="fast") == c.id
    assert admin.get(f"{VOLUMES}/f")["zone"] == "west"
    assert [each["name"] for each in admin.items(f"{VOLUMES}?node_id={c.id}&pool=fast")] == ["f"]

    wanted = {"name": "x", "size_bytes": MIB}
    admin.refused(404, "not_found", "POST", VOLUMES, wanted | {"pool": "fast", "zone": "east"})
    admin.refused(404, "not_found", "POST", VOLUMES, wanted | {"pool": "slow"})
    admin.refused(403, "forbidden", "POST", VOLUMES, wanted | {"node": "n1"})
    admin.refused(409, "name_taken", "POST", VOLUMES, wanted | {"name": "f", "zone": "east"})
    assert [room["pool"] for room in admin.items(f"{TENANT}/capacity")] == ["default", "fast"]
    assert [room["pool"] for room in admin.items(f"{TENANT}/capacity?zone=east")] == ["default"]


def test_a_full_promise_or_reservation_sends_a_volume_elsewhere(fleet):
    a, b = fleet.add_nodes(2)
    fleet.tenant("acme")
    operator = fleet.operator
    operator.refused(400, "invalid_request", "GET", "/v1/pools/default")
    for node in (a, b):
        operator.expect(200, "PATCH", f"/v1/pools/default?node={node.label}",
                        {"capacity": {"iops": 1000}})
    fleet.volume_on(b, "ballast", 4096 * GIB)
    reserving = {"size_bytes": MIB, "qos": {"iops": {"reservation": 600}}}
    assert [operator.create(VOLUMES, name=name, **reserving)["node_id"] for name in "xy"] == [
        a.id, b.id]
    operator.refused(409, "reservation_exceeded", "POST", VOLUMES, reserving | {"name": "z"})
    assert operator.get(f"{TENANT}/usage")["volumes"] == 3

    operator.expect(200, "PATCH", "/v1/pools/default?node=n1", {"overcommit_ratio": 1})
    assert place(fleet, "large", 2048 * GIB) == b.id


@pytest.mark.invariant(9)
def test_a_huge_empty_volume_does_not_send_all_others_to_a_small_node(fleet):
    with SimulatedNodes(fleet) as simulated:
        large, _ = simulated.add(free_bytes=8192 * GIB), simulated.add(free_bytes=1024 * GIB)
        assert fleet.tenant("hog").create(
            "/v1/tenants/hog/volumes", name="huge", size_bytes=1 << 50)["node_id"] == large.id
        assert {place(fleet, f"v{i}", 512 * GIB) for i in range(8)} == {large.id}

        large.free_bytes = 512 * GIB
        wait_until(lambda: fleet.operator.get(
            f"/v1/pools/default?node={large.id}")["free_bytes"] == 512 * GIB, "the heartbeat")
        assert place(fleet, "late") != large.id


def test_a_cordoned_node_takes_only_copies_of_what_it_has(fleet):
    a, b = fleet.add_nodes(2)
    disk = fleet.volume_on(a)
    a.set_state("cordoned")
    assert {place(fleet, f"v{i}", 1024 * GIB) for i in range(3)} == {b.id}
    assert place(fleet, "clone", 64 * MIB, source={"volume": disk.name}) == a.id
    b.set_state("cordoned")
    fleet.operator.refused(503, "node_unavailable", "POST", VOLUMES,
                           {"name": "x", "size_bytes": MIB})
    a.set_state("active")
    assert place(fleet, "x") == a.id


def test_a_change_takes_as_many_messages_with_many_nodes_as_with_few(fleet):
    def cost(tenant):
        admin, before = fleet.tenant(tenant), simulated.messages()
        volume = f"/v1/tenants/{tenant}/volumes/disk"
        fleet.operator.create("/v1/qos-policies", name=tenant, qos={"iops": {"limit": 100}})
        admin.create(f"/v1/tenants/{tenant}/volumes", name="disk", size_bytes=MIB,
                     qos_policy=tenant)
        attachment = admin.create(f"{volume}/attachments", protocol="nbd")
        fleet.operator.expect(200, "PATCH", f"/v1/qos-policies/{tenant}", {"qos": None})
        admin.delete(f"{volume}/attachments/{attachment['id']}")
        admin.delete(volume)
        fleet.await_reconciler()
        return simulated.messages() - before

    with SimulatedNodes(fleet) as simulated:
        simulated.add()
        with_one = cost("first")
        for _ in range(40):
            simulated.add()
        assert cost("second") == with_one > 0
