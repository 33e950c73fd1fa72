"""The storage host loses power, with its pool and both databases on the one disk."""

import collections
import contextlib
import os
import sqlite3

import pytest

from harness import kernel, soak, write_log
from harness.service import MIB, Service
from lab.cases import in_gate

pytestmark = [pytest.mark.one_kernel, pytest.mark.seeded]

BLOCK, BLOCKS = 4096, 512
# For each block what it may hold, and the volumes and snapshots that must exist.
Promise = collections.namedtuple("Promise", "blocks ids")


class Workload:
    """`promises[n]` holds from the mark n until the next."""

    def __init__(self, service, is_write_back, dice):
        self.service, self.is_write_back, self.dice = service, is_write_back, dice
        self.volume = service.volume(size=BLOCKS * BLOCK)
        self.device = self.volume.attach().map()
        self.latest = [bytes(BLOCK)] * BLOCKS
        self.blocks = [frozenset([block]) for block in self.latest]
        self.ids, self.promises = [self.volume.id], []

    def change(self, action, fill):
        # Few places, so that most writes overwrite, and need no commit of the filesystem's log.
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

    def promise(self):
        return Promise(list(self.blocks), list(self.ids))

    def run(self, mark, steps):
        mix = [self.write] * 12 + [self.flush] * 5 + [self.discard, self.create, self.snapshot]
        for step in range(steps):
            if step % len(mix) == 0:
                self.dice.shuffle(mix)
            mark(step)
            self.promises.append(self.promise())
            mix[step % len(mix)]()


def verify(root, promise):
    data = (root / "pool" / promise.ids[0]).read_bytes()
    assert [place for place, allowed in enumerate(promise.blocks)
            if data[place * BLOCK:(place + 1) * BLOCK] not in allowed] == []
    assert all((root / "pool" / each).exists() for each in promise.ids)
    for name in ("api/catalog.db", "blockd/node.db"):
        with contextlib.closing(sqlite3.connect(root / name)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert set(promise.ids) <= {row[0] for row in db.execute("SELECT id FROM volumes")}


def start_again(root):
    with Service(root, root / "pool") as service:
        service.await_reconciler()
        assert service.operator.expect(200, "POST", "/v1/checks")["findings"] == []


def make_image(path, size):
    path.touch()
    os.truncate(path, size)
    return path


@pytest.mark.invariant(3)
@pytest.mark.parametrize("cache", [in_gate("writethrough"), "writeback"])
def test_all_that_was_promised_is_there_wherever_the_power_goes(scratch, folder, cache):
    dice, root = soak.dice(), folder / "root"
    image, log = make_image(scratch / "image", 320 * MIB), make_image(scratch / "log", 2048 * MIB)
    kernel.run("mkfs.xfs", "-q", image)
    kernel.run("cp", "--reflink", image, scratch / "replayed")
    with (write_log.recording(image, log) as (node, mark), kernel.mounted(node, root),
          Service(root, root / "pool", pool_settings=f",cache={cache}") as service):
        workload = Workload(service, cache == "writeback", dice)
        workload.run(mark, soak.rounds(20))
        mark("end")

    entries = list(write_log.read_entries(log))
    marks = [index for index, entry in enumerate(entries) if entry.mark]
    applied = 0
    # At each acknowledgement, and somewhere in every third step.
    for step, promise in enumerate(workload.promises):
        within = [dice.randint(marks[step], marks[step + 1])] * (step % 3 == 0)
        for cut in [marks[step], *within]:
            write_log.apply(entries[applied:cut], scratch / "replayed")
            applied = cut
            kernel.run("cp", "--reflink", scratch / "replayed", scratch / "cut")
            with kernel.mounted(scratch / "cut", root, "-o", "loop"):
                if within and cut == within[0] and step % 9 == 0:
                    start_again(root)
                verify(root, promise)
