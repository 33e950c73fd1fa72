"""Backups of a cluster, and catalogs that have fallen behind some of their nodes."""

import shutil
import subprocess

import pytest

from api.cloud import TENANT, VOLUMES
from cluster.test_moves import await_arrival, fill, stalled_move, verify
from harness.daemons import program
from harness.load import VerifiedLoad
from harness.service import MIB


def back_up(fleet):
    file = fleet.folder / "backup"
    subprocess.run(fleet.berthctl("backup", "create", "--file", file), check=True)
    return file


def restore(fleet, backup):
    fleet.api.catalog.make_way_for_restore()
    subprocess.run([*fleet.api.command, "--restore", backup], check=True)
    fleet.api.start()


def adopt(fleet):
    return fleet.operator.expect(200, "POST", "/v1/adoptions", {"keep_tokens": True})


def test_a_restored_catalog_adopts_all_nodes_even_late_ones(wary_fleet):
    fleet = wary_fleet
    a, b, away = fleet.add_nodes(3)
    wanderer, gone = fleet.volume_on(a, "wanderer", 8 * MIB), fleet.volume_on(b, "gone")
    fleet.volume_on(away, "old")
    written = fill(wanderer, (0, MIB))
    backup = back_up(fleet)

    newcomer = fleet.add_node()
    for node in (away, newcomer):
        fleet.volume_on(node, node.label)
    away.stop()
    away.await_health("unreachable")
    fleet.operator.delete(gone.route)
    fleet.operator.expect(202, "POST", f"{wanderer.route}/move", {"node": "n2"})
    await_arrival(fleet, wanderer.route)
    fleet.operator.expect(200, "PATCH", TENANT, {"quota": {"sessions": 9}})

    with VerifiedLoad(fleet.volume_on(a, "busy").export()):
        fleet.api.stop()
        (fleet.api.state_dir / "cluster.pem").unlink()
        restore(fleet, backup)
        fleet.operator.refused(503, "catalog_mismatch", "DELETE", wanderer.route)
        away.await_health("unreachable")
        assert adopt(fleet)["adopted"]
        fleet.volume_on(b, "next")

        assert newcomer.join().returncode == 0
        for node in (away.start(), newcomer):
            node.await_health("catalog_mismatch")
        fleet.volume_on(b, "unhindered")
        assert adopt(fleet)["adopted"] and not adopt(fleet)["adopted"]

    assert {volume["name"]: volume["node_id"] for volume in fleet.operator.items(VOLUMES)} == {
        "wanderer": b.id, "busy": a.id, "old": away.id, "n3": away.id, "n4": newcomer.id,
        "next": b.id, "unhindered": b.id}
    assert fleet.operator.get(TENANT)["quota"]["sessions"] == 9
    verify(wanderer, written)
    fleet.await_reconciler()
    assert fleet.check() == []


@pytest.mark.long_tail
def test_any_one_node_shows_that_the_catalog_is_old(fleet):
    quiet, busy = fleet.add_nodes(2)
    fleet.volume_on(quiet, "before")
    saved = fleet.api.catalog.save()
    fleet.volume_on(busy, "after")
    fleet.api.stop()
    fleet.api.catalog.put_back(saved)
    fleet.api.start()
    for node in fleet.nodes:
        node.await_health("catalog_mismatch")
    fleet.operator.refused(503, "catalog_mismatch", "DELETE", f"{VOLUMES}/before")
    assert adopt(fleet)["added"] == 1


def test_one_node_gets_its_lost_database_back_while_the_others_serve(fleet):
    lost, other = fleet.add_nodes(2)
    disk = fleet.volume_on(lost, size=8 * MIB)
    written, backup = fill(disk, (0, MIB)), back_up(fleet)
    lost.stop()
    shutil.rmtree(lost.state_dir)
    restore = [program("berth-blockd"), "--state-dir", lost.state_dir, "--restore", backup]
    assert "--restore-node" in subprocess.run(restore, capture_output=True, text=True).stderr
    subprocess.run([*restore, "--restore-node", "n1"], check=True)
    lost.start().await_health("catalog_mismatch")
    fleet.volume_on(other, "unhindered")
    assert adopt(fleet)["revoked_tokens"] == 0
    verify(disk, written)


def test_a_move_between_other_nodes_outlasts_an_adoption(fleet):
    disk, written, relay = stalled_move(fleet)
    third = fleet.add_node()
    fleet.sql(f"UPDATE nodes SET unadopted = TRUE WHERE id = '{third.id}'")
    assert adopt(fleet)["adopted"]
    promised = {pool["node_id"]: pool["thin_bytes"] for pool in fleet.operator.items("/v1/pools")}
    assert [promised[node.id] for node in fleet.nodes] == [96 * MIB, 96 * MIB, 0]
    relay.mend()
    assert await_arrival(fleet, disk.route)["node_id"] == fleet.nodes[1].id
    verify(disk, written)
