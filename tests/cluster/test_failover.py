"""Volumes in Ceph change their node. tests/lab/test_failover.py has what applications see of it."""

import errno

import nbd
import pytest

from api.cloud import TENANT, VOLUMES
from cluster.test_restores import adopt, back_up, restore
from harness.contents import await_available, clone, opened, read, snapshot, write
from harness.daemons import wait_until
from harness.export import Export, errno_of
from harness.rest import Client
from harness.service import MIB
from harness.threads import in_background

OLD, NEW = b"o" * 4096, b"n" * 4096


def await_node(fleet, volume, node):
    wait_until(lambda: fleet.node_of(volume) is node, f"{volume.name} to reach {node.label}")


def follow(export):
    """The same attachment, wherever it is now."""
    volume = export.volume
    body = wait_until(lambda: (got := volume.client.request("GET", export.route)).status == 200
                      and got.body, "the attachment")
    return Export(volume, body, volume.service.folder)


def test_all_that_a_killed_node_had_in_ceph_goes_on_elsewhere(wary_fleet, ceph_pool, folder):
    fleet = wary_fleet
    dead = fleet.add_node("--zone", "a", pool=ceph_pool, arguments=["--pool", f"own={folder}/own"])
    fleet.add_node("--zone", "b", pool=ceph_pool)
    heir = fleet.add_node("--zone", "a", pool=ceph_pool)
    disk, local = fleet.volume_on(dead, size=MIB), fleet.volume_on(dead, "local", pool="own")
    fleet.operator.expect(200, "PATCH", TENANT, {"quota": {"sessions": 1}})
    write(disk, OLD)
    snapshot(disk)
    export = disk.export()
    export.connect().pwrite(NEW, 0)
    address = ceph_pool.await_locker(disk)

    dead.kill()
    await_node(fleet, disk, heir)
    assert follow(export).connect().pread(4096, 0) == NEW
    assert address in ceph_pool.ceph.blocklisted()
    assert fleet.node_of(local) is dead

    dead.start()
    dead.await_log("has been taken over by another node")
    fleet.await_reconciler()
    follow(export).connect().pwrite(NEW, 4096)
    export.detach()
    disk.client.expect(200, "POST", f"{disk.route}/rollback", {"snapshot": "snap"})
    assert read(disk)[:8192] == OLD + bytes(4096)
    assert fleet.check() == []


def test_a_node_that_was_only_frozen_can_write_nothing(wary_fleet, ceph_pool):
    fleet = wary_fleet
    sleeper, heir = fleet.add_nodes(2, pool=ceph_pool)
    relay, disk = sleeper.add_relay(), fleet.volume_on(sleeper, size=MIB)
    export = disk.export()
    stale = export.connect()
    stale.pwrite(bytes(4096), 0)
    with sleeper.frozen():
        late = stale.aio_pwrite(nbd.Buffer.from_bytearray(bytearray(OLD)), 0)
        await_node(fleet, disk, heir)
        fresh = follow(export).connect()
        fresh.pwrite(NEW, 0)
        relay.cut()  # So that only Ceph stands in its way.
    with pytest.raises(nbd.Error) as failure:
        while not stale.aio_command_completed(late):
            stale.poll(-1)
    assert failure.value.errnum == errno.EIO
    assert errno_of(stale.pwrite, OLD, 0) == errno_of(stale.pread, 4096, 0) == "EIO"
    assert fresh.pread(4096, 0) == NEW

    relay.mend()
    fleet.await_reconciler()
    heir.kill()
    await_node(fleet, disk, sleeper)
    assert follow(export).connect().pread(4096, 0) == NEW


@pytest.mark.long_tail
def test_a_node_that_answers_but_has_lost_ceph_fails_over(start_fleet, ceph_pool, folder):
    fleet, pool = start_fleet(timeout="4s"), ceph_pool.with_settings(folder / "client")
    cut_off = fleet.add_node(pool=pool, arguments=["--pool", f"own={folder}/own"])
    heir = fleet.add_node(pool=ceph_pool)
    disk, local = fleet.volume_on(cut_off, size=MIB), fleet.volume_on(cut_off, "local", pool="own")
    idle = fleet.volume_on(cut_off, size=MIB, tenant="rival").export()
    idle_session = fleet.operator.get(idle.route)["session_id"]
    idle.connect().pwrite(NEW, 0)
    export, near = disk.export(), local.export().connect()
    (stale := export.connect()).pwrite(bytes(4096), 0)
    address = ceph_pool.await_locker(disk)

    pool.ask_client("config", "set", "ms_blackhole_osd", "true")
    late = in_background(errno_of, stale.pwrite, OLD, 0)
    await_node(fleet, disk, heir)
    (fresh := follow(export).connect()).pwrite(NEW, 0)
    assert address in ceph_pool.ceph.blocklisted()
    await_node(fleet, idle.volume, heir)
    assert follow(idle).connect().pread(4096, 0) == NEW
    cut_off.await_log(f"removed {idle_session}")
    near.pwrite(NEW, 0)

    pool.ask_client("config", "set", "ms_blackhole_osd", "false")
    ceph_pool.ceph.run("ceph", "osd", "down", 0)  # When it is back, clients repeat their requests.
    assert late.result() is not None
    fleet.await_pool(f"?node={cut_off.id}")
    fleet.await_reconciler()
    assert fresh.pread(4096, 0) == NEW
    assert fleet.node_of(disk) is heir and fleet.check() == []

    heir.set_state("draining")
    await_node(fleet, idle.volume, cut_off)
    assert follow(idle).connect().pread(4096, 0) == NEW


def test_a_drain_releases_the_lock_and_blocklists_nobody(fleet, ceph_pool):
    nodes = fleet.add_nodes(2, pool=ceph_pool)
    disks = [fleet.volume_on(nodes[0], size=MIB, tenant=tenant) for tenant in ("acme", "rival")]
    exports = [disk.export() for disk in disks]
    for number, (old, new) in enumerate([nodes, nodes[::-1]]):
        for export in exports:
            follow(export).connect().pwrite(NEW, number * 4096)
        address = ceph_pool.await_locker(disks[0])
        new.set_state("active")
        old.set_state("draining")
        wait_until(lambda: old.show()["volumes"] == 0, "the drain")
        fleet.await_reconciler()
        assert address not in ceph_pool.ceph.blocklisted()
        # So that no bound of the new node refuses them.
        stored = Client(new.address).get("/v1/objects")["items"]
        assert {each["id"] for each in stored if '"confirmed":true' in each["message"]} == {
            export.id for export in exports}
    for export in exports:
        assert follow(export).connect().pread(8192, 0) == 2 * NEW
    assert fleet.check() == []
    fleet.operator.delete(nodes[1].route)


def test_what_was_asked_of_a_dead_node_is_finished_by_its_heir(wary_fleet, ceph_pool):
    fleet = wary_fleet
    dead, heir = fleet.add_nodes(2, pool=ceph_pool)
    fenced, doomed, growing = (fleet.volume_on(dead, name, MIB) for name in ("a", "b", "c"))
    export = fenced.export()
    address = ceph_pool.await_locker(fenced)
    heir.set_state("cordoned")
    dead.kill()
    for request in [("PATCH", growing.route, {"size_bytes": 2 * MIB}), ("DELETE", export.route),
                    ("DELETE", doomed.route)]:
        fleet.operator.refused(503, "node_unavailable", *request)
    dead.await_health("unreachable")
    fleet.operator.refused(409, "in_use", "DELETE", f"{dead.route}?force=true")

    heir.set_state("active")
    wait_until(lambda: not fleet.operator.items(f"{fenced.route}/attachments"), "the detach")
    assert address in ceph_pool.ceph.blocklisted()
    fleet.operator.delete(dead.route)
    fleet.await_reconciler()
    assert ceph_pool.images() == {fenced.id, growing.id}
    assert len(read(growing)) == await_available(growing.client, growing.route)["size_bytes"]
    assert len(fleet.operator.items(VOLUMES)) == 2


def test_a_detached_volume_changes_its_node_without_a_copy(fleet, ceph_pool):
    first, second = fleet.add_nodes(2, pool=ceph_pool)
    disk = fleet.volume_on(first, size=MIB)
    write(disk, OLD)
    route, twin = snapshot(disk), clone(disk, "twin")
    moved = fleet.operator.expect(202, "POST", f"{disk.route}/move", {"node": second.label})
    assert (moved["state"], fleet.operator.get(route)["node_id"]) == ("available", second.id)
    with opened(disk) as handle:
        twin.client.delete(twin.route)
        assert handle.pread(4096, 0) == OLD
    for each in (route, disk.route):
        fleet.operator.delete(each)
    fleet.await_reconciler()
    ceph_pool.await_objects(0)


def test_a_local_session_on_the_dead_node_does_not_keep_the_quota(wary_fleet, ceph_pool, folder):
    fleet = wary_fleet
    dead = fleet.add_node(pool=ceph_pool, arguments=["--pool", f"own={folder}/own"])
    heir = fleet.add_node(pool=ceph_pool)
    disk, local = fleet.volume_on(dead), fleet.volume_on(dead, "local", pool="own")
    fleet.operator.expect(200, "PATCH", TENANT, {"quota": {"sessions": 2}})
    export = disk.export()
    handles = [export.connect(), local.export().connect()]
    dead.kill()
    await_node(fleet, disk, heir)
    handles.append(follow(export).connect())


@pytest.mark.parametrize("is_back_first", [pytest.param(True, marks=pytest.mark.long_tail), False])
def test_an_adoption_makes_the_former_node_of_a_volume_let_go(wary_fleet, ceph_pool, is_back_first):
    fleet = wary_fleet
    former, heir = fleet.add_nodes(2, pool=ceph_pool)
    disk = fleet.volume_on(former, size=MIB)
    export, backup = disk.export(), back_up(fleet)
    former.kill()
    await_node(fleet, disk, heir)
    follow(export).connect().pwrite(NEW, 0)
    first, last = (former, heir) if is_back_first else (heir, former)
    fleet.api.stop()
    heir.stop()
    first.start()
    restore(fleet, backup)
    last.await_health("unreachable")
    assert adopt(fleet)["pending_nodes"] == 1
    last.start().await_health("catalog_mismatch")
    assert adopt(fleet)["pending_nodes"] == 0
    fleet.await_reconciler()
    assert fleet.node_of(disk) is heir and fleet.check() == []

    heir.kill()
    await_node(fleet, disk, former)
    assert follow(export).connect().pread(4096, 0) == NEW


def test_a_node_that_is_never_adopted_gives_up_its_volumes_only_on_request(wary_fleet, ceph_pool):
    fleet = wary_fleet
    dead, heir = fleet.add_nodes(2, pool=ceph_pool)
    disk = fleet.volume_on(dead, size=MIB)
    export, backup = disk.export(), back_up(fleet)
    fleet.api.stop()
    dead.kill()
    restore(fleet, backup)
    dead.await_health("unreachable")
    assert adopt(fleet)["pending_nodes"] == 1
    for request in [("DELETE", f"{disk.route}/attachments/att_{'0' * 24}"),
                    ("GET", "/v1/hosts/h1/attachments")]:
        fleet.operator.refused(503, "node_unavailable", *request)
    assert fleet.node_of(disk) is dead
    dead.set_state("draining")
    await_node(fleet, disk, heir)
    wait_until(lambda: fleet.operator.request("GET", export.route).status == 404, "the detach")
    write(disk, NEW)
