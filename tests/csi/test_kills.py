"""The controller is killed at each step of each call, and the repeat converges."""

import itertools

from harness import csi
from harness.daemons import wait_until
from harness.faults import Crasher
from harness.service import MIB


def live_a_life(survive, service, order):
    def only(kind):
        [item] = service.operator.items(f"/v1/tenants/acme/{kind}")
        return item

    volume = {"volume_id": survive("CreateVolume", **order()).volume.volume_id}
    assert volume["volume_id"].endswith(only("volumes")["id"])
    context = survive("ControllerPublishVolume", node_id="h1", volume_capability=csi.block(),
                      **volume).publish_context
    assert [holder["id"] for holder in only("volumes")["attachments"]] == [context[0].value]
    survive("ControllerExpandVolume", capacity_range={"required_bytes": 2 * MIB}, **volume)
    survive("ControllerModifyVolume", mutable_parameters={"qos": "iops.limit=5"}, **volume)
    survive("ControllerUnpublishVolume", node_id="h1", **volume)
    assert [only("volumes")[key] for key in ("size_bytes", "qos", "attachments")] == [
        2 * MIB, {"iops": {"limit": 5}}, []]

    snapshot = survive("CreateSnapshot", source_volume_id=volume["volume_id"], name="s").snapshot
    wait_until(lambda: only("snapshots")["state"] == "available", "the snapshot")
    survive("DeleteVolume", **volume)
    source = {"snapshot": {"id": snapshot.snapshot_id}}
    clone = survive("CreateVolume", **order("clone", 0, volume_content_source=source)).volume
    assert clone.volume_id.endswith(only("volumes")["id"])
    survive("DeleteSnapshot", snapshot_id=snapshot.snapshot_id)
    survive("DeleteVolume", volume_id=clone.volume_id)
    assert service.operator.get("/v1/tenants/acme/usage")["capacity_bytes"] == 0


def test_every_call_converges(service, order):
    def survive(method, **fields):
        was_killed, answer = plugin.survives(crasher, step, method, **fields)
        kills.append(was_killed)
        return answer

    plugin = csi.controller(service)
    crasher = Crasher(plugin)
    with plugin:
        for step in itertools.count(1):
            kills = []
            live_a_life(survive, service, order)
            assert all(kills) or step > 3
            if not any(kills):
                break
