"""Snapshots and clones."""

import time

from harness import faults
from harness.daemons import wait_until
from harness.service import MIB


def take(plugin, volume, name):
    def whole():
        snapshot = plugin.once("CreateSnapshot", source_volume_id=volume, name=name).snapshot
        return snapshot if snapshot.ready_to_use else None
    return wait_until(whole, "the snapshot")


def file_of(service, handle):
    return service.blockd.pool / handle.split("/")[1]


def test_a_snapshot_outlives_its_volume_and_its_clones_outlive_it(service, plugin, order, create):
    volume = create()
    file_of(service, volume).write_bytes(b"d" * MIB)
    began = int(time.time())
    snapshot = take(plugin, volume, "monday at noon")
    assert (snapshot.source_volume_id, snapshot.size_bytes) == (volume, MIB)
    assert began <= snapshot.creation_time.seconds <= time.time()
    plugin.refuses("ALREADY_EXISTS", "CreateSnapshot", source_volume_id=create("other"),
                   name="monday at noon")
    twin = order("twin", 0, volume_content_source={"volume": {"id": volume}})
    assert plugin.CreateVolume(**twin).volume.capacity_bytes == MIB

    plugin.DeleteVolume(volume_id=volume)
    assert take(plugin, volume, "monday at noon") == snapshot
    assert plugin.GetSnapshot(snapshot_id=snapshot.snapshot_id).snapshot == snapshot
    plugin.refuses("NOT_FOUND", "CreateSnapshot", source_volume_id=volume, name="tuesday")
    source = {"volume_content_source": {"snapshot": {"id": snapshot.snapshot_id}}}
    plugin.refuses("OUT_OF_RANGE", "CreateVolume", **order("small", 4096, **source))
    plugin.refuses("OUT_OF_RANGE", "CreateVolume",
                   **order("small", capacity_range={"limit_bytes": 4096}, **source))
    roomy = order("roomy", capacity_range={"required_bytes": 1, "limit_bytes": 9 * MIB}, **source)
    assert plugin.CreateVolume(**roomy).volume.capacity_bytes == MIB
    clone = plugin.CreateVolume(**order("clone", 2 * MIB, **source)).volume
    assert clone.content_source.snapshot.id == snapshot.snapshot_id

    plugin.DeleteSnapshot(snapshot_id=snapshot.snapshot_id)
    plugin.refuses("NOT_FOUND", "GetSnapshot", snapshot_id=snapshot.snapshot_id)
    assert plugin.CreateVolume(**order("clone", 2 * MIB, **source)).volume == clone
    assert plugin.CreateVolume(**twin).volume.content_source.volume.id == volume
    assert file_of(service, clone.volume_id).read_bytes() == b"d" * MIB + bytes(MIB)


def test_a_bad_snapshot_is_refused(service, plugin, create):
    good = {"source_volume_id": create(), "name": "s"}
    for bad in ({"name": ""}, {"source_volume_id": ""}, {"parameters": {"pool": "slow"}}):
        plugin.refuses("INVALID_ARGUMENT", "CreateSnapshot", **good | bad)
    service.operator.expect(200, "PATCH", "/v1/tenants/acme", {"quota": {"snapshots": 0}})
    assert "'snapshots'" in plugin.refuses("RESOURCE_EXHAUSTED", "CreateSnapshot", **good)


def test_lists_filter_and_page(plugin, create):
    def listed(**fields):
        return [entry.snapshot for entry in plugin.ListSnapshots(**fields).entries]

    a, b = create("a"), create("b")
    snapshots = [take(plugin, volume, f"s{index}") for index, volume in enumerate([a, b, a])]
    assert listed() == snapshots and listed(source_volume_id=a) == snapshots[::2]
    assert listed(snapshot_id=snapshots[1].snapshot_id) == [snapshots[1]]
    token = plugin.ListSnapshots(max_entries=1, source_volume_id=a).next_token
    assert listed(starting_token=token, source_volume_id=a) == [snapshots[2]]
    assert not listed(snapshot_id=snapshots[1].snapshot_id, source_volume_id=a)
    assert not listed(snapshot_id="s0") and not listed(source_volume_id="a")
    plugin.refuses("ABORTED", "ListSnapshots", starting_token="x")


def test_a_slow_clone_holds_up_only_its_own_name(service, plugin, order, create):
    source = create("source", 8 * MIB)
    file_of(service, source).write_bytes(b"d" * 8 * MIB)
    clone = order("clone", 0, volume_content_source={"volume": {"id": source}},
                  parameters={"thick": "true"})
    with faults.copies_held(service.blockd, 1):
        call = plugin.begin("CreateVolume", **clone)
        wait_until(lambda: service.operator.items("/v1/tenants/acme/volumes?state=creating"), "it")
        assert "still running" in plugin.refuses("ABORTED", "CreateVolume", **clone)
        plugin.DeleteVolume(volume_id=create("other", parameters={"pool": "slow"}))
        assert not call.done()
        call.cancel()
        plugin.await_log("still being copied")
        call = plugin.begin("CreateVolume", **clone)
    assert file_of(service, call.result().volume.volume_id).read_bytes() == b"d" * 8 * MIB
