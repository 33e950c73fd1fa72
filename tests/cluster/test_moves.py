"""Moving volumes between pools and nodes, and draining a node."""

import json
import random
import subprocess

import pytest

from api.cloud import TENANT, VOLUMES
from harness.daemons import wait_until
from harness.disk_pools import new_disk_pool
from harness.service import MIB

GIB = 1 << 30


def fill(volume, *ranges):
    """Returns what it has written at each offset."""
    written = {offset: random.randbytes(size) for offset, size in ranges}
    export = volume.export()
    handle = export.connect()
    for offset, data in written.items():
        for at in range(0, len(data), MIB):
            handle.pwrite(data[at:at + MIB], offset + at)
    handle.shutdown()
    export.detach()
    return written


def verify(volume, written):
    export = volume.export()
    handle = export.connect()
    for offset, data in written.items():
        for at in range(0, len(data), MIB):
            assert handle.pread(len(data[at:at + MIB]), offset + at) == data[at:at + MIB]
    handle.shutdown()
    export.detach()


def await_arrival(fleet, route):
    wait_until(lambda: fleet.operator.get(route)["state"] == "available", "the move")
    fleet.await_reconciler()
    return fleet.operator.get(route)


def stalled_move(fleet):
    """Its target is cut off after two parcels."""
    source, target = fleet.add_nodes(2)
    relay = target.add_relay()
    disk = fleet.volume_on(source, size=96 * MIB)
    written = fill(disk, (0, 96 * MIB))
    relay.cut_after = 40 * MIB
    begun = fleet.operator.expect(202, "POST", f"{disk.route}/move", {"node": "n2"})
    assert begun["state"] == "moving"
    wait_until(lambda: relay.is_cut, "the cut")
    return disk, written, relay


def test_a_sparse_volume_goes_to_other_nodes_and_pools_and_back(fleet, folder):
    a = fleet.add_node("--zone", "east", arguments=["--pool", f"slow={folder}/slow"])
    b = fleet.add_node("--zone", "west")
    disk = fleet.volume_on(a, size=100 * GIB + 4096)
    written = fill(disk, (512, 1024), (7 * GIB, 20 * MIB), (100 * GIB, 4096))
    written[GIB] = bytes(MIB)

    for options, node, directory in [(["--zone", "west"], b, b.pool), (["--node", "n1"], a, a.pool),
                                     (["--pool", "slow"], a, folder / "slow")]:
        moved = json.loads(subprocess.check_output(
            fleet.berthctl("--json", "volume", "move", "disk", *options)))
        assert (moved["id"], moved["node_id"], moved["state"]) == (disk.id, node.id, "available")
        fleet.await_reconciler()
        assert list(folder.glob("**/[vm]o[lv]_*")) == [directory / disk.id]
        assert (directory / disk.id).stat().st_blocks * 512 < 32 * MIB
        verify(disk, written)
        assert {(pool["node_id"], pool["name"]) for pool in fleet.operator.items("/v1/pools")
                if pool["thin_bytes"]} == {(node.id, moved["pool"])}
    assert fleet.operator.expect(200, "POST", f"{disk.route}/move", {"pool": "slow"})
    assert fleet.check() == []


def test_a_volume_goes_from_a_directory_to_disk_pools_on_other_nodes_and_back(fleet, folder):
    pools = [fleet.enter_context(new_disk_pool(folder / f"{name}.image")) for name in "bc"]
    nodes = [fleet.add_node(pool=pool) for pool in [None, *pools]]
    disk = fleet.volume_on(nodes[0], size=100 * GIB + 4096)
    written = fill(disk, (512, 1024), (7 * GIB, 20 * MIB), (100 * GIB, 4096))
    written[GIB] = bytes(MIB)
    for target in (*nodes[1:], nodes[0]):
        fleet.operator.expect(202, "POST", f"{disk.route}/move", {"node": target.label})
        assert await_arrival(fleet, disk.route)["node_id"] == target.id
        assert [node.files() for node in nodes] == [
            {disk.id} if node is target else set() for node in nodes]
        verify(disk, written)
    assert fleet.check() == []


def test_what_cannot_be_moved_is_refused(fleet):
    a, b = fleet.add_nodes(2)
    disk, operator = fleet.volume_on(a), fleet.operator
    move = f"{disk.route}/move"
    operator.refused(400, "invalid_request", "POST", move, {})
    operator.refused(404, "not_found", "POST", move, {"pool": "none"})
    export = disk.export()
    operator.refused(409, "in_use", "POST", move, {"node": "n2"})
    export.detach()
    b.set_state("cordoned")
    operator.refused(503, "node_unavailable", "POST", move, {"node": "n2"})
    b.set_state("active")
    operator.expect(200, "PATCH", "/v1/pools/default?node=n1", {"capacity": {"iops": 1000}})
    disk.set_qos({"iops": {"reservation": 10}})
    operator.refused(409, "qos_unenforceable", "POST", move, {"node": "n2"})
    assert fleet.node_of(disk) is a and b.files() == set()


def test_a_move_goes_on_where_it_was_after_everything_has_been_killed(fleet):
    disk, written, relay = stalled_move(fleet)
    assert fleet.operator.get(disk.route)["progress_percent"] == 33
    for request in [("POST", f"{disk.route}/attachments", {"protocol": "nbd"}),
                    ("PATCH", disk.route, {"size_bytes": GIB}),
                    ("POST", f"{disk.route}/snapshots", {"name": "s"})]:
        fleet.operator.refused(409, "operation_in_progress", *request)
    for daemon in (fleet.api, *fleet.nodes):
        daemon.kill()
    relay.mend()
    relay.carried = 0
    for daemon in (*fleet.nodes, fleet.api):
        daemon.start()
    assert await_arrival(fleet, disk.route)["node_id"] == fleet.nodes[1].id
    assert 64 * MIB < relay.carried < 70 * MIB
    verify(disk, written)


@pytest.mark.parametrize("ending", ["cancel", "delete", "retire"])
def test_an_unfinished_move_leaves_nothing_behind(wary_fleet, ending):
    fleet = wary_fleet
    disk, written, relay = stalled_move(fleet)
    source, target = fleet.nodes
    if ending == "retire":
        target.await_health("unreachable")
    fleet.operator.delete(
        {"cancel": f"{disk.route}/move", "delete": disk.route, "retire": target.route}[ending])
    relay.mend()
    fleet.await_reconciler()
    assert ending == "retire" or target.files() == set()
    assert source.files() == (set() if ending == "delete" else {disk.id})
    if ending != "delete":
        verify(disk, written)


def test_a_move_whose_data_is_missing_fails_and_says_so(fleet):
    a, b = fleet.add_nodes(2)
    disk = fleet.volume_on(a)
    disk.file.rename(a.pool / "aside")
    fleet.operator.expect(202, "POST", f"{disk.route}/move", {"node": "n2"})
    shown = await_arrival(fleet, disk.route)
    assert (shown["node_id"], shown["last_failure"], b.files()) == (a.id, "move_failed", set())


def test_a_snapshot_follows_its_volume_for_a_rollback(fleet):
    a, _ = fleet.add_nodes(2)
    disk, operator = fleet.volume_on(a, size=8 * MIB), fleet.operator
    written = fill(disk, (0, MIB))
    operator.create(f"{disk.route}/snapshots", name="s")
    await_arrival(fleet, f"{TENANT}/snapshots/s")
    fill(disk, (0, MIB))
    operator.expect(202, "POST", f"{disk.route}/move", {"node": "n2"})
    await_arrival(fleet, disk.route)
    operator.refused(400, "not_supported", "POST", f"{disk.route}/rollback", {"snapshot": "s"})
    subprocess.run(fleet.berthctl("snapshot", "move", "s"), check=True)
    subprocess.run(fleet.berthctl("volume", "rollback", "disk", "--snapshot", "s"), check=True)
    verify(disk, written)


def test_a_drain_empties_a_node_as_its_volumes_are_detached(fleet):
    old, *_ = fleet.add_nodes(3)
    operator = fleet.operator
    disks = [fleet.volume_on(old, f"v{i}", 8 * MIB) for i in range(7)]
    written = [fill(disk, (4096, 4096)) for disk in disks]
    operator.create(f"{disks[0].route}/snapshots", name="s")
    operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": 3600})
    operator.delete(disks[1].route)
    export = disks[2].export()

    subprocess.run(fleet.berthctl("node", "drain", "n1"), check=True)
    wait_until(lambda: old.files() == {disks[2].id}, "all but the attached one to go")
    operator.refused(409, "in_use", "DELETE", old.route)
    export.detach()
    wait_until(lambda: operator.request("DELETE", old.route).status == 204, "the retirement")
    assert old.files() == set()

    operator.expect(200, "POST", f"{TENANT}/deleted-volumes/{disks[1].id}/restore", {})
    assert operator.get(f"{TENANT}/snapshots/s")["node_id"] == fleet.node_of(disks[0]).id
    assert len(operator.items(VOLUMES)) == len(disks)
    for disk, data in zip(disks, written):
        verify(disk, data)
    assert fleet.check() == []
