"""Who may write, and until when."""

import contextlib
import errno
import struct

import pytest

from harness import kernel, nvme_probe, probe
from harness.daemons import wait_until
from harness.service import NVME
from lab.cases import OVER_RDMA

OLD, NEW, LATE = b"o" * 4096, b"n" * 4096, b"l" * 4096
WRITE_PROTECTED = 0x20


def try_writing_over_nvme(reader):
    with contextlib.ExitStack() as stack:
        _, queue = nvme_probe.open_controller(stack, reader.nvme)
        for opcode, words, data in ((nvme_probe.WRITE, [0, 0, 7], NEW),
                                    (nvme_probe.WRITE_ZEROES, [0, 0, 7], b""),
                                    (nvme_probe.DISCARD, [0, 4], struct.pack("<IIQ", 0, 8, 0))):
            assert queue.status(opcode, 1, words, data=data) == WRITE_PROTECTED


def try_writing_over_rnbd(reader):
    for mode in ("rw", "migration"):
        reader.replace_credential()
        line = kernel.with_setting(reader.line, "access_mode", mode)
        assert kernel.errno_of(kernel.map_device, line) == errno.EROFS

    reader.replace_credential()
    with probe.Probe.from_line(reader.line) as client:
        device_id = client.open(reader.id, writable=False)
        for op in (probe.WRITE, probe.DISCARD, probe.WRITE_ZEROES):
            assert client.io(device_id, op, 0, 4096, fill=1)[0] == errno.EROFS


@pytest.mark.gate
@OVER_RDMA
def test_a_reader_cannot_write_even_if_it_tries(service, protocol):
    volume = service.volume()
    volume.attach("h1").map().write(OLD)
    reader = volume.attach("h2", mode="ro")
    device = reader.map()
    assert device.attribute("ro") == "1"
    assert device.read(4096) == OLD
    device.unmap()
    (try_writing_over_nvme if protocol == NVME else try_writing_over_rnbd)(reader)
    assert volume.stored(4096) == OLD


@pytest.mark.threads
@OVER_RDMA
def test_a_second_writer_needs_migration_mode_and_a_third_is_refused(service, protocol):
    volume = service.volume()
    route = f"{volume.route}/attachments"
    first = volume.attach("h1")
    source = first.map()
    assert "h1" in volume.client.expect(409, "POST", route, {"host": "h2"})["detail"]
    target = volume.attach("h2", mode="migration").map()
    volume.client.expect(409, "POST", route, {"host": "h3", "mode": "migration"})

    source.write(OLD)
    assert target.read(4096) == OLD
    first.detach()
    target.write(NEW)
    refusal = kernel.errno_of(source.write, LATE)
    assert refusal if protocol == NVME else refusal == errno.EREMOTEIO  # a namespace vanishes
    assert volume.stored(4096) == NEW


@pytest.mark.parametrize("session_lives_on", [True, False])
def test_a_detached_device_never_writes_again(service, session_lives_on):
    volume = service.volume()
    sibling = service.volume("sibling").attach().map() if session_lives_on else None
    attachment = volume.attach()
    stale = attachment.map()
    stale.write(OLD)
    attachment.detach()
    assert kernel.errno_of(stale.write, LATE) == errno.EREMOTEIO
    assert kernel.errno_of(stale.read, 4096) == errno.EREMOTEIO

    again = volume.attach()
    assert (again.session_id == attachment.session_id) == session_lives_on
    fresh = again.map()
    fresh.write(NEW)
    assert kernel.errno_of(stale.write, LATE) == errno.EREMOTEIO

    service.restart()
    fresh.reconnect()
    if sibling:
        wait_until(lambda: sibling.attribute("rnbd/state") == "open", "the sibling to reopen")
        sibling.write(OLD)
        service.await_log("no such attachment")
    else:
        assert kernel.errno_of(stale.paths()[0].order, "reconnect") == errno.ENOTCONN
        service.await_log("revoked or replaced")
    assert kernel.errno_of(stale.write, LATE)
    assert fresh.read(4096) == volume.stored(4096) == NEW


def test_a_client_that_skips_open_cannot_use_an_old_device_id(service):
    volume = service.volume()
    service.volume("sibling").attach()
    attachment = volume.attach()
    with probe.Probe.from_line(attachment.line, "reconnect_ms=200") as client:
        old_id = client.open(attachment.id)
        attachment.detach()
        new_id = client.open(volume.attach().id)
        service.restart()
        wait_until(lambda: client.stats()[0]["reconnects"], "the client to reconnect")
        assert client.io(old_id, probe.WRITE, 0, 4096, fill=1)[0] == errno.EREMOTEIO
        assert client.io(new_id, probe.READ, 0, 4096) == (0, bytes(64))
