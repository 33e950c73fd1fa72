"""No tenant or host can fill the catalog, or use its share to erase what has happened."""

import json

import pytest

from api.cloud import MIB, TENANT, VOLUMES, Cloud, attachments_of
from api.contract import ROOT
from api.fake_node import FakeNode
from api.flood import Flood, encode, large_labels, relabel
from api.monitoring import Scrape
from harness import rest
from harness.catalog import SqliteCatalog
from harness.daemons import Api, wait_until

DISK = f"{VOLUMES}/disk"
RELABEL = "PATCH /v1/tenants/{tenant}/volumes/{volume}"
OBJECTS = 64  # in a share of 1 MiB


@pytest.fixture
def small(rig):
    rig.restart_with("--catalog-share", "1MiB")
    return rig


def trail(cloud):
    """Checking so many events against openapi.yaml would be slow."""
    return rest.Client(cloud.api.address, cloud.operator.token).items("/v1/audit", 1000)


def notes(events):
    return [each for each in events if each["action"] == "trim"]


def assert_sums_are_right(cloud):
    """Each is one statement, and so sees one instant."""
    charge = "coalesce(bytes, 1024 + 2 * coalesce(length(body), 0)) AS bytes"
    assert cloud.sql(
        f"SELECT series FROM (SELECT series, action, at / 86400 AS day, 1 AS events, {charge}"
        " FROM audit UNION ALL SELECT series, action, day, -events, -bytes FROM audit_groups)"
        " AS parts GROUP BY series, action, day HAVING sum(events) <> 0 OR sum(bytes) <> 0") == []
    assert cloud.sql(
        f"SELECT series FROM (SELECT series, {charge} FROM audit UNION ALL SELECT series, -bytes"
        " FROM audit_series) AS parts GROUP BY series HAVING sum(bytes) <> 0") == []


@pytest.mark.invariant(9)
def test_endless_relabelling_fills_no_disk_and_pushes_out_no_other_event(folder):
    """With default settings, on a disk that has room for 3 MiB beside the catalog's reserve."""
    disk = folder / "small"
    disk.mkdir()
    node = FakeNode(folder)
    api = Api(folder, node.socket, None, ["--catalog", disk / "catalog.db"], SqliteCatalog(disk))
    api.command = ["unshare", "--map-root-user", "--mount", "sh", "-ec",
                   'mount -t tmpfs -o size=24m small "$0"; exec "$@"', disk, *api.command]
    with node, api:
        cloud = Cloud(api, node)
        rival = cloud.add_tenant("rival")
        for name in ("disk", "victim"):
            cloud.admin.create(VOLUMES, name=name, size_bytes=MIB)
        cloud.admin.delete(f"{VOLUMES}/victim")
        cloud.admin.expect(200, "PATCH", DISK, {"qos": {"iops": {"limit": 1}}})
        cloud.operator.expect(200, "PATCH", DISK, {"qos": None})
        rival.create("/v1/tenants/rival/volumes", name="before", size_bytes=MIB)
        before = trail(cloud)

        relabel(cloud.admin, DISK, 1000)
        cloud.operator.get("/readyz")
        rival.create("/v1/tenants/rival/volumes", name="after", size_bytes=MIB)
        assert trail(cloud)[:len(before)] == before


def test_a_flood_loses_its_own_middle_and_the_trail_says_so(small):
    small.admin.create(VOLUMES, name="disk", size_bytes=MIB)
    first = small.admin.request("PATCH", DISK, {"labels": {"key": "evidence"}})
    relabel(small.admin, DISK, 300)
    last = small.admin.request("PATCH", DISK, {"labels": None})

    events = small.admin.items(f"{TENANT}/audit", 1000)
    kept = [each["request_id"] for each in events if each["action"] == RELABEL]
    assert [kept[0], kept[-1]] == [each.headers["X-Request-Id"] for each in (first, last)]
    # There are two if midnight has come between.
    told = [each["body"] for each in notes(events)]
    assert 1 <= len(told) <= 2 and (told[0]["role"], told[0]["series"]) == ("admin", "changes")
    assert events[0]["at"] <= told[0]["from"] <= told[0]["to"] <= events[-1]["at"]
    assert (302 - len(kept) == sum(each["events"] for each in told)
            == Scrape(small.operator).value("berth_api_trimmed_events_total"))
    assert 0.8 * MIB < small.sql("SELECT sum(bytes) FROM audit WHERE role = 'admin'")[0][0] <= MIB
    assert "the audit trail is full" in small.api.log()
    assert_sums_are_right(small)


def test_refusals_push_out_no_change_and_a_host_nothing_of_another(small):
    for name in ("loud", "quiet"):
        small.operator.create("/v1/hosts", name=name)
    loud, quiet = (small.client_for(f"/v1/hosts/{name}") for name in ("loud", "quiet"))
    loud.expect(200, "PATCH", "/v1/hosts/loud", {"cpus": 2})
    with Flood(small.api.address, [encode(loud.token, "GET", TENANT)], 4) as flood:
        theirs = []
        for _ in range(10):
            flood.await_answers(403, 50)
            theirs.append(quiet.request("GET", TENANT).headers["X-Request-Id"])

    events = trail(small)
    assert set(theirs) <= {each["request_id"] for each in events}
    assert {"cpus": 2} in [each["body"] for each in events]
    assert {(each["host_id"], each["body"]["series"]) for each in notes(events)} == {
        (small.operator.get("/v1/hosts/loud")["id"], "refusals")}
    assert small.sql("SELECT max(bytes) FROM audit_series")[0][0] <= MIB / 4


def test_a_lower_share_and_old_age_are_caught_up_with_in_the_background(rig):
    rig.add_volume()
    relabel(rig.admin, DISK, 300)
    rig.restart_with("--catalog-share", "1MiB")
    wait_until(lambda: rig.sql("SELECT max(bytes) FROM audit_series")[0][0] <= MIB, "trimming")
    assert_sums_are_right(rig)
    rig.restart_with("--keep-audit", "1s")
    wait_until(lambda: not rig.sql("SELECT 1 FROM audit"), "pruning")
    assert rig.sql("SELECT 1 FROM audit_series UNION ALL SELECT 1 FROM audit_groups") == []


def test_a_disk_that_has_shrunk_erases_no_history(folder):
    """As when a catalog is restored on a small machine, or ZFS has less to spare."""
    node = FakeNode(folder)
    with node, Api(folder, node.socket, catalog=SqliteCatalog(folder / "api")) as api:
        shrink_and_relabel(Cloud(api, node))


def shrink_and_relabel(rig):
    rig.add_volume()
    relabel(rig.admin, DISK, 600)
    before = len(trail(rig))
    rig.api.stop()
    small = rig.api.state_dir.with_name("small")
    small.mkdir()
    shrink = 'mount -t tmpfs -o size=48m small "$0"; cp -a "$1"/. "$0"; mount --bind "$0" "$1"'
    rig.api.command = ["unshare", "--map-root-user", "--mount", "sh", "-ec",
                       f'{shrink}; shift; exec "$@"', small, rig.api.state_dir, *rig.api.command]
    rig.api.start()
    relabel(rig.admin, DISK, 20)
    assert before - 25 < len(trail(rig)) <= before + 20


def test_an_upgrade_counts_the_events_that_are_there(folder):
    api = Api(folder, None, catalog=SqliteCatalog(folder / "api"))
    api.state_dir.mkdir()
    release = ROOT / "tests/nbd/release-1"
    api.catalog.load((release / "catalog.sql").read_text() + "UPDATE catalog SET pin = NULL")
    with api:
        [(events,)] = api.catalog.sql("SELECT sum(events) FROM audit_groups")
        assert events >= json.loads((release / "facts.json").read_text())["events"]
        assert_sums_are_right(api.catalog)


@pytest.mark.parametrize("path, fields, quota", [
    (VOLUMES, {"size_bytes": MIB} | large_labels(0), "volumes"),
    (f"{DISK}/snapshots", {}, "snapshots"),
    (attachments_of("disk"), {"protocol": "nbd", "mode": "ro"}, "sessions"),
], ids=["volumes", "snapshots", "sessions"])
def test_without_a_quota_a_tenant_has_only_so_many_objects(small, path, fields, quota):
    small.add_volume()
    small.admin.observer = None
    for number in range(OBJECTS - (quota == "volumes")):
        small.admin.create(path, name=f"n{number}", **fields)
    detail = small.admin.refused(409, "limit_reached", "POST", path, {"name": "more"} | fields)
    assert f"'{quota}'" in detail and str(OBJECTS) in detail
    small.admin.expect(200, "POST", path, {"name": "n0"} | fields)

    small.add_tenant("rival")
    small.add_volume(tenant="rival")
    small.operator.create(path.replace("acme", "rival"), name="theirs", **fields)
    small.set_quota(**{quota: OBJECTS + 1})
    small.admin.create(path, name="more", **fields)
