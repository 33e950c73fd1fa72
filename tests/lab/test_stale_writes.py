"""A write that lingers below the server does not land after a newer one."""

import concurrent.futures
import contextlib
import errno
import os
import pathlib

import pytest

from harness import kernel, soak
from harness.daemons import wait_until
from harness.service import ADDRESSES, MIB, NVME, NVME_TCP, RNBD
from lab.cases import DEVICE, DISK, FILES, in_gate, on_pools

OLD, NEW = b"o" * 4096, b"n" * 4096


class Holder:
    """Holds one write on its way to the pool's disk, while later ones overtake it. The
    write is charged to a cgroup that has no bandwidth, which the server then leaves."""

    def __init__(self, root):
        self.root, self.group = root, root / "held"
        (root / "cgroup.subtree_control").write_text("+io")
        self.group.mkdir(exist_ok=True)

    def _limit(self, daemon, rate):
        status = os.stat(daemon.disk.path if daemon.disk else daemon.pool)
        disk = status.st_rdev or status.st_dev
        (self.group / "io.max").write_text(f"{os.major(disk)}:{os.minor(disk)} wbps={rate}")

    @contextlib.contextmanager
    def holding(self, daemon, write):
        """Yields the future of `write`."""
        pid = daemon.process.pid

        def written():
            return pathlib.Path(f"/proc/{pid}/io").read_text().split("write_bytes:")[1].split()[0]

        self._limit(daemon, 2)
        (self.group / "cgroup.procs").write_text(str(pid))
        before = written()
        with concurrent.futures.ThreadPoolExecutor() as self.threads:
            try:
                future = self.threads.submit(write)
                wait_until(lambda: written() != before, "the write to leave the server")
                (self.root / "cgroup.procs").write_text(str(pid))
                yield future
            finally:
                self._limit(daemon, "max")


@pytest.fixture
def holder(folder):
    with kernel.mounted("none", folder / "cgroup", "-t", "cgroup2") as root:
        yield Holder(root)


def prepare(service, **other):
    """Overwrites need no lock in a filesystem and no record in a journal, which would put them in
    order."""
    volume = service.volume(size=MIB)
    device = volume.attach().map()
    device.write(bytes(MIB))
    return volume, device, service.volume("other", MIB, **other).attach("h2").map()


def let_it_overtake(other):
    """Gives a server without protection the time to answer the retry and a newer write."""
    for _ in range(20):
        other.write(NEW)


def settled(volume, offset, scratch):
    volume.client.delete(f"{volume.route}/attachments")
    kernel.run("dd", "if=/dev/zero", f"of={scratch}/barrier", "count=1", "conv=fsync")
    return volume.stored(4096, offset)


@pytest.mark.invariant(4)
@pytest.mark.threads
@pytest.mark.seeded
@pytest.mark.parametrize("protocol, pool_kind", [
    in_gate(RNBD, DEVICE), in_gate(NVME, DEVICE), (RNBD, FILES), (NVME, FILES), (NVME_TCP, DEVICE)])
def test_after_a_failover(start, holder, scratch):
    service, dice = start(rdma=ADDRESSES), soak.dice()
    volume, device, other = prepare(service)
    offsets = dice.choices(range(0, MIB, 4096), k=soak.rounds(2))
    for offset in offsets:
        def write_both():
            device.write(OLD, offset)
            device.write(NEW, offset)

        before = {path: path.writes_begun() for path in device.paths()}
        with holder.holding(service.blockd, write_both) as writes:
            [lost] = [path for path, count in before.items() if path.writes_begun() > count]
            lost.drop()
            let_it_overtake(other)
        writes.result()
        lost.restore()
    assert {settled(volume, offset, scratch) for offset in offsets} == {NEW}


@pytest.mark.invariant(4)
@on_pools(in_gate(DISK), FILES)
def test_after_a_reconnect(service, holder, scratch):
    volume, device, other = prepare(service)
    with holder.holding(service.blockd, lambda: device.write(OLD)) as old:
        device.paths()[0].order("disconnect")
        assert old.exception().errno == errno.EIO
        device.reconnect()
        new = holder.threads.submit(device.write, NEW)
        let_it_overtake(other)
    new.result()
    assert settled(volume, 0, scratch) == NEW


@pytest.mark.invariant(4)
@pytest.mark.parametrize("protocol, pool_kind", [
    in_gate(RNBD, DEVICE), in_gate(NVME, DISK), in_gate(RNBD, FILES),
    (NVME, DEVICE), (RNBD, DISK), (NVME, FILES), (NVME_TCP, DISK)])
def test_after_a_kill_and_others_do_not_wait(start, new_pool, holder, scratch, protocol, pool_kind):
    """In a pool of files only that volume waits. A disk pool waits as a whole."""
    service = start(arguments=["--pool", f"second={new_pool('second')}"])
    volume, device, other = prepare(service, pool="default" if pool_kind == FILES else "second")

    def write_anew():
        """A pool that is missing answers with EIO."""
        if pool_kind == FILES:
            device.write(NEW)
        else:
            wait_until(lambda: not kernel.errno_of(device.write, NEW), "the pool")

    with holder.holding(service.blockd, lambda: device.write(OLD)) as old:
        service.blockd.kill()
        assert protocol != RNBD or old.exception().errno == errno.EIO
        service.blockd.start()
        if protocol == RNBD:
            device.reconnect()
        other.reconnect()
        # NVMe sends the old one again by itself.
        new = holder.threads.submit(lambda: (old.exception(), write_anew()))
        let_it_overtake(other)
        health = "stalled" if pool_kind == FILES else "pool_missing"
        wait_until(lambda: new.done() or volume.client.get(volume.route)["health"] == health,
                   "the wait to show")
    new.result()
    assert settled(volume, 0, scratch) == NEW
    reason = "an earlier berth-blockd" if pool_kind == FILES else "pool default does not answer"
    assert reason in service.blockd.log()
