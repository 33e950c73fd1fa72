"""Losing one path of two costs no IO."""

import contextlib
import os

import pytest

from harness import kernel
from harness.daemons import PATIENCE_SECONDS, wait_until
from harness.service import ADDRESSES, MIB, NVME, RNBD
from harness.threads import in_background
from lab.cases import TCP_WAYS

PAST_THE_LOAD, BLOCK = 4 * MIB, 4096


def await_writes(path, count=50):
    target = path.counters()["writes"] + count
    wait_until(lambda: path.counters()["writes"] >= target, "writes on the path")


@contextlib.contextmanager
def write_held_on(path, device):
    """Only a write that begins after the disk has stalled is sure to have no answer on its way.
    The load may have none left to begin, so this adds its own until one takes that path."""
    blocks, writes = [], []
    with kernel.stalled("slow"):
        before = path.writes_begun()

        def add_write():
            blocks.append(os.urandom(BLOCK))
            writes.append(in_background(
                device.write, blocks[-1], PAST_THE_LOAD + len(writes) * BLOCK))
            return path.writes_begun() > before

        wait_until(add_write, "a write on the path")
        yield
    for write in writes:
        write.result()
    assert device.read(len(blocks) * BLOCK, PAST_THE_LOAD) == b"".join(blocks)


@pytest.mark.threads
@pytest.mark.parametrize("protocol, keys", [
    (RNBD, ""), (RNBD, ",keys=per-io"), (NVME, ""), *((way, "") for way in TCP_WAYS)])
def test_each_path_is_dropped_with_io_under_way_and_comes_back(
        start, stallable_pool, protocol, keys):
    service = start(pool=stallable_pool, rdma=[address + keys for address in ADDRESSES])
    device = service.volume().attach().map()
    paths = device.paths()

    def failovers():
        """Only RNBD counts them."""
        return sum(path.counters().get("failovers", 0) for path in paths)

    with kernel.verified_load(device):
        for dropped, other in (paths, paths[::-1]) * 2:
            await_writes(dropped)
            before = failovers()
            with write_held_on(dropped, device):
                dropped.drop()
            await_writes(other)
            assert protocol != RNBD or failovers() > before
            dropped.restore()


@pytest.fixture
def remote_line(peer):
    """The map_device line of a volume that the second guest serves."""
    finish = peer.start(f"tests/lab/guest/storage-host {os.environ['BERTH_BUILD']}")
    try:
        yield wait_until(lambda: peer.run("cat $TMPDIR/map 2>&-"), "the storage host",
                         5 * PATIENCE_SECONDS).strip()
    finally:
        kernel.unmap_all()
        peer.run("echo 1<>$TMPDIR/stop")
        output = finish()
        assert output.endswith("stopped cleanly\n"), output


def test_a_cable_to_another_machine_goes_silent_under_load(remote_line):
    device = kernel.map_device(remote_line)
    kept, cut = device.paths()
    with kernel.verified_load(device):
        await_writes(cut)
        kernel.run("tc", "qdisc", "add", "dev", "eth1", "root", "netem", "loss", "100%")
        wait_until(lambda: not cut.is_connected(), "the client to give up on the path")
        await_writes(kept)
    assert cut.counters()["failovers"] + kept.counters()["failovers"] > 0
    assert kept.is_connected()
    # Otherwise the unmap would wait for its disconnects to time out.
    kernel.run("tc", "qdisc", "del", "dev", "eth1", "root")
