"""Data that is taken away in Ceph, behind Berth's back, never turns into zeros."""

import contextlib

import nbd
import pytest

from api.cloud import VOLUMES
from harness.contents import await_available, clone, opened, write
from harness.daemons import wait_until
from harness.export import errno_of, extents
from harness.service import MIB

BLOCK = b"b" * 4096


def resize(pool, volume, size):
    pool.rbd("resize", "--no-progress", "--allow-shrink", f"--size={size}B", volume.id)


def test_an_attached_image_that_was_shrunk_fails_even_if_it_is_grown_back(service, ceph_pool):
    write(volume := service.volume(size=8 * MIB), b"d" * 8 * MIB)
    handle = volume.export().connect()
    handle.pread(4096, 0)
    resize(ceph_pool, volume, 4 * MIB)
    assert extents(handle, 8 * MIB) == [(8 * MIB, False)]
    resize(ceph_pool, volume, 8 * MIB)
    assert extents(handle, 8 * MIB) == [(8 * MIB, False)]
    assert errno_of(handle.pread, 4096, 6 * MIB) == "EIO"
    wait_until(lambda: volume.client.get(volume.route)["health"] != "ok", "the news")


@pytest.mark.long_tail
def test_a_write_that_a_shrunk_image_takes_only_in_part_fails(service, ceph_pool):
    handle = (volume := service.volume(size=4 * MIB)).export().connect()
    volume.client.expect(200, "PATCH", volume.route, {"size_bytes": 8 * MIB})
    handle.pwrite(BLOCK, 6 * MIB)
    resize(ceph_pool, volume, 6 * MIB)
    assert errno_of(handle.pwrite, 2 * BLOCK, 6 * MIB - 4096) == "EIO"


@pytest.mark.long_tail
@pytest.mark.parametrize("damage", ["shrunk", "removed"])
def test_a_damaged_image_is_not_copied_grown_or_attached(service, ceph_pool, damage):
    write(volume := service.volume(size=8 * MIB), BLOCK, 6 * MIB)
    if damage == "shrunk":
        resize(ceph_pool, volume, 4 * MIB)
    else:
        ceph_pool.rbd("rm", "--no-progress", volume.id)
    for route, body in [(f"{volume.route}/snapshots", {}),
                        (VOLUMES, {"source": {"volume": volume.name}})]:
        volume.client.refused(409, "volume_damaged", "POST", route, {"name": "copy"} | body)
    volume.client.refused(409, "volume_damaged", "PATCH", volume.route, {"size_bytes": 16 * MIB})
    wait_until(lambda: volume.client.get(volume.route)["health"] == "damaged", "the news")
    volume.client.refused(409, "volume_damaged", "POST", f"{volume.route}/attachments",
                          {"protocol": "nbd"})
    service.await_reconciler()
    assert ceph_pool.images() <= {volume.id}


@pytest.mark.long_tail
@pytest.mark.parametrize("has_data_pool", [False, True])
def test_io_fails_once_its_pool_has_been_deleted(service, ceph_pool, has_data_pool):
    doomed = ceph_pool.ceph.new_pool() if has_data_pool else ceph_pool
    if has_data_pool:
        ceph_pool.configure(rbd_default_data_pool=doomed.name)
    volumes = [service.volume(name, MIB) for name in ("reader", "writer")]
    exports = [volume.export() for volume in volumes]
    reader, writer = handles = [export.connect() for export in exports]
    for handle in handles:
        handle.pwrite(BLOCK, 0)
    doomed.destroy()

    def fails():
        try:
            assert reader.pread(4096, 0) == BLOCK
        except nbd.Error as error:
            return error.errno == "EIO"

    wait_until(fails, "the OSD to learn of it")
    assert errno_of(writer.pwrite, BLOCK, 0) == "EIO"
    assert extents(reader, 4096) == [(4096, False)]
    if has_data_pool:
        service.blockd.restart()
        assert errno_of(exports[0].connect().pread, 4096, 0) == "EIO"
    else:
        wait_until(lambda: service.operator.get("/v1/pools/default")["health"] != "ok", "news")
        findings = service.operator.expect(200, "POST", "/v1/checks", {})["findings"]
        assert [finding["kind"] for finding in findings] == ["pool_down"]
        service.restart()
        assert service.operator.get("/v1/pools/default")["health"] == "missing"
        write(service.volume("near", MIB, pool="local"), BLOCK)


@pytest.mark.long_tail
def test_a_flattening_that_is_cut_short_and_resumed_copies_everything(start_service, ceph_pool,
                                                                      folder):
    """librbd enters an object in the map before it copies it, and skips what is in the map."""
    pool = ceph_pool.with_settings(folder / "client")
    service, source, target = start_service(pool), pool.ceph.new_pool(), pool.ceph.new_pool()
    pool.configure(rbd_default_data_pool=source.name)
    line, places = [service.volume(size=64 * MIB)], range(0, 64 * MIB, 4 * MIB)
    with opened(line[0]) as handle:
        for place in places:
            handle.pwrite(BLOCK, place)
    pool.configure(rbd_default_data_pool=target.name)
    for number in range(8):
        line.append(clone(line[-1], f"clone{number}"))

    with contextlib.ExitStack() as stack:
        with source.stalled():
            line[0].client.create(VOLUMES, name="flat", source={"volume": line[-1].name})
            stack.enter_context(target.stalled())
        wait_until(lambda: "copyup" in str(pool.ask_client("objecter_requests")), "a copy")
        service.blockd.kill()
    service.blockd.start()
    await_available(line[0].client, f"{VOLUMES}/flat")
    with opened(clone(line[0], "last", source={"volume": "flat"})) as handle:
        assert [place for place in places if handle.pread(4096, place) != BLOCK] == []
