"""Disks that fail or stall."""

import contextlib
import os
import pathlib

import nbd
import pytest

from harness import kernel
from harness.contents import read, write
from harness.daemons import Api, Blockd, wait_until
from harness.disk_pools import DiskPool, new_disk_pool
from harness.export import errno_of
from harness.service import MIB, Service
from harness.supervisor import Supervisor
from harness.threads import in_background


@pytest.mark.parametrize("occasion", ["detach", "stop"])
def test_a_failure_of_the_last_sync_is_remembered(folder, cleanup, make_pool, occasion):
    pool = make_pool("xfs")
    service = cleanup.enter_context(Service(
        folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock"], ",cache=writeback,io=buffered"))
    volume = service.volume()
    export = volume.export()
    export.connect().pwrite(b"a" * 4096, 0)
    kernel.run("xfs_io", "-xc", "shutdown", pool)
    if occasion == "detach":
        export.detach()
    service.blockd.stop()
    remount(pool)
    service.blockd.start()
    assert volume.client.get(volume.route)["health"] == "failed"


def test_a_stalled_state_disk_does_not_starve_the_watchdog(make_pool, folder):
    state = make_pool("xfs")
    node = Blockd(folder, arguments=["--state-dir", state])
    supervisor = Supervisor(folder, node)
    with node, Api(folder, node.socket) as api:
        api.operator().create("/v1/tenants", name="acme")
        kernel.run("fsfreeze", "--freeze", state)
        try:
            created = in_background(api.operator().request, "POST", "/v1/tenants/acme/volumes",
                                    {"name": "disk", "size_bytes": MIB})
            supervisor.await_feeding(8)
            assert not created.done()
        finally:
            kernel.run("fsfreeze", "--unfreeze", state)
        created.result()
    assert "is stuck" not in node.log()


def health_of(volume):
    return volume.client.get(volume.route)["health"]


def remount(pool):
    kernel.run("umount", pool)
    kernel.await_unmounted(pool)
    kernel.run("mount", "-o", "loop", pool.with_suffix(".image"), pool)


@pytest.mark.invariant(10)
@pytest.mark.parametrize("cache, end, is_remounted, is_told", [
    ("writeback", "kill", True, True), ("writeback", "kill", False, False),
    ("writeback", "stop", True, False), ("writethrough", "kill", True, False)])
def test_a_writer_is_told_exactly_if_its_cache_may_be_gone(folder, cleanup, make_pool, cache, end,
                                                           is_remounted, is_told):
    pool = make_pool("xfs")
    service = cleanup.enter_context(Service(
        folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock"], f",cache={cache}"))
    volume, idle = service.volume(), service.volume("idle")
    export, reader = volume.export(), idle.export(mode="ro")
    handle = export.connect()
    handle.pwrite(b"a" * 4096, 0)
    handle.flush()
    handle.pwrite(b"b" * 4096, 8 * MIB)
    getattr(service.blockd, end)()
    if is_remounted:
        kernel.run("xfs_io", "-xc", "shutdown", pool)
        remount(pool)
    service.blockd.start()
    service.blockd.restart()

    assert errno_of(reader.connect().pread, 4096, 0) is None
    assert health_of(volume) == ("failed" if is_told else "ok")
    if is_told:
        assert errno_of(export.connect().flush) == "EIO"
        export.detach()
        export = volume.export()
    else:
        assert export.connect().pread(4096, 8 * MIB) == b"b" * 4096
    assert export.connect().pread(4096, 0) == b"a" * 4096


@pytest.mark.invariant(3)
@pytest.mark.parametrize("cache, health", [("writeback", "failed"), ("writethrough", "ok")])
def test_a_disk_pools_failed_flush_is_remembered_for_all_who_share_its_cache(
        folder, cleanup, make_pool, cache, health):
    root = make_pool("xfs")
    pool = cleanup.enter_context(new_disk_pool(root / "pool", "file", 256 * MIB))
    service = cleanup.enter_context(Service(
        folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock"], f",cache={cache}"))
    quiet, busy, detached = (service.volume(name) for name in ("quiet", "busy", "detached"))
    write(detached, b"d" * 4096)
    export = quiet.export()
    handle, other = export.connect(), busy.export().connect()
    for data in (b"a", b"b"):
        handle.pwrite(data * 4096, 0)
    kernel.run("xfs_io", "-xc", "shutdown", root)
    assert errno_of(other.pwrite, bytes(4096), 0) == "EIO"
    if cache == "writeback":
        assert errno_of(other.flush) == "EIO"
    assert errno_of(handle.pread, 4096, 0) == "EIO"
    service.blockd.kill()
    remount(root)
    service.blockd.start()
    export.detach()
    assert (health_of(quiet), health_of(detached)) == (health, "ok")


@pytest.fixture
def forgetful_disk(folder, cleanup, make_pool):
    """Serves a write-back pool on a disk without FUA. While the disk is broken, a flush gives up on
    the writes in its cache, and only that flush fails."""
    image = make_pool("ext4") / "image"
    image.touch()
    os.truncate(image, 128 * MIB)
    medium = cleanup.enter_context(kernel.loop_device(image))
    pool = DiskPool(cleanup.enter_context(kernel.loop_device(medium))).format()

    @contextlib.contextmanager
    def broken():
        kernel.run("chattr", "+i", image)
        try:
            yield
        finally:
            kernel.run("chattr", "-i", image)

    return cleanup.enter_context(Service(
        folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock"], ",cache=writeback")), broken


def connect_and_allocate(export):
    handle = export.connect()
    handle.pwrite(b"a" * 4096, 0)
    return handle


@pytest.mark.invariant(3)
def test_a_failed_durable_write_fails_the_volumes_that_have_writes_in_the_cache(forgetful_disk):
    service, broken = forgetful_disk
    quiet, busy, reader = (service.volume(name) for name in ("quiet", "busy", "reader"))
    exports = [quiet.export(), busy.export(), reader.export(mode="ro")]
    handle, other = map(connect_and_allocate, exports[:2])
    with broken():
        handle.pwrite(b"b" * 4096, 0)
        assert errno_of(other.pwrite, b"b" * 4096, 0, nbd.CMD_FLAG_FUA) == "EIO"
    assert errno_of(handle.flush) == "EIO"
    service.blockd.stop()
    service.blockd.start()
    assert [health_of(volume) for volume in (quiet, busy, reader)] == ["failed", "failed", "ok"]


@pytest.mark.invariant(3)
def test_a_flush_that_fails_at_a_start_is_not_forgotten_by_the_next(forgetful_disk):
    service, broken = forgetful_disk
    volume = service.volume()
    export = volume.export()
    handle = connect_and_allocate(export)
    with broken():
        handle.pwrite(b"b" * 4096, 0)
        service.blockd.kill()
        service.blockd.start()
        assert "cannot flush it" in service.blockd.log()
    service.blockd.kill()
    service.blockd.start()
    assert health_of(volume) == "failed"
    export.detach()
    assert read(volume)[:4096] in (b"a" * 4096, b"b" * 4096)


@pytest.fixture
def two_pools(folder, cleanup, make_pool):
    def start(filesystem):
        disk = make_pool(filesystem)
        service = cleanup.enter_context(Service(
            folder, folder / "pool", (),
            ["--nbd", f"unix:{folder}/nbd.sock", "--pool", f"fast={disk}"]))
        return service, disk, service.volume("doomed", MIB, pool="fast")
    return start


@pytest.mark.invariant(10)
def test_a_pool_that_hangs_does_not_keep_the_node_from_starting(two_pools):
    service, disk, doomed = two_pools("xfs")
    write(doomed, b"a" * MIB)
    export = doomed.export()
    service.blockd.stop()
    kernel.run("fsfreeze", "--freeze", disk)
    try:
        service.blockd.start()
        assert health_of(doomed) == "pool_missing"
        assert read(service.volume("safe", MIB)) == bytes(MIB)
    finally:
        kernel.run("fsfreeze", "--unfreeze", disk)
    handle = export.connect()
    wait_until(lambda: not errno_of(handle.pread, 512, 0), "the volume to be opened")
    assert handle.pread(MIB, 0) == b"a" * MIB


def loop_device_of(mount_point):
    return kernel.run("findmnt", "-no", "SOURCE", mount_point).strip()


@pytest.mark.invariant(10)
def test_a_disk_that_dies_under_ext4_is_noticed_and_its_mount_point_is_no_pool(two_pools):
    service, disk, doomed = two_pools("ext4")
    os.truncate(disk.with_suffix(".image"), 0)
    kernel.run("losetup", "--set-capacity", loop_device_of(disk))
    wait_until(lambda: health_of(doomed) == "pool_failed", "the failure to show")
    service.operator.expect(200, "POST", "/v1/pools/fast/abandon", {"force": True})
    doomed.client.delete(doomed.route)

    service.volume("safe", MIB)
    service.blockd.stop()
    kernel.run("umount", disk)
    kernel.await_unmounted(disk)
    service.blockd.start()
    assert service.operator.get("/v1/pools/fast")["health"] == "missing"
    assert not list(disk.iterdir())
    os.truncate(disk.with_suffix(".image"), 400 * MIB)
    kernel.run("mkfs.xfs", "-q", disk.with_suffix(".image"))
    kernel.run("mount", "-o", "loop", disk.with_suffix(".image"), disk)
    wait_until(lambda: service.operator.get("/v1/pools/fast")["health"] == "ok", "the new disk")
    assert read(service.volume("new", MIB, pool="fast")) == bytes(MIB)


@pytest.mark.parametrize("setting", ["0", "1"])
def test_the_node_tells_a_disk_that_needs_stable_writes(folder, cleanup, make_pool, setting):
    pool = make_pool("xfs")
    queue = pathlib.Path("/sys/block") / os.path.basename(loop_device_of(pool)) / "queue"
    cleanup.callback((queue / "stable_writes").write_text, "0")
    (queue / "stable_writes").write_text(setting)
    with Blockd(folder, pool=pool) as node:
        assert ("out of their reach" in node.log()) == (setting == "1")
