"""Throttling, with the kernel's client."""

import concurrent.futures
import contextlib
import errno
import subprocess
import time

from harness import kernel
from harness.daemons import wait_until
from harness.service import ADDRESSES, MIB

SLOW = {"iops": {"limit": 50}}
# After one large write, the next has to wait for half a minute.
STANDSTILL = {"write_bytes_per_second": {"limit": 4096}}


def in_flight(device):
    return sum(map(int, device.attribute("inflight").split()))


@contextlib.contextmanager
def deep_queue(device):
    with subprocess.Popen(kernel.fio_command(
            device.node, "--rw=randread", "--iodepth=256", "--time_based", "--runtime=1h"),
            stdout=subprocess.DEVNULL) as load:
        try:
            wait_until(lambda: in_flight(device) >= 100, "a deep queue")
            yield
        finally:
            load.terminate()


def assert_held_to_50_iops(device, before, began):
    """The margin is for answers that were on their way."""
    assert kernel.reads_done(device) - before < 50 * (time.monotonic() - began) + 25


def test_a_throttled_volume_does_not_stall_its_sibling(service):
    slow = service.volume("slow", qos=SLOW).attach().map()
    sibling = service.volume("sibling").attach().map()
    assert slow.attribute("rnbd/session") != sibling.attribute("rnbd/session")
    with deep_queue(slow):
        before, began = kernel.reads_done(slow), time.monotonic()
        kernel.run(*kernel.fio_command(
            sibling.node, "--rw=randread", "--iodepth=8", "--number_ios=2000"))
        # In a shared session, the throttled one would have done many for each of these.
        assert kernel.reads_done(slow) - before < 2000
        assert_held_to_50_iops(slow, before, began)


def test_a_limit_on_a_shared_session_works_and_warns(service):
    volume = service.volume()
    device = volume.attach().map()
    [warning] = volume.set_qos(SLOW)["warnings"]
    assert warning["code"] == "shared_session"
    with deep_queue(device):
        before, began = kernel.reads_done(device), time.monotonic()
        wait_until(lambda: volume.io()["read"]["total"]["throttled_operations"] > 100, "throttling")
        assert_held_to_50_iops(device, before, began)
        assert "warnings" not in volume.set_qos(None)


def test_a_throttled_write_fails_over_and_a_detach_does_not_wait_for_one(start):
    service = start(rdma=ADDRESSES)
    volume = service.volume(qos=STANDSTILL)
    attachment = volume.attach()
    device = attachment.map()
    before = service.resources()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        writing = threads.submit(device.write, b"a" * MIB)
        wait_until(lambda: volume.io()["write"]["total"]["operations"], "the first part")
        busy = max(device.paths(), key=lambda path: path.counters()["inflight"])
        busy.order("reconnect")
        service.await_resources(before)
        assert not writing.done()
        volume.set_qos(None)
        writing.result()

        volume.set_qos(STANDSTILL)
        writing = threads.submit(kernel.errno_of, device.write, b"b" * MIB)
        wait_until(lambda: b"b" in volume.stored(MIB), "the first part")
        attachment.detach()
        assert writing.result() == errno.EREMOTEIO
    assert b"a" in volume.stored(MIB)
