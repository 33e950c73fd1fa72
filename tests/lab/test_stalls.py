"""A write that is stuck in the pool holds up what depends on it, and nothing else."""

import concurrent.futures
import errno

import pytest

from harness import kernel, probe
from harness.daemons import wait_until
from harness.service import ADDRESSES
from lab.cases import ON_BOTH_TYPES


def start_slow(start, stallable_pool, default_pool=None):
    """A service with one worker, two paths, and a pool "slow" that can be stalled."""
    return start(default_pool, rdma=ADDRESSES,
                 arguments=["--workers", 1, "--pool", f"slow={stallable_pool}"])


@pytest.fixture
def slow(start, stallable_pool):
    return start_slow(start, stallable_pool)


def round_trip(client):
    """One request on each path, after which the server has read all that was sent before."""
    before = sum(path["inflight"] for path in client.stats())
    for _ in ADDRESSES:
        client.start_io(0, probe.FLUSH, 0, 0)
    wait_until(lambda: sum(path["inflight"] for path in client.stats()) == before, "two answers")


@ON_BOTH_TYPES
def test_a_detach_waits_for_io_under_way_while_others_carry_on(slow):
    attachment = slow.volume(pool="slow").attach()
    with (probe.Probe.from_line(attachment.line, f"policy={probe.ROUND_ROBIN}") as client,
          concurrent.futures.ThreadPoolExecutor() as threads):
        device_id = client.open(attachment.id)
        with kernel.stalled("slow"):
            # More than the kernel would have threads for, unless it is asked.
            for block in range(64):
                op = probe.DISCARD if block % 2 else probe.WRITE
                client.start_io(device_id, op, 8 * block, 4096, fill=1)
            round_trip(client)
            detaching = threads.submit(attachment.volume.client.request, "DELETE", attachment.route)

            neighbour = slow.volume(tenant="neighbour").attach().map()
            kernel.verify(neighbour.node, "--bs=16k", "--size=1M")
            assert not detaching.done() or detaching.result().status == 503
            route = f"{attachment.volume.route}/attachments"
            attachment.volume.client.expect(409, "POST", route, {"host": "h2"})
        statuses = [status for status, _ in client.finish()[:64]]
        # Discards take turns, and those that have not begun are fenced off.
        assert set(statuses[::2]) == {0} and set(statuses[1::2]) <= {0, errno.EREMOTEIO}
        attachment.detach()
        assert client.io(device_id, probe.WRITE, 0, 4096)[0] == errno.EREMOTEIO


@ON_BOTH_TYPES
def test_a_write_is_not_answered_while_its_tag_is_busy_on_a_lost_path(
        start, stallable_pool, scratch):
    # Reading a disk pool past the node would freeze the node, which its stuck IO prevents.
    slow = start_slow(start, stallable_pool, scratch / "files")
    stuck, free = slow.volume("stuck", pool="slow").attach(), slow.volume("free").attach()
    with probe.Probe.from_line(free.line, f"policy={probe.ROUND_ROBIN}") as client:
        stuck_id, free_id = client.open(stuck.id), client.open(free.id)
        round_trip(client)
        with kernel.stalled("slow"):
            # To the server, this is the original of the next call: the same tag, on path 0.
            tag = client.ask("start", "r", 0, probe.io_message(0, probe.FLUSH, 0, 0))["tag"] + 3
            original = bytes(512) + probe.io_message(stuck_id, probe.WRITE, 0, 512) + b"\2\0\x20\0"
            client.ask("raw", tag, 0, original, tag << 21 | 544)
            client.finish()
            round_trip(client)
            client.ask("cut", 0)

            repeat = probe.io_message(free_id, probe.WRITE, 0, 512)
            assert client.ask("start", "w", 512, repeat, 9)["tag"] == tag
            wait_until(lambda: free.volume.stored(512) == b"\x09" * 512, "the repeat to be stored")
            # This overlaps the repeat, so it is answered only after the repeat has finished.
            client.start_io(free_id, probe.WRITE, 0, 512, fill=10)
            wait_until(lambda: free.volume.stored(512) == b"\x0a" * 512, "the next write")
            wait_until(lambda: client.stats()[1]["inflight"] <= 1, "its answer")
            assert client.stats()[1]["inflight"] == 1
        assert [status for status, _ in client.finish()[-2:]] == [0, 0]


@ON_BOTH_TYPES
def test_reusing_a_busy_tag_ends_the_path_but_not_its_io(slow):
    attachment = slow.volume(pool="slow").attach()
    with probe.Probe.from_line(attachment.line) as client:
        write = probe.io_message(client.open(attachment.id), probe.WRITE, 0, 512)
        with kernel.stalled("slow"):
            for _ in range(2):
                client.ask("raw", 9, 0, b"w" * 512 + write + b"\2\0\x20\0", 9 << 21 | 544)
            client.await_path_down()
        attachment.detach()
    slow.await_log("a chunk that is in use")
    assert attachment.volume.attach("h2").map().read(512) == b"w" * 512
