"""Tenants, hosts and paging."""

from api.cloud import TENANT, VOLUMES

UNLIMITED = dict.fromkeys(["capacity_bytes", "volumes", "snapshots", "sessions", "queue_pairs",
                           "memory_regions", "pinned_bytes"])


def test_creating_a_tenant_is_safe_to_repeat(cloud):
    body = {"name": "beta", "quota": {"volumes": 3}}
    tenant = cloud.operator.create("/v1/tenants", **body)
    assert tenant["quota"] == UNLIMITED | {"volumes": 3}
    assert cloud.operator.expect(200, "POST", "/v1/tenants", body) == tenant
    assert cloud.operator.get(f"/v1/tenants/{tenant['id']}") == tenant
    cloud.operator.refused(409, "name_taken", "POST", "/v1/tenants", {"name": "beta"})


def test_a_patch_changes_only_what_it_names(cloud):
    cloud.set_quota(volumes=2, capacity_bytes=4096)
    assert cloud.set_quota(volumes=0)["quota"] == UNLIMITED | {"capacity_bytes": 4096, "volumes": 0}
    assert cloud.set_quota(volumes=None)["quota"] == UNLIMITED | {"capacity_bytes": 4096}
    renamed = cloud.operator.expect(200, "PATCH", TENANT, {"name": "apex"})
    assert renamed["quota"]["capacity_bytes"] == 4096
    assert cloud.admin.get("/v1/tenants/apex") == renamed
    lifted = cloud.operator.expect(200, "PATCH", "/v1/tenants/apex", {"quota": None})
    assert (lifted["name"], lifted["quota"]) == ("apex", UNLIMITED)


def test_a_refused_patch_changes_nothing(cloud):
    cloud.add_tenant("beta")
    cloud.operator.refused(
        409, "name_taken", "PATCH", TENANT, {"name": "beta", "quota": {"volumes": 1}})
    assert cloud.admin.get(TENANT)["quota"] == UNLIMITED


def test_a_tenant_goes_only_after_its_volumes(cloud):
    cloud.add_volume()
    cloud.operator.refused(409, "in_use", "DELETE", TENANT)
    cloud.admin.delete(f"{VOLUMES}/disk")
    for _ in range(2):
        cloud.operator.delete(TENANT)
    assert cloud.operator.items("/v1/tenants") == []


def test_registering_and_deleting_a_host_are_safe_to_repeat(cloud):
    host = cloud.operator.create("/v1/hosts", name="compute-1.example.org")
    assert cloud.operator.expect(200, "POST", "/v1/hosts", {"name": host["name"]}) == host
    assert cloud.operator.get(f"/v1/hosts/{host['id']}") == host
    for _ in range(2):
        cloud.operator.delete(f"/v1/hosts/{host['name']}")
    assert cloud.operator.items("/v1/hosts") == []


def test_every_list_pages_without_gaps_or_repeats(rig):
    rig.node.pools += ["fast", "slow"]
    for name in "abc":
        rig.add_tenant(name)
        rig.add_volume(name)
        rig.client_for(TENANT)
        for host in "abc":
            rig.attach(name, host, mode="ro")
            rig.client_for(f"/v1/hosts/{host}")
    counts = {
        "/v1/nodes": 1, "/v1/pools": 3, "/v1/tenants": 4, "/v1/hosts": 3, "/v1/hosts/a/tokens": 3,
        "/v1/hosts/a/attachments": 3, f"{TENANT}/tokens": 4, f"{TENANT}/hosts": 3,
        f"{TENANT}/sessions": 3, VOLUMES: 3, f"{VOLUMES}/a/attachments": 3}
    for path, count in counts.items():
        whole = rig.operator.get(f"{path}?page_size={count}")
        assert (len(whole["items"]), whole["next_page_token"]) == (count, None)
        assert rig.operator.items(path, page_size=1) == whole["items"]


def test_a_page_token_outlives_its_item(cloud):
    for name in "dcba":
        cloud.add_volume(name)
    token = cloud.admin.get(f"{VOLUMES}?page_size=2")["next_page_token"]
    cloud.admin.delete(f"{VOLUMES}/b")
    rest = cloud.admin.get(f"{VOLUMES}?page_token={token}")["items"]
    assert [volume["name"] for volume in rest] == ["c", "d"]
