"""Labels, filters and ETags."""

import urllib.parse

import pytest

from api.cloud import MIB, TENANT, VOLUMES
from harness.threads import at_once

DISK = f"{VOLUMES}/disk"


def names(client, route, **query):
    return [each["name"] for each in client.items(f"{route}?{urllib.parse.urlencode(query)}", 1)]


def test_labels_are_merged_stay_text_and_filter(cloud):
    odd = "'\"\\/%_=; DROP TABLE volumes --日本語"
    for name, labels in {"a": {"app": "db", "k8s.io/x": odd}, "b": {"app": "web"}, "c": {}}.items():
        assert cloud.admin.create(VOLUMES, name=name, size_bytes=MIB, labels=labels)[
            "labels"] == labels
    for label, found in {"app": "ab", "app=db": "a", "app=d": "", f"app,k8s.io/x={odd}": "a",
                         "app=web,k8s.io/x": ""}.items():
        assert names(cloud.admin, VOLUMES, label=label) == list(found)
    assert names(cloud.admin, VOLUMES, state="available", pool="default") == ["a", "b", "c"]
    assert names(cloud.admin, VOLUMES, state="creating") == []

    for patch, result in [({"app": None, "new": ""}, {"k8s.io/x": odd, "new": ""}), (None, {})]:
        assert cloud.admin.expect(200, "PATCH", f"{VOLUMES}/a", {"labels": patch})[
            "labels"] == result
    cloud.operator.create("/v1/tenants", name="gold", labels={"plan": "gold"})
    assert names(cloud.operator, "/v1/tenants", label="plan=gold") == ["gold"]


@pytest.mark.parametrize("labels", [
    {"a b": ""}, {"": ""}, {"é": ""}, {"k" * 129: ""}, {"a": "x\n"}, {"a": "x,y"}, {"a": 1},
    {"a": "x" * 257}, {f"k{n}": "" for n in range(33)}, {f"k{n}": "x" * 256 for n in range(16)},
    []])
def test_bad_labels_are_refused(rig, labels):
    body = {"name": "disk", "size_bytes": MIB, "labels": labels}
    assert "'labels'" in rig.admin.refused(400, "invalid_request", "POST", VOLUMES, body)


def test_a_filter_looks_at_only_so_many_rows_for_a_page(rig):
    rig.admin.create(VOLUMES, name="z", size_bytes=MIB, labels={"a": "b"})
    rig.sql("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2500)"
            " INSERT INTO volumes (id, name, kind, tenant_id, node_id, pool, size_bytes, thick,"
            " state, created_at, qos, labels) SELECT i, i, kind, tenant_id, node_id, pool, 0,"
            " thick, state, 0, qos, '{}' FROM n, volumes")
    first = rig.admin.get(f"{VOLUMES}?label=a")
    assert first["items"] == [] and first["next_page_token"]
    assert names(rig.admin, VOLUMES, label="a") == ["z"]


@pytest.mark.parametrize("route, change", [
    (DISK, {"labels": {"a": "b"}}), (f"{TENANT}/snapshots/s", {"name": "s", "labels": {"a": "b"}}),
    ("/v1/tenants/other", {"quota": {"volumes": 9}}), ("/v1/hosts/one", {"cpus": 2}),
    ("/v1/qos-policies/gold", {"qos": {"weight": 2}}),
    ("/v1/pools/default", {"overcommit_ratio": 1.1})])
def test_if_match_keeps_a_stale_client_from_changing_anything(rig, route, change):
    rig.add_volume()
    for collection, name in [(f"{DISK}/snapshots", "s"), ("/v1/tenants", "other"),
                             ("/v1/hosts", "one"), ("/v1/qos-policies", "gold")]:
        rig.operator.create(collection, name=name)

    def status(method, tag, body=None):
        return rig.operator.request(method, route, body, {"If-Match": tag}).status

    old = rig.operator.request("GET", route).headers["ETag"]
    assert status("PATCH", f"W/{old}", change) == 412
    assert sorted(at_once(lambda _: status("PATCH", old, change), range(4))) == [200, 412, 412, 412]
    new = rig.operator.request("GET", route).headers["ETag"]
    assert status("PATCH", "*", change) == 200
    if "pools" not in route:
        assert [status("DELETE", tags) for tags in (old, f"{old}, {new}", "*")] == [412, 204, 412]


def test_an_etag_ignores_attachments_and_other_routes_refuse_if_match(rig):
    made = rig.admin.request("POST", VOLUMES, {"name": "disk", "size_bytes": MIB})
    rig.attach()
    assert rig.admin.request("GET", DISK).headers["ETag"] == made.headers["ETag"]
    assert rig.admin.request("DELETE", f"{DISK}/attachments", None, {"If-Match": "*"}).status == 400


def test_the_etag_of_a_node_ignores_what_tenants_do_there(rig):
    rig.add_volume()
    route = f"/v1/nodes/{rig.operator.get(DISK)['node_id']}"
    tag = rig.operator.request("GET", route).headers["ETag"]
    rig.add_volume("second")
    assert rig.operator.request("PATCH", route, {"zone": "a"}, {"If-Match": tag}).status == 200


def test_a_filter_that_nothing_could_match_is_refused(cloud):
    for route, cause in [("volumes?state=deleted", "available"), ("audit?id=disk", "an ID"),
                         ("snapshots?volume_id=disk", "an ID"), ("audit?outcome=ok", "done")]:
        assert cause in cloud.admin.refused(
            400, "invalid_request", "GET", f"/v1/tenants/acme/{route}")
