"""Throttling, with the kernel's client."""

import concurrent.futures
import contextlib
import errno
import subprocess
import time

import pytest

from harness import kernel
from harness.daemons import wait_until
from harness.service import ADDRESSES, MIB, NVME, NVME_TCP, RNBD
from lab.cases import OVER_RDMA

SLOW = {"iops": {"limit": 50}}
# After one large write, the next has to wait for half a minute.
STANDSTILL = {"write_bytes_per_second": {"limit": 4096}}


def in_flight(device):
    return sum(path.counters()["inflight"] for path in device.paths())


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


def assert_held_to(iops, device, before, began):
    """The margin is for answers that were on their way."""
    assert device.reads_done() - before < iops * (time.monotonic() - began) + 25


@pytest.mark.gate
@pytest.mark.invariant(6)
@OVER_RDMA
def test_a_throttled_volume_does_not_stall_its_sibling(service):
    volume = service.volume("slow", qos=SLOW)
    slow = volume.attach().map()
    sibling = service.volume("sibling").attach().map()
    assert slow.session_name() != sibling.session_name()
    with deep_queue(slow):
        # Far below what the slowest machine gives the sibling, while the whole queue still drains
        # within NVMe's timeout. Set at the attach, it would have made the queue shallow.
        volume.set_qos({"iops": {"limit": 10}})
        began, before = time.monotonic(), slow.reads_done()
        kernel.run(*kernel.fio_command(
            sibling.node, "--rw=randread", "--iodepth=8", "--number_ios=2000"))
        # In a shared session, the throttled one would have done many for each of these.
        assert slow.reads_done() - before < 2000
        assert_held_to(10, slow, before, began)
        volume.set_qos(None)


@pytest.mark.threads
@pytest.mark.parametrize("protocol", [NVME, NVME_TCP])
def test_a_tenants_limit_holds_over_two_protocols_at_once(service, protocol):
    service.tenant("acme")
    service.operator.expect(200, "PATCH", "/v1/tenants/acme", {"qos": SLOW})
    devices = [service.volume(name).attach(protocol=name).map() for name in (RNBD, protocol)]
    with deep_queue(devices[0]), deep_queue(devices[1]):
        began, before = time.monotonic(), [device.reads_done() for device in devices]

        def reads():
            return [device.reads_done() - count for device, count in zip(devices, before)]

        wait_until(lambda: min(reads()) > 100, "both to get their share")
        assert sum(reads()) < 50 * (time.monotonic() - began) + 25
        service.operator.expect(200, "PATCH", "/v1/tenants/acme", {"qos": None})


def test_a_limit_on_a_shared_session_works_and_warns(service):
    volume = service.volume()
    device = volume.attach().map()
    [warning] = volume.set_qos(SLOW)["warnings"]
    assert warning["code"] == "shared_session"
    with deep_queue(device):
        began, before = time.monotonic(), device.reads_done()
        wait_until(lambda: volume.io()["read"]["total"]["throttled_operations"] > 100, "throttling")
        assert_held_to(50, device, before, began)
        assert "warnings" not in volume.set_qos(None)


@pytest.mark.threads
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
