"""Volumes and quotas, on the real node."""

import collections

from api.cloud import MIB, VOLUMES, attachments_of
from harness.threads import at_once


def files_of(cloud, volume):
    return list(cloud.node.pool.rglob(f"{volume['id']}*"))


def post(cloud, name, size_bytes=MIB):
    return cloud.admin.request("POST", VOLUMES, {"name": name, "size_bytes": size_bytes})


def test_a_volume_lives_on_the_node_until_it_is_deleted(cloud):
    volume = cloud.admin.create(VOLUMES, name="disk", size_bytes=8 * MIB)
    assert (volume["state"], volume["pool"]) == ("available", "default")
    assert [path.stat().st_size for path in files_of(cloud, volume)] == [8 * MIB]

    cloud.node.restart()
    cloud.api.restart()
    assert cloud.admin.get(f"{VOLUMES}/{volume['id']}") == volume
    assert cloud.admin.items(VOLUMES) == [volume]
    assert cloud.usage() == (1, 8 * MIB)

    for name in ("disk", "disk", volume["id"]):
        cloud.admin.delete(f"{VOLUMES}/{name}")
    cloud.admin.refused(404, "not_found", "GET", f"{VOLUMES}/disk")
    assert (files_of(cloud, volume), cloud.usage()) == ([], (0, 0))
    assert cloud.add_volume()["id"] != volume["id"]


def test_a_repeated_create_gives_the_same_volume_even_at_full_quota(cloud):
    cloud.set_quota(volumes=1)
    body = {"name": "disk", "size_bytes": MIB}
    volume = cloud.admin.create(VOLUMES, **body)
    assert cloud.admin.expect(200, "POST", VOLUMES, body) == volume
    assert cloud.admin.expect(200, "POST", VOLUMES, body | {"pool": "default"}) == volume
    for other in ({"size_bytes": 2 * MIB}, {"pool": "fast"}):
        cloud.admin.refused(409, "name_taken", "POST", VOLUMES, body | other)
    assert cloud.usage() == (1, MIB)


def test_concurrent_creates_of_one_name_make_one_volume(cloud):
    responses = at_once(lambda name: post(cloud, name), ["disk"] * 20)
    assert collections.Counter(each.status for each in responses) == {201: 1, 200: 19}
    assert len({each.body["id"] for each in responses}) == 1
    assert cloud.usage() == (1, MIB)


def test_concurrent_creates_never_pass_a_quota_together(cloud):
    cloud.set_quota(capacity_bytes=5 * MIB)
    responses = at_once(lambda number: post(cloud, f"disk{number}"), range(20))
    assert collections.Counter(each.body.get("code") for each in responses) == {
        None: 5, "quota_exceeded": 15}
    assert cloud.usage() == (5, 5 * MIB)


def test_a_refusal_names_the_quota_and_the_shortfall(cloud):
    cloud.set_quota(capacity_bytes=3 * MIB)
    cloud.add_volume(size_bytes=2 * MIB)
    assert post(cloud, "more", 2 * MIB).body["detail"] == (
        "The tenant's quota 'capacity_bytes' has 1048576 left, and this needs 2097152.")
    cloud.set_quota(volumes=0)
    assert "'volumes' has 0 left" in post(cloud, "more").body["detail"]
    assert cloud.usage() == (1, 2 * MIB)


def test_an_unknown_pool_is_named(cloud):
    body = {"name": "disk", "size_bytes": MIB, "pool": "fast"}
    assert "'fast'" in cloud.admin.refused(404, "not_found", "POST", VOLUMES, body)
    assert cloud.usage() == (0, 0)


def test_the_default_pool_is_preferred(rig):
    rig.node.pools = ["archive", "default", "fast"]
    assert rig.add_volume("a")["pool"] == "default"
    fast = rig.admin.create(VOLUMES, name="b", size_bytes=MIB, pool="fast")
    assert rig.node.volumes[fast["id"]] == {"pool": "fast", "size_bytes": MIB}
    rig.node.pools.remove("default")
    assert rig.add_volume("c")["pool"] == "archive"


def test_a_node_without_rdma_refuses_an_attach_and_says_what_to_do(cloud):
    cloud.add_volume()
    assert "--rdma" in cloud.operator.refused(
        409, "no_rdma_listener", "POST", attachments_of("disk"), {"host": "one"})
    assert cloud.sql("SELECT * FROM hosts") == []


def test_status_follows_the_node(cloud):
    assert cloud.operator.with_token(None).get("/readyz") == {"ready": True}
    [node], [pool] = cloud.operator.items("/v1/nodes"), cloud.operator.items("/v1/pools")
    assert (node["reachable"], node["rdma"]) == (True, [])
    assert (pool["name"], pool["node_id"]) == ("default", node["id"])
    assert 0 < pool["free_bytes"] <= pool["total_bytes"]

    cloud.node.stop()
    cloud.operator.refused(503, "node_unavailable", "GET", "/readyz")
    assert cloud.operator.items("/v1/nodes") == [
        node | {"reachable": False, "health": "unreachable"}]
    assert post(cloud, "disk").body["code"] == "node_unavailable"
    assert cloud.usage() == (0, 0)
    cloud.node.start()
    assert post(cloud, "disk").status == 201


def test_a_new_catalog_cannot_touch_the_nodes_data(cloud):
    volume = cloud.add_volume()
    cloud.api.stop()
    cloud.api.catalog.erase()
    cloud.api.start()
    cloud.admin = cloud.add_tenant("acme")
    assert "another catalog" in post(cloud, "disk").body["detail"]
    cloud.operator.refused(503, "catalog_mismatch", "GET", "/readyz")
    cloud.admin.refused(503, "catalog_mismatch", "DELETE", f"{VOLUMES}/disk")
    assert files_of(cloud, volume)
