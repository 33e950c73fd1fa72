"""The leader's work goes on beside a tenant that keeps the API busy."""

from api.flood import Flood, encode, large_labels
from harness.daemons import wait_until
from harness.service import MIB


def test_moves_that_hang_leave_slots_for_those_of_another_tenant(fleet):
    source, frozen, target = fleet.add_nodes(3)
    hanging = [fleet.volume_on(source, f"v{number}", MIB) for number in range(10)]
    theirs = fleet.volume_on(source, size=MIB, tenant="rival")
    with frozen.frozen():
        for volume in hanging:
            fleet.operator.expect(202, "POST", f"{volume.route}/move", {"node": frozen.label})
        fleet.operator.expect(202, "POST", f"{theirs.route}/move", {"node": target.label})
        wait_until(lambda: fleet.operator.get(theirs.route)["state"] == "available", "the move")
        assert "no answer from the node" not in fleet.api.log()
    wait_until(lambda: not fleet.sql("SELECT 1 FROM moves"), "the other moves")


def test_heartbeats_are_recorded_beside_a_flood_of_changes(fleet, folder):
    busy, other = fleet.add_nodes(2)
    volume = fleet.volume_on(busy, size=MIB)
    fleet.operator.expect(200, "PATCH", "/v1/tenants/acme", {"requests_per_second": 100_000})
    relabels = [encode(fleet.tenant("acme").token, "PATCH", volume.route, large_labels(mark))
                for mark in range(10)]
    with Flood(fleet.api.address, relabels, 300) as flood:
        flood.await_answers(429, 1)
        other.command += ["--pool", f"new={folder}/new"]
        other.restart()
        wait_until(lambda: "new" in [pool["name"] for pool in fleet.operator.items("/v1/pools")],
                   "the heartbeat that tells of the new pool")
        flood.await_answers(200, 1)
