"""What an operator has set for RBD, in ceph.conf or for the pool, does not change the results."""

import datetime
import json

import pytest

from harness.contents import clone, opened, read, snapshot, write
from harness.service import MIB

HOSTILE = {
    "rbd_move_to_trash_on_remove": "true", "rbd_move_to_trash_on_remove_expire_seconds": 86400,
    "rbd_default_features": "layering", "rbd_default_order": 16, "rbd_default_clone_format": 1,
    "rbd_default_stripe_unit": 4096, "rbd_default_stripe_count": 4,
    "rbd_skip_partial_discard": "true", "rbd_cache": "true", "rbd_cache_policy": "writeback",
    "rbd_cache_writethrough_until_flush": "false", "rbd_cache_max_dirty_age": 1000,
    "rbd_blocklist_on_break_lock": "true", "rbd_clone_copy_on_read": "true",
}


@pytest.mark.parametrize(
    "place", [pytest.param("ceph.conf", marks=pytest.mark.long_tail), "pool"])
def test_settings_change_neither_data_nor_fencing_nor_deletion(start_service, ceph_pool, folder,
                                                               place):
    if place == "pool":
        ceph_pool.configure(**HOSTILE)
    service = start_service(
        ceph_pool if place == "pool" else ceph_pool.with_settings(folder / "client", **HOSTILE))
    export = (volume := service.volume(size=MIB)).export()
    (handle := export.connect()).pwrite(b"d" * 8192, 0)
    handle.trim(512, 512)
    handle.pwrite(b"e" * 512, 0)
    address = ceph_pool.await_locker(volume)
    service.blockd.kill()
    service.blockd.start()
    expected = b"e" * 512 + bytes(512) + b"d" * 7168
    assert export.connect().pread(8192, 0) == expected
    [until] = [line.split()[1] for line in ceph_pool.ceph.run(
        "ceph", "osd", "blocklist", "ls").splitlines() if address in line]
    assert int(until[:4]) >= datetime.date.today().year + 4
    export.detach()

    route, twin = snapshot(volume), clone(volume, "twin")
    volume.client.expect(200, "POST", f"{volume.route}/rollback", {"snapshot": "snap"})
    for each in (volume, twin):
        info = ceph_pool.info(each)
        assert info["object_size"] == 4 * MIB and "stripe_unit" not in info
        assert {"exclusive-lock", "object-map"} <= set(info["features"])
    for each in (volume.route, route):
        volume.client.delete(each)
    assert read(twin)[:8192] == expected
    assert not [name for name in ceph_pool.objects()
                if name.startswith(ceph_pool.info(twin)["block_name_prefix"])]
    volume.client.delete(twin.route)
    ceph_pool.await_objects(0)


@pytest.mark.long_tail
def test_an_image_that_the_operator_has_put_in_the_trash_stays_there(service, ceph_pool):
    write(kept := service.volume(size=MIB), b"d" * 4096)
    twin = clone(kept, "twin")
    ceph_pool.configure(rbd_move_to_trash_on_remove="true")
    ceph_pool.rbd("rm", "--no-progress", kept.id)
    twin.client.delete(twin.route)
    [entry] = json.loads(ceph_pool.rbd("trash", "ls", "--format=json"))
    ceph_pool.rbd("trash", "restore", entry["id"])
    with opened(kept) as handle:
        assert handle.pread(4096, 0) == b"d" * 4096


@pytest.mark.long_tail
def test_a_parent_is_deleted_even_if_the_pool_keeps_parents_out_of_the_trash(service, ceph_pool):
    write(parent := service.volume(size=MIB), b"d" * 4096)
    twin = clone(parent, "twin")
    ceph_pool.configure(rbd_move_parent_to_trash_on_remove="false")
    parent.client.delete(parent.route)
    assert read(twin)[:4096] == b"d" * 4096
    twin.client.delete(twin.route)
    ceph_pool.await_objects(0)
