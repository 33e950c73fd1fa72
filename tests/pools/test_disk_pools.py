"""Disk pools on block devices, and in files whose filesystem fills up or fails."""

import itertools
import pathlib
import random
import subprocess

import nbd
import pytest

from api.cloud import TENANT, VOLUMES
from harness import faults, kernel, soak
from harness.contents import clone, opened, read, snapshot, write
from harness.daemons import Blockd, wait_until
from harness.disk_pools import DiskPool, new_disk_pool
from harness.disks import filled
from harness.export import errno_of
from harness.model import SEED, SIZE, exercise
from harness.service import MIB, Service
from harness.threads import in_background

DATA = random.Random(1).randbytes(4 * MIB)
PAGE = 4096


def pool_of(service):
    return service.operator.get("/v1/pools/default")


def serve(folder, cleanup, pool, settings="", arguments=()):
    return cleanup.enter_context(
        Service(folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock", *arguments], settings))


@pytest.mark.parametrize("sector_bytes", [pytest.param(512, marks=pytest.mark.long_tail), 4096])
def test_both_block_sizes_work_on_either_kind_of_disk(start, sector_bytes):
    service = start(f"loop{sector_bytes}")
    plain = service.volume("plain")
    assert plain.client.get(plain.route)["block_bytes"] == sector_bytes
    small, large = (service.volume(f"v{size}", SIZE, block_bytes=size) for size in (512, 4096))
    write(small, DATA)
    snapshot(small)
    export = small.export()
    model = exercise(export, SEED, DATA.ljust(SIZE, b"\0"))
    export.detach()
    write(large, DATA, PAGE)
    service.restart()
    assert read(small) == model
    assert read(large) == (bytes(PAGE) + DATA).ljust(SIZE, b"\0")
    assert read(clone(small, "copy", source={"snapshot": "snap"})) == DATA.ljust(SIZE, b"\0")


@pytest.mark.parametrize("kind", ["file", "loop512"])
def test_a_pool_has_one_server(start, folder, kind):
    service = start(kind)
    volume, pool = service.volume(size=len(DATA)), service.blockd.disk
    write(volume, DATA)
    second = subprocess.run(Blockd(folder / "second", pool=pool).command, capture_output=True,
                            text=True)
    assert second.returncode == 1 and "in use" in second.stderr
    with pytest.raises(AssertionError, match="in use"):
        pool.format("--force")
    if kind != "file":
        assert subprocess.run(["mkfs.xfs", "-qf", pool.path], capture_output=True).returncode
    assert read(volume) == DATA


@pytest.mark.parametrize("kind", [pytest.param("sparse", marks=pytest.mark.long_tail), "loop4096"])
def test_a_full_pool_grows_with_its_disk_while_it_serves(start, kind):
    service = start(kind)
    before, volume = pool_of(service)["total_bytes"], service.volume(size=1024 * MIB)
    with opened(volume) as handle:
        end = next(offset for offset in itertools.count(0, len(DATA))
                   if errno_of(handle.pwrite, DATA, offset))
        assert pool_of(service)["full"]
        service.blockd.disk.resize(500 * MIB)
        wait_until(lambda: pool_of(service)["total_bytes"] > before + 96 * MIB, "the new space")
        handle.pwrite(DATA * 8, end)
    service.blockd.kill()
    service.blockd.start()
    assert pool_of(service)["total_bytes"] > before + 96 * MIB
    with opened(volume) as handle:
        assert handle.pread(8 * len(DATA), end) == DATA * 8 and handle.pread(len(DATA), 0) == DATA


def test_a_thick_volume_can_be_rewritten_after_a_snapshot_in_a_full_pool(start):
    service = start("loop512")
    thick, thin = service.volume("thick", 64 * MIB, thick=True), service.volume("thin", 1024 * MIB)
    write(thick, DATA * 16)
    before = pool_of(service)["free_bytes"]
    snapshot(thick)
    assert before - pool_of(service)["free_bytes"] >= 64 * MIB
    with opened(thin) as handle:
        for size in (MIB, PAGE):
            assert "ENOSPC" in (errno_of(handle.pwrite, DATA[:size], offset)
                                for offset in range(0, 1024 * MIB, MIB))
    write(thick, b"n" * 64 * MIB)
    thin.client.delete(thin.route)
    wait_until(lambda: pool_of(service)["free_bytes"] > 200 * MIB, "the space")
    assert read(thick) == b"n" * 64 * MIB
    assert read(clone(thick, "copy", source={"snapshot": "snap"})) == DATA * 16


def test_a_snapshot_of_a_thick_volume_needs_room_for_its_next_writes(start):
    volume = start("file").volume(size=200 * MIB, thick=True)
    write(volume, DATA * 50)
    volume.client.refused(507, "no_space", "POST", f"{volume.route}/snapshots", {"name": "snap"})
    assert volume.client.items(f"{TENANT}/snapshots") == []


@pytest.mark.parametrize("filesystem", ["xfs", "ext4"])
def test_a_full_filesystem_under_a_sparse_file_fails_only_writes_that_need_space(
        folder, cleanup, make_pool, filesystem):
    root = make_pool(filesystem)
    service = serve(folder, cleanup, cleanup.enter_context(new_disk_pool(root / "pool")))
    volume, spare = service.volume(size=256 * MIB), service.volume("spare")
    write(spare, DATA * 16)
    assert pool_of(service)["free_bytes"] < 400 * MIB
    with opened(volume) as handle:
        handle.pwrite(DATA, 0)
        with filled(root):
            assert errno_of(handle.pwrite, DATA * 4, 64 * MIB) == "ENOSPC"
            wait_until(lambda: pool_of(service)["full"], "the pool to be full")
            handle.pwrite(DATA[::-1], 0)
            assert handle.pread(len(DATA), 0) == DATA[::-1]
            spare.client.delete(spare.route)
            wait_until(lambda: not errno_of(handle.pwrite, DATA, 128 * MIB), "the deleted space")
        wait_until(lambda: pool_of(service)["free_bytes"] > 200 * MIB, "the filler's space")
        handle.pwrite(DATA * 4, 64 * MIB)
    service.restart()
    assert volume.client.get(volume.route)["health"] == "ok"
    assert read(volume)[64 * MIB:80 * MIB] == DATA * 4


@pytest.mark.invariant(10)
def test_a_dead_disk_fails_only_its_own_volumes(folder, cleanup, make_pool):
    disk = make_pool("loop512")
    service = serve(folder, cleanup, folder / "pool", arguments=["--pool", f"fast={disk}"])
    doomed, safe = service.volume("doomed", pool="fast"), service.volume("safe", len(DATA))
    for volume in (doomed, safe):
        write(volume, DATA)
    export = doomed.export()
    handle = export.connect()
    disk.resize(0)
    wait_until(lambda: doomed.client.get(doomed.route)["health"] == "pool_failed", "the failure")
    assert errno_of(handle.pread, PAGE, 0) == errno_of(handle.pwrite, DATA, 8 * MIB) == "EIO"
    assert doomed.client.request("POST", VOLUMES, {
        "name": "new", "size_bytes": MIB, "pool": "fast"}).body["code"] == "node_failed"
    export.detach()
    service.operator.expect(200, "POST", "/v1/pools/fast/abandon", {"force": True})
    doomed.client.delete(doomed.route)
    service.blockd.restart()
    assert service.operator.get("/v1/pools/fast")["health"] == "missing" and read(safe) == DATA


class Writer:
    """Writes numbered blocks to random places, 32 at a time, until its connection fails."""

    BLOCKS = 4096

    def __init__(self, export, seed):
        self.export, self.random = export, random.Random(seed)
        self.count, self.allowed = 0, [{0} for _ in range(self.BLOCKS)]

    def _write_batch(self, handle):
        begun = []
        for block in self.random.sample(range(self.BLOCKS), 32):
            self.count += 1
            self.allowed[block].add(self.count)
            data = nbd.Buffer.from_bytearray(bytearray(self.count.to_bytes(8, "big") * 512))
            begun.append((handle.aio_pwrite(data, block * PAGE), block, self.count))
        for cookie, block, number in begun:
            while not handle.aio_command_completed(cookie):
                handle.poll(-1)
            self.allowed[block] = {number}

    def run(self):
        handle = self.export.connect()
        while not errno_of(self._write_batch, handle):
            pass

    def await_progress(self):
        target = self.count + 256
        wait_until(lambda: self.count > target, "writes")

    def verify(self):
        data = self.export.connect().pread(self.BLOCKS * PAGE, 0)
        for sector in range(len(data) // 512):
            number = int.from_bytes(data[sector * 512:sector * 512 + 8], "big")
            assert number in self.allowed[sector // 8]


@pytest.mark.invariant(3)
@pytest.mark.parametrize("kind, cache", [
    ("loop4096", "writethrough"), pytest.param("sparse", "writeback", marks=pytest.mark.long_tail)])
def test_a_kill_under_load_loses_no_write_and_changes_no_snapshot(folder, cleanup, make_pool, kind,
                                                                  cache):
    pool = make_pool(kind)
    service = serve(folder, cleanup, pool, f",cache={cache}", ["--workers", 2])
    volumes = [service.volume(name, Writer.BLOCKS * PAGE) for name in "ab"]
    writers = [Writer(volume.export(), SEED + index) for index, volume in enumerate(volumes)]
    for _ in range(4 * soak.FACTOR):
        loads = [in_background(writer.run) for writer in writers]
        writers[0].await_progress()
        copy = clone(volumes[0], "copy")
        contents = read(copy)
        for writer in writers:
            writer.await_progress()
        service.blockd.kill()
        for load in loads:
            load.result()
        service.blockd.start()
        service.await_pool()
        for writer in writers:
            writer.verify()
        assert read(copy) == contents
        copy.client.delete(copy.route)
    service.blockd.stop()
    pool.check()


def test_io_on_a_block_device_takes_no_kernel_thread_per_request(start):
    service = start("loop512", ["--workers", 1])
    volume = service.volume(size=Writer.BLOCKS * PAGE)
    writer = Writer(export := volume.export(), SEED)
    load, most = in_background(writer.run), 0
    for round_ in range(8):
        snapshot(volume, f"s{round_}")
        writer.await_progress()
        most = max(most, len(faults.threads_of(service.blockd, "iou-wrk")))
    export.detach()
    load.result()
    assert most <= 4


@pytest.mark.invariant(10)
@pytest.mark.parametrize("is_attached_anew", [False, True])
def test_a_writer_is_told_exactly_if_its_disks_cache_may_be_gone(folder, cleanup, is_attached_anew):
    image, link = folder / "image", folder / "disk"
    cleanup.enter_context(new_disk_pool(image))
    link.symlink_to(cleanup.enter_context(kernel.loop_device(image)))
    service = serve(folder, cleanup, DiskPool(link, image), ",cache=writeback")
    volume = service.volume()
    export = volume.export()
    export.connect().pwrite(DATA, 0)
    service.blockd.kill()
    if is_attached_anew:
        link.unlink()
        link.symlink_to(cleanup.enter_context(kernel.loop_device(image)))
    service.blockd.start()
    assert volume.client.get(volume.route)["health"] == ("failed" if is_attached_anew else "ok")
    export.detach()
    assert read(volume)[:len(DATA)] == DATA


@pytest.mark.parametrize("setting", ["0", "1"])
def test_the_node_tells_a_device_that_needs_stable_writes(folder, cleanup, make_pool, setting):
    pool = make_pool("loop512")
    stable_writes = pathlib.Path("/sys/block") / pool.path.name / "queue/stable_writes"
    cleanup.callback(stable_writes.write_text, "0")
    stable_writes.write_text(setting)
    with Blockd(folder, pool=pool) as node:
        assert ("out of their reach" in node.log()) == (setting == "1")
