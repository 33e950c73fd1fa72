"""Nodes that are cut off, or dead."""

from api.cloud import TENANT, VOLUMES
from harness.daemons import wait_until
from harness.load import VerifiedLoad
from harness.service import MIB


def metric(fleet, start):
    text = fleet.operator.request("GET", "/metrics").body.decode()
    return [line.split()[-1] for line in text.splitlines() if line.startswith(start)]


def test_a_node_that_is_cut_off_concerns_only_its_own_and_converges(wary_fleet):
    fleet = wary_fleet
    near, far = fleet.add_nodes(2)
    relay, admin = far.add_relay(), fleet.tenant("acme")
    busy, idle, doomed = (fleet.volume_on(far, name) for name in ("busy", "idle", "doomed"))
    fenced = idle.export()
    with VerifiedLoad(busy.export()) as load:
        relay.cut()
        far.await_health("unreachable")
        load.await_progress()

        fresh = fleet.volume("fresh")
        assert fleet.node_of(fresh) is near
        with VerifiedLoad(export := fresh.export()):
            assert admin.get(f"{TENANT}/usage")["sessions"] == 1
        export.detach()
        admin.delete(fresh.route)
        admin.delete(fresh.route)
        assert fleet.operator.get("/readyz") == {"ready": True}
        assert fleet.operator.items("/v1/hosts/h1/attachments") == []
        assert metric(fleet, f'berth_node_reachable{{node="{far.id}"') == ["0"]
        assert metric(fleet, "berth_node_up") == ["0"]

        assert admin.get(busy.route)["health"] == "unknown"
        for request in [("PATCH", busy.route, {"size_bytes": 128 * MIB}), ("DELETE", doomed.route),
                        ("POST", f"{busy.route}/snapshots", {"name": "s"}),
                        ("DELETE", fenced.route),
                        ("POST", f"{busy.route}/attachments", {"protocol": "nbd", "mode": "ro"})]:
            admin.refused(503, "node_unavailable", *request)
        changed = fleet.operator.expect(200, "PATCH", TENANT, {"quota": {"sessions": 5}})
        assert [warning["code"] for warning in changed["warnings"]] == ["node_unreachable"]
        assert fleet.operator.expect(200, "POST", "/v1/checks", {})["skipped_nodes"] == [far.id]

        relay.mend()
        far.await_health("ok")
        fleet.await_reconciler()
    assert far.files() == {busy.id, idle.id}
    assert admin.items(f"{idle.route}/attachments") == []
    assert admin.get(busy.route)["size_bytes"] == 64 * MIB
    assert fleet.check() == []


def test_heartbeats_follow_a_node_to_its_new_address_while_the_old_one_still_answers(fleet):
    def await_heartbeats(relay):
        joined = relay.pieces
        wait_until(lambda: relay.pieces > joined + 10, "heartbeats")

    node = fleet.add_node()
    await_heartbeats(old := node.add_relay())
    new = node.add_relay()
    before = old.pieces
    await_heartbeats(new)
    # A heartbeat is two or three pieces, and it takes one to learn of the change.
    assert old.pieces - before < 12


def test_a_request_waits_for_a_slow_connection_as_a_heartbeat_does(fleet):
    relay, volume = fleet.add_node().add_relay(), fleet.volume(size=MIB)
    relay.connect_seconds = 4
    volume.client.expect(200, "PATCH", volume.route, {"size_bytes": 2 * MIB})
    assert volume.file.stat().st_size == 2 * MIB


def test_a_create_that_meets_a_silent_node_is_undone(fleet):
    node = fleet.add_node()
    relay, admin = node.add_relay(), fleet.tenant("acme")
    relay.cut()
    admin.refused(503, "node_unavailable", "POST", VOLUMES, {"name": "a", "size_bytes": MIB})
    assert admin.items(VOLUMES) == []
    relay.mend()
    fleet.await_reconciler()
    assert node.files() == set() and fleet.sql("SELECT id FROM volumes") == []


def test_a_dead_node_is_retired_and_its_volumes_are_lost_only_by_force(wary_fleet):
    fleet = wary_fleet
    dead, _ = fleet.add_nodes(2)
    disk, admin, operator = fleet.volume_on(dead), fleet.tenant("acme"), fleet.operator
    admin.create(f"{disk.route}/snapshots", name="snap")
    operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": 3600})
    admin.delete((kept := fleet.volume_on(dead, "kept")).route)
    export = disk.export()
    export.connect().pwrite(bytes(4096), 0)
    assert admin.get(f"{TENANT}/metering")["write_bytes"] == 4096
    files = dead.files()
    operator.refused(409, "in_use", "DELETE", f"{dead.route}?force=true")
    dead.kill()
    dead.await_health("unreachable")
    operator.refused(409, "in_use", "DELETE", dead.route)
    operator.delete(f"{dead.route}?force=true")

    assert (dead.show()["state"], admin.get(disk.route)["health"]) == ("retired", "lost")
    assert admin.get(f"{TENANT}/snapshots/snap")["state"] == "lost"
    assert metric(fleet, "berth_lost_volumes") == ["2"]
    assert admin.items(f"{TENANT}/deleted-volumes") == []
    admin.refused(404, "not_found", "POST", f"{TENANT}/deleted-volumes/{kept.id}/restore")
    bills = [admin.get(f"{TENANT}/metering") | {"at": None} for _ in range(2)]
    assert bills[0] == bills[1] and bills[0]["write_bytes"] == 4096
    export.detach()
    admin.refused(409, "volume_lost", "POST", f"{disk.route}/attachments", {"protocol": "nbd"})
    admin.delete(disk.route)
    assert admin.get(f"{TENANT}/usage")["volumes"] == 0
    assert dead.files() == files
    assert "has been retired" in dead.start().join().stderr
    assert metric(fleet, "berth_node_up") == ["1"]


def test_figures_add_up_over_nodes(fleet):
    nodes, admin = fleet.add_nodes(3), fleet.tenant("acme")
    volumes = [fleet.volume_on(node, node.label) for node in nodes]
    handles = [volume.export().connect() for volume in volumes]
    for count, handle in enumerate(handles, 1):
        handle.pwrite(bytes(count * 4096), 0)
    usage = admin.get(f"{TENANT}/usage")
    assert (usage["sessions"], usage["io"]["write"]["total"]["bytes"]) == (3, 6 * 4096)
    assert admin.get(f"{TENANT}/metering")["write_operations"] == 3
    assert fleet.operator.items("/v1/metering")[0]["write_bytes"] == 6 * 4096
    for page_size in (1, 2, 100):
        items = admin.items(f"{TENANT}/activity", page_size)
        assert [item["volume_id"] for item in items] == [None, *sorted(v.id for v in volumes)]
        assert items[0]["io"]["write"]["total"]["bytes"] == 6 * 4096
    assert metric(fleet, 'berth_tenant_used{tenant="acme",quota="sessions"}') == ["3"]
    writes = metric(fleet, 'berth_tenant_operations_total{tenant="acme",direction="write"')
    assert sorted(writes) == [
        "1"] * 3
    for node in fleet.nodes:
        workers = fleet.operator.get(f"{node.route}/workers")["workers"]
        sessions = [worker["sessions"] for worker in workers]
        assert sum(sessions) == 1
        assert metric(fleet, f'berth_worker_sessions{{node="{node.id}"') == list(map(str, sessions))
    wait_until(lambda: metric(fleet, "berth_io_metrics_complete") == ["1"], "a whole scrape")


def test_a_move_that_loses_both_its_nodes_is_lost(wary_fleet):
    fleet = wary_fleet
    source, target, _ = fleet.add_nodes(3)
    disk = fleet.volume_on(source)
    for node in (source, target):
        node.kill()
    # As when the copy is whole, and the target has yet to confirm that it is the volume.
    fleet.sql("INSERT INTO moves VALUES (?, ?, ?, 'default', ?, 'default', 0, TRUE, 0)",
              "mov_" + "0" * 24, disk.id, source.id, target.id)
    fleet.sql("UPDATE volumes SET node_id = ?, state = 'moving'", target.id)
    for node in (source, target):
        node.await_health("unreachable")
        fleet.operator.delete(f"{node.route}?force=true")
    assert fleet.operator.get(disk.route)["state"] == "lost"
    fleet.operator.delete(disk.route)


def test_a_dead_pool_of_one_node_is_passed_over_and_abandoned(fleet):
    dead, other = fleet.add_nodes(2)
    doomed, safe = fleet.volume_on(dead, "doomed"), fleet.volume_on(other, "safe")
    dead.stop()
    dead.pool.rename(dead.pool.with_name("old"))
    dead.start()
    wait_until(lambda: fleet.operator.get(doomed.route)["health"] == "pool_missing", "a heartbeat")
    assert fleet.node_of(fleet.volume("new")) is other

    fleet.operator.refused(400, "invalid_request", "POST", "/v1/pools/default/abandon")
    fleet.operator.expect(200, "POST", "/v1/pools/default/abandon?node=n1", {"force": True})
    fleet.await_pool("?node=n1")
    assert [fleet.operator.get(each.route)["state"] for each in (doomed, safe)] == [
        "lost", "available"]
    fleet.operator.delete(dead.route)
    fleet.operator.delete(doomed.route)
