"""An older copy of the catalog is noticed, and changes nothing."""

import pytest

from api.cloud import MIB, TENANT, VOLUMES, attachments_of, path_of


@pytest.fixture
def forgotten(rig):
    """An attachment that the catalog lacks. berth-api is stopped, and `rig.newest` has it."""
    catalog = rig.api.catalog
    for name in ("disk", "a", "b", "c"):
        rig.add_volume(name)
    old = catalog.save()
    attachment = rig.attach()
    rig.api.stop()
    rig.newest = catalog.save()
    catalog.put_back(old)
    return attachment


def test_it_refuses_every_change_until_the_newest_is_back(rig, forgotten):
    rig.api.start()
    for request in [
        ("DELETE", path_of(forgotten)), ("POST", "/v1/tenants", {"name": "new"}),
        ("POST", VOLUMES, {"name": "new", "size_bytes": MIB}), ("DELETE", f"{VOLUMES}/a"),
        ("POST", attachments_of("disk"), {"host": "two"}), ("GET", "/readyz"),
    ]:
        assert "older copy" in rig.operator.refused(503, "catalog_mismatch", *request)
    assert len(rig.operator.items(VOLUMES)) == len(rig.node.volumes) == 4
    assert rig.api.log().count("older copy") == 1

    rig.api.stop()
    rig.api.catalog.put_back(rig.newest)
    rig.api.start()
    rig.operator.get("/readyz")
    rig.admin.delete(path_of(forgotten))
    assert rig.node.attachments == {}


def test_the_verdict_outlasts_a_restart_without_the_node(rig, forgotten):
    rig.api.start()
    rig.operator.expect(503, "GET", "/readyz")
    rig.node.stop()
    rig.api.restart()
    rig.operator.refused(503, "catalog_mismatch", "POST", f"{TENANT}/tokens")


def test_while_the_node_is_away_it_neither_claims_a_fence_nor_catches_up(rig, forgotten):
    rig.node.stop()
    rig.api.start()
    for path in (path_of(forgotten), *(f"{VOLUMES}/{name}" for name in "abc")):
        rig.admin.refused(503, "node_unavailable", "DELETE", path)
    rig.api.restart()
    rig.node.start()
    rig.operator.refused(503, "catalog_mismatch", "GET", "/readyz")
    assert len(rig.node.volumes) == 4


def test_a_host_gets_its_list_as_soon_as_the_node_is_back(cloud):
    cloud.operator.create("/v1/hosts", name="one")
    host = cloud.client_for("/v1/hosts/one")
    cloud.node.stop()
    cloud.api.restart()
    host.refused(503, "node_unavailable", "GET", "/v1/hosts/one/attachments")
    cloud.node.start()
    assert host.items("/v1/hosts/one/attachments") == []
