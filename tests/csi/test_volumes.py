"""Creating, changing, listing and deleting volumes."""

import pytest

from harness import csi
from harness.service import MIB

GONE = f"vol_{'0' * 24}"


def gone(handle):
    return f"{handle.split('/')[0]}/{GONE}"


def limit_space(service, size):
    service.operator.expect(200, "PATCH", "/v1/tenants/acme", {"quota": {"capacity_bytes": size}})


def test_parameters_choose_the_pool_and_the_qos(service, create, stored):
    service.operator.create("/v1/qos-policies", name="gold", qos={"iops": {"limit": 900}})
    volume = stored(create(
        parameters={"pool": "slow", "thick": "true", "qos_policy": "gold",
                    "qos": "iops.limit=1", "csi.storage.k8s.io/pvc/name": "db",
                    "csi.storage.k8s.io/pv/name": "pvc-1"},
        mutable_parameters={"qos": "write_bytes_per_second.limit=1MiB"}))
    assert (volume["name"], volume["pool"], volume["thick"]) == ("disk", "slow", True)
    assert volume["effective_qos"] == {
        "iops": {"limit": 900}, "write_bytes_per_second": {"limit": MIB}}
    assert volume["labels"] == {"berth.csi/protocol": "nbd", "csi.storage.k8s.io/pvc/name": "db"}


def test_sizes_are_rounded_up_within_the_range(plugin, order):
    for index, (required, limit, use, size) in enumerate([
        (0, 0, csi.block(), 1024 * MIB), (1, 0, csi.block(), 4096), (4097, 8192, csi.block(), 8192),
        (0, MIB + 5, csi.block(), MIB), (1, 0, csi.filesystem(), 16 * MIB),
        (MIB, 0, csi.filesystem("xfs"), 304 * MIB),
    ]):
        made = plugin.CreateVolume(**order(
            f"v{index}", volume_capabilities=[use],
            capacity_range={"required_bytes": required, "limit_bytes": limit}))
        assert made.volume.capacity_bytes == size


def test_a_bad_create_names_its_cause_and_makes_nothing(service, plugin, order):
    def sized(required, limit=0):
        return {"capacity_range": {"required_bytes": required, "limit_bytes": limit}}

    def used(capability):
        return {"volume_capabilities": [csi.block(), capability]}

    limit_space(service, MIB)
    missing = f"{service.operator.get('/v1/tenants/acme')['id']}/{GONE}"
    for code, words, fields in [
        ("INVALID_ARGUMENT", "name is required", {"name": ""}),
        ("INVALID_ARGUMENT", "128 bytes", {"name": "n" * 129}),
        ("INVALID_ARGUMENT", "volume_capabilities", {"volume_capabilities": []}),
        ("INVALID_ARGUMENT", "access mode", used({"block": {}})),
        ("INVALID_ARGUMENT", "either block or mount", used(csi.block() | csi.filesystem())),
        ("INVALID_ARGUMENT", "mode 9", used(csi.block(9))),
        ("INVALID_ARGUMENT", "ext4 nor xfs", used(csi.filesystem("btrfs"))),
        ("INVALID_ARGUMENT", "several nodes", used(csi.filesystem(mode="MULTI_NODE_MULTI_WRITER"))),
        ("INVALID_ARGUMENT", "negative", sized(-1)),
        ("INVALID_ARGUMENT", "its limit", sized(2 * MIB, MIB)),
        ("OUT_OF_RANGE", "multiple of 4096", sized(4097, 5000)),
        ("OUT_OF_RANGE", "multiple of 4096", sized(2**63 - 1)),
        ("OUT_OF_RANGE", "1 PiB", sized(2**60)),
        ("OUT_OF_RANGE", "filesystem needs", sized(MIB, MIB) | used(csi.filesystem("xfs"))),
        ("RESOURCE_EXHAUSTED", "'capacity_bytes'", sized(2 * MIB)),
        ("INVALID_ARGUMENT", "'pöl%41' is none of pool", {"parameters": {"pöl%41": "x"}}),
        ("INVALID_ARGUMENT", "pool 'fast'", {"parameters": {"pool": "fast"}}),
        ("INVALID_ARGUMENT", "true or false", {"parameters": {"thick": "yes"}}),
        ("INVALID_ARGUMENT", "must be rnbd", {"parameters": {"protocol": "iscsi"}}),
        ("INVALID_ARGUMENT", "'gold'", {"parameters": {"qos_policy": "gold"}}),
        ("INVALID_ARGUMENT", "'iops=many'", {"parameters": {"qos": "iops=many"}}),
        ("INVALID_ARGUMENT", "speed", {"parameters": {"qos": "speed.limit=1"}}),
        ("INVALID_ARGUMENT", "cannot be changed", {"mutable_parameters": {"pool": "slow"}}),
        ("INVALID_ARGUMENT", "either a snapshot", {"volume_content_source": {}}),
        ("NOT_FOUND", "ten_ID/snp_ID", {"volume_content_source": {"snapshot": {"id": missing}}}),
        ("NOT_FOUND", GONE, {"volume_content_source": {"volume": {"id": missing}}}),
    ]:
        assert words in plugin.refuses(code, "CreateVolume", **order(**fields))
    assert not service.operator.items("/v1/tenants/acme/volumes")


def test_a_name_is_taken_only_for_other_settings(service, plugin, order, create):
    handle = create(size=2 * MIB)
    service.operator.expect(200, "PATCH", "/v1/tenants/acme/volumes/disk", {"labels": {"a": "b"}})
    assert create(size=MIB) == handle
    for fields in [
        {"size": 3 * MIB}, {"capacity_range": {"limit_bytes": MIB}},
        {"volume_capabilities": [csi.filesystem()]}, {"parameters": {"pool": "slow"}},
        {"parameters": {"protocol": "rnbd"}}, {"parameters": {"dedicated": "true"}},
        {"parameters": {"qos": "iops.limit=5"}},
        {"volume_content_source": {"volume": {"id": create("other")}}},
    ]:
        plugin.refuses("ALREADY_EXISTS", "CreateVolume", **order(**fields))
    service.volume("by-hand", MIB)
    assert "has not made" in plugin.refuses("ALREADY_EXISTS", "CreateVolume", **order("by-hand"))


def test_any_text_is_a_name_of_its_own(create, stored):
    translated = stored(create("db[0]"))["name"]
    assert translated == "csi--db_0_-f8fb9985507e5ae6ed6c826483717c38"
    names = ["db[0]", "db(0)", translated, "ü" * 64, "a/../b?c", "..", GONE, "a b\n", "n" * 128]
    assert len({create(name) for name in names}) == len(names)


def test_growth_is_absolute_and_never_shrinks(service, plugin, create, stored):
    def grow(required, limit=0):
        return {"volume_id": handle,
                "capacity_range": {"required_bytes": required, "limit_bytes": limit}}

    handle = create()
    for required in (2 * MIB - 1, MIB):
        grown = plugin.ControllerExpandVolume(**grow(required))
        assert (grown.capacity_bytes, grown.node_expansion_required) == (2 * MIB, True)
    limit_space(service, 4 * MIB)
    for code, fields in [
        ("OUT_OF_RANGE", grow(MIB, MIB)), ("RESOURCE_EXHAUSTED", grow(5 * MIB)),
        ("INVALID_ARGUMENT", {"volume_id": handle}),
        ("INVALID_ARGUMENT", grow(3 * MIB) | {"volume_capability": csi.filesystem("zfs")}),
        ("NOT_FOUND", grow(3 * MIB) | {"volume_id": gone(handle)}),
    ]:
        plugin.refuses(code, "ControllerExpandVolume", **fields)
    assert stored(handle)["size_bytes"] == 2 * MIB


def test_a_change_replaces_the_qos_whole_or_not_at_all(service, plugin, create, stored):
    def modify(**parameters):
        plugin.ControllerModifyVolume(volume_id=handle, mutable_parameters=parameters)
        return stored(handle)["qos_policy"], stored(handle)["qos"]

    service.operator.create("/v1/qos-policies", name="gold")
    handle = create(parameters={"qos": "iops.limit=10,iops.burst=20,read_iops.limit=5"})
    assert modify(qos="iops.limit=30") == (None, {"iops": {"limit": 30}})
    assert modify(qos_policy="gold") == ("gold", {"iops": {"limit": 30}})
    for bad in ({"qos_policy": "tin"}, {"pool": "slow"}, {"qos": "iops.reservation=2"}):
        plugin.refuses("INVALID_ARGUMENT", "ControllerModifyVolume", volume_id=handle,
                       mutable_parameters={"qos": "iops.limit=1", "qos_policy": "none"} | bad)
    assert modify() == ("gold", {"iops": {"limit": 30}})
    assert modify(qos="none", qos_policy="none") == (None, {})
    plugin.refuses("NOT_FOUND", "ControllerModifyVolume", volume_id=gone(handle))


def test_validation_confirms_or_says_why_not(plugin, create):
    def validate(use, **fields):
        return plugin.ValidateVolumeCapabilities(
            volume_id=handle, volume_capabilities=[use], **fields)

    handle = create(size=16 * MIB)
    assert validate(csi.block(), parameters={"qos": "none"}).HasField("confirmed")
    confirmed = validate(csi.filesystem("ext4"), parameters={"pool": "default"}).confirmed
    assert confirmed.volume_capabilities[0].mount.fs_type == "ext4"
    assert csi.as_dict(confirmed.parameters) == {"pool": "default"}
    for words, answer in [
        ("several nodes", validate(csi.filesystem(mode="MULTI_NODE_SINGLE_WRITER"))),
        ("needs 318767104 bytes", validate(csi.filesystem("xfs"))),
        ("another 'pool'", validate(csi.block(), parameters={"pool": "slow"})),
        ("another 'protocol'", validate(csi.block(), parameters={"protocol": "rnbd"})),
        ("another 'qos_policy'", validate(csi.block(), mutable_parameters={"qos_policy": "a"})),
    ]:
        assert words in answer.message and not answer.HasField("confirmed")
    plugin.refuses("INVALID_ARGUMENT", "ValidateVolumeCapabilities", volume_id=handle)
    plugin.refuses("NOT_FOUND", "ValidateVolumeCapabilities", volume_id=gone(handle),
                   volume_capabilities=[csi.block()])


def test_a_list_has_nodes_and_health_and_survives_deletes(service, plugin, create):
    handles = [create(f"v{index}") for index in range(5)]
    plugin.ControllerPublishVolume(
        volume_id=handles[2], node_id="h1", volume_capability=csi.block())
    first = plugin.ListVolumes(max_entries=2)
    plugin.DeleteVolume(volume_id=handles[1])
    rest = plugin.ListVolumes(starting_token=first.next_token)
    assert [entry.volume.volume_id for entry in [*first.entries, *rest.entries]] == handles
    assert not rest.next_token and rest.entries[0].status.published_node_ids == ["h1"]
    assert plugin.ControllerGetVolume(volume_id=handles[2]) == rest.entries[0]
    assert not rest.entries[0].status.volume_condition.abnormal

    for token in ("invalid", "00" * 2000):
        plugin.refuses("ABORTED", "ListVolumes", starting_token=token)
    plugin.refuses("INVALID_ARGUMENT", "ListVolumes", max_entries=-1)
    plugin.refuses("NOT_FOUND", "ControllerGetVolume", volume_id=handles[1])
    service.blockd.stop()
    condition = plugin.ControllerGetVolume(volume_id=handles[0]).status.volume_condition
    assert condition.abnormal and "does not answer" in condition.message


def test_capacity_is_what_the_quota_leaves(service, plugin, create):
    limit_space(service, 64 * MIB)
    create(size=4 * MIB)
    room = plugin.GetCapacity(volume_capabilities=[csi.filesystem()], parameters={"pool": "slow"})
    assert room.available_capacity == room.maximum_volume_size.value == 60 * MIB
    assert room.minimum_volume_size.value == 16 * MIB
    assert plugin.GetCapacity().minimum_volume_size.value == 4096
    assert plugin.GetCapacity(parameters={"pool": "none"}).available_capacity == 0


@pytest.mark.parametrize("method, field", [("DeleteVolume", "volume_id"),
                                           ("DeleteSnapshot", "snapshot_id")])
def test_deleting_what_does_not_exist_succeeds_and_deletes_nothing(
        plugin, create, stored, method, field):
    handle = create()
    for text in ("disk", "acme/disk", gone(handle), handle + "/", handle.replace("vol_", "snp_")):
        plugin.twice(method, **{field: text})
    plugin.refuses("INVALID_ARGUMENT", method)
    assert stored(handle)["state"] == "available"
