"""QoS settings, policies and reservations in the API."""

import pytest

from api.cloud import MIB, TENANT, VOLUMES, attachments_of
from harness.daemons import wait_until
from harness.threads import at_once

GIB = 1024 * MIB
DISK, POOL, POLICIES = f"{VOLUMES}/disk", "/v1/pools/default", "/v1/qos-policies"


def patch(client, route, **fields):
    return client.expect(200, "PATCH", route, fields)


def reserving(iops):
    return {"iops": {"reservation": iops}}


def reserved(cloud):
    return cloud.operator.get(POOL)["reserved_percent"]


def test_a_patch_merges_and_null_removes(cloud):
    qos = {"iops": {"limit": 100, "burst": 200}, "read_bytes_per_second": {"limit": MIB}}
    body = {"name": "disk", "size_bytes": MIB, "qos": qos}
    volume = cloud.admin.create(VOLUMES, **body)
    assert volume["qos"] == qos and volume["effective_qos"]["iops"]["burst_seconds"] == 1
    assert cloud.admin.expect(200, "POST", VOLUMES, body) == volume
    cloud.admin.refused(409, "name_taken", "POST", VOLUMES, body | {"qos": {}})

    changed = patch(cloud.admin, DISK, qos={"iops": {"limit": 150}, "read_bytes_per_second": None})
    assert changed["qos"] == {"iops": {"limit": 150, "burst": 200}}
    assert patch(cloud.admin, DISK) == changed
    assert patch(cloud.admin, DISK, qos=None)["effective_qos"] == {}


@pytest.mark.parametrize("route", [TENANT, DISK])
def test_a_bad_setting_is_named_and_changes_nothing(cloud, route):
    cloud.add_volume()
    before = cloud.operator.get(route)
    for qos, field in [
        ([], "qos"), ({"iop": {}}, "qos.iop"), ({"weight": 0}, "qos.weight"),
        ({"iops": 5}, "qos.iops"), ({"iops": {"limit": 0}}, "qos.iops.limit"),
        ({"iops": {"limit": 1.5}}, "qos.iops.limit"),
        ({"iops": {"limit": 10**8}}, "qos.iops.limit"),
        ({"iops": {"burst": 5}}, "qos.iops.burst"),
        ({"iops": {"limit": 9, "burst": 5}}, "qos.iops.burst"),
        ({"iops": {"limit": 9, "burst_seconds": 5}}, "qos.iops.burst_seconds"),
        ({"iops": {"limit": 9, "max": 10}}, "qos.iops.max"),
        ({"read_iops": {"reservation": 5}}, "qos.read_iops.reservation"),
    ]:
        assert f"'{field}'" in cloud.operator.refused(
            400, "invalid_request", "PATCH", route, {"qos": qos})
    cloud.operator.refused(404, "not_found", "PATCH", route, {"qos_policy": "none"})
    assert cloud.operator.get(route) == before


def test_what_cannot_be_enforced_is_refused(cloud):
    def cause(route, **fields):
        return cloud.operator.refused(409, "qos_unenforceable", "PATCH", route, fields)

    cloud.add_volume()
    for route in TENANT, DISK:
        assert "capacity" in cause(route, qos=reserving(1))
        patch(cloud.operator, route, qos={"weight": 2})
    assert "capacity_bytes" in cause(TENANT, qos={"iops": {"limit_per_gib": 1}})
    assert "1000 times" in cause(DISK, qos={"iops": {"limit": 1, "burst": 1001}})
    patch(cloud.operator, TENANT, qos={"iops": {"limit": 100}})

    patch(cloud.operator, POOL, capacity={"iops": 1000})
    assert "its unit" in cause(DISK, qos={"bytes_per_second": {"reservation": MIB}})
    assert "limits allow 5" in cause(DISK, qos=reserving(6) | {"write_iops": {"limit": 5}})
    assert "limits allow 100" in cause(DISK, qos=reserving(101))
    patch(cloud.operator, DISK, qos=reserving(100))
    assert "volume 'disk'" in cause(POOL, capacity=None)
    cloud.operator.refused(400, "invalid_request", "PATCH", POOL,
                           {"capacity": {"iops": None, "read_iops": 5}})


def test_reservations_fill_a_pool_and_no_more(cloud):
    patch(cloud.operator, POOL, capacity={"iops": 900, "bytes_per_second": 90 * MIB})
    for name in "abc":
        cloud.operator.create("/v1/tenants", name=name, qos=reserving(300))
    assert reserved(cloud) == 100
    for route, fields in [(TENANT, {"qos": {"bytes_per_second": {"reservation": MIB}}}),
                          (POOL, {"capacity": {"write_iops": 899}})]:
        assert "would take 10" in cloud.operator.refused(
            409, "reservation_exceeded", "PATCH", route, fields)
    cloud.operator.delete("/v1/tenants/c")
    cloud.operator.create(VOLUMES, name="disk", size_bytes=MIB, qos=reserving(300))
    assert reserved(cloud) == 100
    cloud.admin.delete(DISK)
    assert reserved(cloud) == 67


def test_concurrent_reservations_never_pass_the_capacity_together(cloud):
    patch(cloud.operator, POOL, capacity={"iops": 1000})
    responses = at_once(lambda name: cloud.operator.request(
        "POST", "/v1/tenants", {"name": name, "qos": reserving(300)}), "abcdefgh")
    assert sorted(response.status for response in responses) == [201] * 3 + [409] * 5


def test_a_tenant_shares_out_only_what_it_has_been_given(cloud):
    def create(name, iops):
        body = {"name": name, "size_bytes": MIB, "qos": reserving(iops)}
        return cloud.admin.request("POST", VOLUMES, body)

    patch(cloud.operator, POOL, capacity={"iops": 1000})
    assert create("a", 1).body["code"] == "reservation_exceeded"
    patch(cloud.operator, TENANT, qos=reserving(500))
    assert [create("a", 300).status, create("b", 201).status, create("b", 200).status] == [
        201, 409, 201]
    assert reserved(cloud) == 50 and cloud.usage() == (2, 2 * MIB)
    [warning] = patch(cloud.operator, TENANT, qos=None)["warnings"]
    assert warning["code"] == "volume_reservations" and reserved(cloud) == 50


def test_a_reservation_follows_the_tenant_into_its_pools(rig):
    rig.node.pools = ["default", "small"]
    patch(rig.operator, POOL, capacity={"iops": 1000})
    patch(rig.operator, "/v1/pools/small", capacity={"iops": 500})
    for name in "acme", "rival":
        client = rig.admin if name == "acme" else rig.add_tenant(name)
        patch(rig.operator, f"/v1/tenants/{name}", qos=reserving(400))
        response = client.request("POST", f"/v1/tenants/{name}/volumes",
                                  {"name": "disk", "size_bytes": MIB, "pool": "small"})
    assert response.body["code"] == "reservation_exceeded" and "%" not in response.body["detail"]
    assert [pool["reserved_percent"] for pool in rig.operator.items("/v1/pools")] == [40, 80]

    patch(rig.operator, TENANT, qos={"iops": {"limit": 500}})
    body = {"name": "more", "size_bytes": MIB, "qos": reserving(100)}
    assert "spans pools" in rig.operator.refused(409, "qos_unenforceable", "POST", VOLUMES, body)


def test_a_policys_life(cloud):
    qos = {"iops": {"limit": 100, "limit_per_gib": 3, "max": 900}, "write_iops": {"limit": 80}}
    policy = cloud.operator.create(POLICIES, name="general", qos=qos)
    assert cloud.operator.expect(200, "POST", POLICIES, {"name": "general", "qos": qos}) == policy
    cloud.operator.refused(409, "name_taken", "POST", POLICIES, {"name": "general"})
    assert cloud.admin.items(POLICIES) == [policy]

    volume = cloud.admin.create(VOLUMES, name="disk", size_bytes=50 * GIB, qos_policy=policy["id"],
                                qos={"write_iops": {"limit": 20}})
    assert volume["qos_policy"] == "general"
    assert volume["effective_qos"] == {"iops": {"limit": 150}, "write_iops": {"limit": 20}}
    tenant = patch(cloud.operator, TENANT, qos_policy="general",
                   quota={"capacity_bytes": 900 * GIB})
    assert tenant["effective_qos"]["iops"] == {"limit": 900}

    route = f"{POLICIES}/{policy['id']}"
    patch(cloud.operator, route, name="faster", qos={"iops": {"limit_per_gib": 4}})
    assert cloud.admin.get(DISK)["effective_qos"]["iops"] == {"limit": 200}
    cloud.operator.refused(409, "qos_unenforceable", "PATCH", route, {"qos": reserving(1)})
    for user in TENANT, DISK:
        cloud.operator.refused(409, "in_use", "DELETE", route)
        patch(cloud.operator, user, qos_policy=None)
    for _ in range(2):
        cloud.operator.delete(route)
    assert cloud.admin.items(POLICIES) == []


def test_a_limit_brings_a_session_of_its_own_or_a_warning(rig):
    rig.operator.create(POLICIES, name="plain")
    rig.admin.create(VOLUMES, name="disk", size_bytes=MIB, qos_policy="plain")
    assert not rig.attach()["dedicated"]
    limit = {"iops": {"limit": 50}}
    [warning] = patch(rig.operator, f"{POLICIES}/plain", qos=limit)["warnings"]
    assert warning["code"] == "shared_session" and "'disk'" in warning["detail"]
    assert rig.admin.expect(200, "POST", attachments_of("disk"), {"host": "one"})["warnings"]

    own = rig.attach(host="two", mode="ro")
    assert own["dedicated"] and "warnings" not in own
    assert rig.attach(host="three", mode="ro", dedicated=False)["warnings"]


@pytest.mark.parametrize("fault", ["store_failed", "lose"])
def test_a_change_that_the_node_misses_is_repeated_and_never_deletes_the_volume(rig, fault):
    volume = rig.add_volume()
    rig.node.fail("create volumes", fault)
    assert rig.admin.request("PATCH", DISK, {"qos": {"iops": {"limit": 5}}}).status == 503
    wait_until(lambda: rig.node.steps.count("create volumes") >= 4, "two tries by the reconciler")
    rig.node.clear_faults()
    rig.settle()
    assert rig.node.settings[volume["id"]]["qos"] == {"iops": {"limit": 5}}
    assert "delete volumes" not in rig.node.steps


def test_only_what_concerns_the_node_needs_it(rig):
    rig.add_volume()
    rig.node.stop()
    before = patch(rig.operator, TENANT, quota={"volumes": 3})
    for fields in {"quota": {"sessions": 1}}, {"qos": {"iops": {"limit": 5}}}:
        rig.operator.refused(503, "node_unavailable", "PATCH", TENANT, fields)
    assert rig.operator.get(TENANT) == before
    usage = rig.admin.get(f"{TENANT}/usage")
    assert (usage["volumes"], usage["sessions"], usage["io"]) == (1, None, None)


def test_a_host_records_its_cpus(cloud):
    assert cloud.operator.create("/v1/hosts", name="one", cpus=8)["cpus"] == 8
    cloud.operator.refused(409, "name_taken", "POST", "/v1/hosts", {"name": "one", "cpus": 4})
    host = cloud.client_for("/v1/hosts/one")
    assert [patch(host, "/v1/hosts/one", **fields)["cpus"]
            for fields in ({"cpus": 64}, {}, {"cpus": None})] == [64, 64, None]


def test_the_usage_of_the_real_node_is_as_documented(cloud):
    cloud.add_volume()
    assert cloud.admin.get(f"{DISK}/usage")["io"]["read"]["iops"] == 0
    usage = cloud.admin.get(f"{TENANT}/usage")
    assert (usage["queue_pairs"], usage["snapshots"], usage["last_refusal"]) == (0, 0, None)
