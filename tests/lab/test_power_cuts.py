"""The storage host loses power, with its pool and both databases on the one disk."""

import collections
import contextlib
import os
import sqlite3

import pytest

from harness import kernel, soak, write_log
from harness.disk_pools import DiskPool
from harness.service import MIB, Service
from lab.cases import DEVICE, DISK, FILES, in_gate
from lab.device_mapper import dm_device

pytestmark = [pytest.mark.one_kernel, pytest.mark.seeded]

BLOCK, BLOCKS = 4096, 512
# The disk has XFS, and behind that room for a disk pool.
XFS_BYTES, POOL_BYTES = 320 * MIB, 64 * MIB
# For each block what it may hold, the volumes and snapshots that must exist, and for each snapshot
# what its blocks may hold.
Promise = collections.namedtuple("Promise", "blocks ids snapshots")


class Workload:
    """`promises[n]` holds from the mark n until the next."""

    def __init__(self, service, is_write_back, dice):
        self.service, self.is_write_back, self.dice = service, is_write_back, dice
        self.volume = service.volume(size=BLOCKS * BLOCK)
        self.device = self.volume.attach().map()
        self.latest = [bytes(BLOCK)] * BLOCKS
        self.blocks = [frozenset([block]) for block in self.latest]
        self.ids, self.snapshots, self.promises = [self.volume.id], {}, []

    def change(self, action, fill):
        # Few places, so that most writes overwrite, and need no commit of a log or a journal.
        first, count = self.dice.choice([0, 3, 254, 400]), self.dice.choice([1, 4, 8])
        data = fill * (count * BLOCK // len(fill))
        for place in range(first, first + count):
            self.latest[place] = data[:BLOCK]
            self.blocks[place] |= {data[:BLOCK]}
        self.promises[-1] = self.promise()
        action(data, first * BLOCK)
        if not self.is_write_back:
            self.settle()

    def settle(self):
        self.blocks = [frozenset([block]) for block in self.latest]

    def write(self):
        self.change(self.device.write, self.dice.randbytes(BLOCK))

    def discard(self):
        self.change(lambda data, offset: kernel.run(
            "blkdiscard", "-f", "-o", offset, "-l", len(data), self.device.node), bytes(BLOCK))

    def flush(self):
        self.device.flush()
        self.settle()

    def create(self):
        self.ids.append(self.service.volume(f"v{len(self.ids)}", MIB).id)

    def snapshot(self):
        route = f"{self.volume.route}/snapshots"
        self.ids.append(self.volume.client.create(route, name=f"s{len(self.ids)}")["id"])
        self.snapshots[self.ids[-1]] = list(self.blocks)

    def promise(self):
        return Promise(list(self.blocks), list(self.ids), dict(self.snapshots))

    def run(self, mark, steps):
        mix = [self.write] * 12 + [self.flush] * 4 + [self.snapshot] * 2
        mix += [self.discard, self.create]
        for step in range(steps):
            if step % len(mix) == 0:
                self.dice.shuffle(mix)
            mark(step)
            self.promises.append(self.promise())
            mix[step % len(mix)]()


def verify_blocks(pool, volume_id, blocks):
    data = (pool.read(volume_id, BLOCKS * BLOCK, 0) if isinstance(pool, DiskPool)
            else (pool / volume_id).read_bytes())
    assert [place for place, allowed in enumerate(blocks)
            if data[place * BLOCK:(place + 1) * BLOCK] not in allowed] == []


def verify_objects(pool, promise):
    if isinstance(pool, DiskPool):
        pool.check()
        assert set(promise.ids) <= set(pool.contents())
    else:
        assert all((pool / each).exists() for each in promise.ids)
    for snapshot_id, blocks in promise.snapshots.items():
        verify_blocks(pool, snapshot_id, blocks)


def verify_databases(root, promise):
    for name in ("api/catalog.db", "blockd/node.db"):
        with contextlib.closing(sqlite3.connect(root / name)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert set(promise.ids) <= {row[0] for row in db.execute("SELECT id FROM volumes")}


def start_again(root, pool):
    with Service(root, pool) as service:
        service.await_reconciler()
        assert service.operator.expect(200, "POST", "/v1/checks")["findings"] == []


def make_image(path, size):
    path.touch()
    os.truncate(path, size)
    return path


def pool_in(root, pool_kind):
    return DiskPool(root / "pool.image") if pool_kind == DISK else root / "pool"


@contextlib.contextmanager
def opened(node, root, pool_kind):
    """Mounts the disk's XFS, and yields the pool, which is in that or behind it."""
    start, sectors = XFS_BYTES // 512, POOL_BYTES // 512
    with (dm_device("xfs", f"0 {start} linear {node} 0") as first,
          dm_device("pool", f"0 {sectors} linear {node} {start}") as second,
          kernel.mounted(first, root)):
        yield DiskPool(second) if pool_kind == DEVICE else pool_in(root, pool_kind)


@contextlib.contextmanager
def opened_image(image, root, pool_kind):
    """The same for a file, and in less time."""
    with kernel.mounted(image, root, "-o", f"loop,sizelimit={XFS_BYTES}"):
        if pool_kind == DEVICE:
            with kernel.loop_device(image, "--offset", XFS_BYTES) as node:
                yield DiskPool(node)
        else:
            yield pool_in(root, pool_kind)


def make_disk(image, root, pool_kind):
    """Old data lies under a pool on a device. It shows if a map is durable before its data."""
    kernel.run("mkfs.xfs", "-q", make_image(image, XFS_BYTES))
    with image.open("ab") as file:
        file.write(b"x" * POOL_BYTES)
    with opened_image(image, root, pool_kind) as pool:
        if pool_kind == DISK:
            make_image(pool.path, POOL_BYTES)
        if pool_kind != FILES:
            pool.format("--force")
    return image


@pytest.mark.invariant(3)
@pytest.mark.parametrize("pool_kind, cache", [
    in_gate(DEVICE, "writethrough"), (DISK, "writethrough"), (FILES, "writethrough"),
    (DEVICE, "writeback"), (DISK, "writeback"), (FILES, "writeback")])
def test_all_that_was_promised_is_there_wherever_the_power_goes(scratch, folder, pool_kind, cache):
    dice, root = soak.dice(), folder / "root"
    image = make_disk(scratch / "image", root, pool_kind)
    log = make_image(scratch / "log", 2048 * MIB)
    kernel.run("cp", "--reflink", image, scratch / "replayed")
    with (write_log.recording(image, log) as (node, mark), opened(node, root, pool_kind) as pool,
          Service(root, pool, pool_settings=f",cache={cache}") as service):
        workload = Workload(service, cache == "writeback", dice)
        workload.run(mark, soak.rounds(20))
        mark("end")

    entries = list(write_log.read_entries(log))
    marks = [index for index, entry in enumerate(entries) if entry.mark]
    applied, known_ids = 0, []
    # At each acknowledgement, and somewhere in every third step.
    for step, promise in enumerate(workload.promises):
        within = [dice.randint(marks[step], marks[step + 1])] * (step % 3 == 0)
        for cut in [marks[step], *within]:
            write_log.apply(entries[applied:cut], scratch / "replayed")
            applied = cut
            kernel.run("cp", "--reflink", scratch / "replayed", scratch / "cut")
            with opened_image(scratch / "cut", root, pool_kind) as pool:
                if within and cut == within[0] and step % 9 == 0:
                    start_again(root, pool)
                verify_blocks(pool, promise.ids[0], promise.blocks)
                # A disk pool's tools take a second each in the lab.
                if pool_kind == FILES or cut in within or promise.ids != known_ids:
                    verify_objects(pool, promise)
                verify_databases(root, promise)
            known_ids = promise.ids
