"""What is lost or has failed is never called well, ready or made."""

import pytest

from harness import csi
from harness.api_proxy import api_proxy
from harness.fleet import Fleet


def watcher_at(service, address):
    return csi.Plugin(service, "watcher", csi.tenant_token(service), "--tenant", "acme",
                      api=address)


def assert_is_unusable(plugin, order, handle, words):
    for volume in (plugin.ControllerGetVolume(volume_id=handle), *plugin.ListVolumes().entries):
        condition = volume.status.volume_condition
        assert condition.abnormal and words in condition.message
    answer = plugin.ValidateVolumeCapabilities(volume_id=handle, volume_capabilities=[csi.block()])
    assert not answer.HasField("confirmed") and words in answer.message
    for method, fields in [
        ("CreateVolume", order()),
        ("ControllerPublishVolume",
         {"volume_id": handle, "node_id": "h1", "volume_capability": csi.block()}),
        ("ControllerExpandVolume",
         {"volume_id": handle, "capacity_range": order()["capacity_range"]}),
    ]:
        assert words in plugin.refuses("FAILED_PRECONDITION", method, **fields)


def test_a_volume_of_a_node_that_was_given_up_can_only_be_deleted(folder, order):
    with Fleet(folder, timeout="8s") as fleet:
        node = fleet.add_node()
        with csi.controller(fleet) as plugin:
            handle = plugin.CreateVolume(**order()).volume.volume_id
            node.kill()
            node.await_health("unreachable")
            fleet.operator.delete(f"{node.route}?force=true")
            assert_is_unusable(plugin, order, handle, "has been lost")
            plugin.ControllerUnpublishVolume(volume_id=handle, node_id="h1")
            plugin.DeleteVolume(volume_id=handle)


@pytest.mark.parametrize("old, new, words", [
    ('"health": "ok"', '"health": "failed"', "it has failed"),
    ('"health": "ok"', '"health": "damaged"', "data is missing"),
    ('"state": "available"', '"state": "lost"', "has been lost")],
    ids=["failed", "damaged", "lost"])
def test_either_the_health_or_the_state_can_say_so(service, order, create, old, new, words):
    handle = create()
    with (api_proxy(service, lambda text: text.replace(old, new)) as (address, _),
          watcher_at(service, address) as watcher):
        assert_is_unusable(watcher, order, handle, words)


def test_a_lost_snapshot_is_not_ready(service, plugin, create):
    fields = {"source_volume_id": create(), "name": "monday"}
    handle = plugin.once("CreateSnapshot", **fields).snapshot.snapshot_id
    service.await_reconciler()
    assert plugin.GetSnapshot(snapshot_id=handle).snapshot.ready_to_use
    with (api_proxy(service, lambda text: text.replace('"available"', '"lost"')) as (address, _),
          watcher_at(service, address) as watcher):
        [listed] = watcher.ListSnapshots().entries
        assert not (listed.snapshot.ready_to_use
                    or watcher.GetSnapshot(snapshot_id=handle).snapshot.ready_to_use)
        assert "lost" in watcher.refuses("FAILED_PRECONDITION", "CreateSnapshot", **fields)
