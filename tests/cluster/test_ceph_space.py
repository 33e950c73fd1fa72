"""A pool in Ceph that is full, or in part does not answer."""

import time

import nbd
import pytest

from api.cloud import VOLUMES
from harness.ceph import Ceph
from harness.contents import clone, opened, read, snapshot, write
from harness.daemons import PATIENCE_SECONDS, wait_until
from harness.export import errno_of
from harness.service import MIB
from harness.threads import in_background

BLOCK, OBJECT = b"b" * 4096, 4 * MIB
DATA = b"d" * 2 * OBJECT


def await_pool(service, **expected):
    wait_until(lambda: expected.items() <= service.operator.get("/v1/pools/default").items(),
               f"a pool with {expected}")


def await_refusal(handle):
    """Of a write that Ceph would take. The node asks each second whether the pool is full."""
    assert wait_until(lambda: errno_of(handle.pwrite, BLOCK, 0), "a refusal") == "ENOSPC"


def start_writes(handle, offsets):
    return [handle.aio_pwrite(nbd.Buffer.from_bytearray(bytearray(BLOCK)), at) for at in offsets]


def finish(handle, cookies):
    """Returns the names of the errors, with None for a success."""
    def await_end(cookie):
        while not handle.aio_command_completed(cookie):
            handle.poll(-1)
    return [errno_of(await_end, cookie) for cookie in cookies]


def test_a_pool_over_its_quota_refuses_only_what_needs_space(service, ceph_pool):
    volume, doomed = service.volume(), service.volume("doomed")
    write(volume, DATA)
    snapshot_route, twin = snapshot(doomed), clone(doomed, "twin")
    with ceph_pool.over_quota():
        service.restart()
        await_pool(service, full=True, free_bytes=0)
        with opened(volume) as handle:
            assert errno_of(handle.pwrite, BLOCK, 8 * OBJECT) == "ENOSPC"
            handle.pwrite(BLOCK, 0)
            handle.trim(OBJECT, OBJECT)
            handle.flush()
            assert handle.pread(2 * OBJECT, 0) == BLOCK + DATA[4096:OBJECT] + bytes(OBJECT)
        volume.client.refused(507, "no_space", "POST", VOLUMES, {"name": "x", "size_bytes": MIB})
        for route in (doomed.route, twin.route, snapshot_route):
            volume.client.delete(route)
        handle = volume.export().connect()
    wait_until(lambda: not errno_of(handle.pwrite, BLOCK, 8 * OBJECT), "room")
    ceph_pool.await_objects(6)


@pytest.mark.long_tail
def test_the_tenant_that_holds_most_is_refused_first(service, ceph_pool):
    greedy, modest = service.volume(size=1024 * MIB), service.volume(tenant="neighbour")
    write(greedy, DATA * 32)
    with opened(greedy) as handle:
        ceph_pool.osd_pool("set-quota", "max_bytes", 304 * MIB)
        await_pool(service, refused_tenants=1, full=False)
        assert errno_of(handle.pwrite, BLOCK, 100 * OBJECT) == "ENOSPC"
        handle.pwrite(BLOCK, 0)
        write(modest, DATA)
        handle.trim(32 * OBJECT, 0)
        wait_until(lambda: not errno_of(handle.pwrite, BLOCK, 100 * OBJECT), "room")


@pytest.mark.long_tail
def test_the_space_is_within_the_quotas_of_the_pool_and_of_its_data_pool(service, ceph_pool):
    def space():
        pool = service.operator.get("/v1/pools/default")
        return round(pool["total_bytes"] / MIB), round(pool["free_bytes"] / MIB)

    write(service.volume(), DATA)
    ceph_pool.osd_pool("set-quota", "max_bytes", 100 * MIB)
    wait_until(lambda: space() == (100, 92), "the quota of bytes")
    ceph_pool.osd_pool("set-quota", "max_objects", 20 + len(
        ceph_pool.ceph.run("rados", "--pool", ceph_pool.name, "ls").split()))
    wait_until(lambda: space() == (88, 80), "the quota of objects")

    data_pool = ceph_pool.ceph.new_pool()
    data_pool.osd_pool("set-quota", "max_bytes", 500 * MIB)
    ceph_pool.configure(rbd_default_data_pool=data_pool.name)
    wait_until(lambda: space() == (500, 500), "the data pool's quota")
    write(volume := service.volume("apart"), DATA)
    with data_pool.over_quota(), opened(volume) as handle:
        await_pool(service, full=True)
        assert errno_of(handle.pwrite, BLOCK, 8 * OBJECT) == "ENOSPC"


def test_a_clone_with_a_snapshot_keeps_its_data_while_room_comes_and_goes(service, ceph_pool):
    """librbd copies an object from the parent and then writes to it, whatever became of the copy.
    If only the write finds room, the rest of the object is zeros."""
    count = 128
    places = [number * OBJECT for number in range(count)]
    with opened(parent := service.volume(size=count * OBJECT)) as handle:
        for place in places:
            handle.pwrite(DATA[:65536], place)
    snapshot(twin := clone(parent, "twin"))
    handle = twin.export().connect()
    handle.pwrite(BLOCK, 0)

    def write_until_there_is_room():
        deadline = time.monotonic() + PATIENCE_SECONDS
        while any(finish(handle, start_writes(handle, places))):
            assert time.monotonic() < deadline

    with ceph_pool.over_quota():
        await_refusal(handle)
        assert errno_of(handle.trim, 4096, 0) == "ENOSPC"
        writing = in_background(write_until_there_is_room)
    writing.result()
    assert [at for at in places if handle.pread(65536, at) != BLOCK + DATA[4096:65536]] == []


@pytest.mark.long_tail
def test_full_disks_take_no_more_writes_and_can_be_emptied(start_service):
    """Ceph would let a write into a hole of an object fill them to the end."""
    with Ceph() as ceph:
        service = start_service(pool := ceph.new_pool())
        write(volume := service.volume(), DATA)
        write(doomed := service.volume("doomed"), DATA)
        for level in ("nearfull", "backfillfull", "full"):
            ceph.run("ceph", "osd", f"set-{level}-ratio", 0.0001)
        wait_until(pool.is_full, "the disks to be full")
        await_pool(service, full=True)
        with opened(volume) as handle:
            await_refusal(handle)
            handle.trim(OBJECT, OBJECT)
        doomed.client.delete(doomed.route)
        assert read(volume)[4096:2 * OBJECT] == DATA[4096:OBJECT] + bytes(OBJECT)
        ceph.run("ceph", "osd", "set-full-ratio", 0.95)
        with opened(volume) as handle:
            wait_until(lambda: not errno_of(handle.pwrite, BLOCK, 0), "room")
        service.blockd.stop()


@pytest.mark.long_tail
def test_a_volume_fails_over_within_a_full_pool(wary_fleet, ceph_pool):
    dead, heir = wary_fleet.add_nodes(2, pool=ceph_pool)
    (disk := wary_fleet.volume_on(dead, size=MIB)).export().connect().pwrite(BLOCK, 0)
    with ceph_pool.over_quota():
        dead.kill()
        wait_until(lambda: wary_fleet.node_of(disk) is heir, "the failover")
        [attachment] = disk.client.items(f"{disk.route}/attachments")
        wait_until(lambda: disk.client.request(
            "DELETE", f"{disk.route}/attachments/{attachment['id']}").status == 204, "the detach")
        assert read(disk)[:4096] == BLOCK


@pytest.fixture
def split(start_service, ceph_pool, folder):
    """A service whose new volumes keep their data in another pool than the volume `near`."""
    pool, far_pool = ceph_pool.with_settings(folder / "client"), ceph_pool.ceph.new_pool()
    service = start_service(pool)
    near = service.volume("near", MIB)
    pool.configure(rbd_default_data_pool=far_pool.name)

    def count_waiting():
        requests = pool.ask_client("objecter_requests")["ops"]
        return sum(each["object_id"].startswith("rbd_data") for each in requests)

    return service, near, far_pool, count_waiting


def test_writes_that_wait_for_a_part_of_ceph_hold_up_no_other_volume(split):
    service, near, far_pool, count_waiting = split
    handles = [service.volume(f"far{i}").export().connect() for i in range(10)]
    with far_pool.stalled():
        cookies = [start_writes(handle, range(0, 120 * 4096, 4096)) for handle in handles]

        def all_wait():
            for handle in handles:
                handle.poll(0)
            return count_waiting() == 1200

        wait_until(all_wait, "all writes to reach librados")
        write(near, BLOCK)
        assert read(near)[:4096] == BLOCK
    assert not any(error for each in zip(handles, cookies) for error in finish(*each))


@pytest.mark.long_tail
def test_a_clone_copies_only_so_many_objects_at_a_time(split):
    """Each of these small writes has librbd read a whole object into memory."""
    service, near, far_pool, count_waiting = split
    places = [number * OBJECT for number in range(100)]
    with opened(parent := service.volume(size=100 * OBJECT)) as handle:
        finish(handle, start_writes(handle, [place + 4096 for place in places]))
    handle = clone(parent, "twin").export().connect()
    handle.pread(4096, 0)
    with far_pool.stalled():
        cookies = start_writes(handle, places)
        wait_until(lambda: count_waiting() >= 32, "the first writes")
        write(near, BLOCK)
        assert count_waiting() == 32
    assert not any(finish(handle, cookies))
    assert [place for place in places if handle.pread(8192, place) != 2 * BLOCK] == []
