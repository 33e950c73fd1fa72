"""Who may write, and until when."""

import errno
import subprocess

import pytest

from harness import kernel, probe
from harness.daemons import wait_until
from harness.service import ANY_NVME, NVME, RNBD
from lab.cases import over_every_fabric

OLD, NEW, LATE = b"o" * 4096, b"n" * 4096, b"l" * 4096


def try_writing_over_nvme(reader):
    """nvme-cli's commands pass the kernel's check. The larger write does not fit into a capsule."""
    device = reader.map()
    for verb, *options in (("write", "--block-count=7", "--data-size=4096", "--data=/dev/zero"),
                           ("write", "--block-count=127", "--data-size=65536", "--data=/dev/zero"),
                           ("write-zeroes", "--block-count=7"),
                           ("dsm", "--ad", "--slbs=0", "--blocks=8")):
        result = subprocess.run(["nvme", verb, device.node, *options], capture_output=True,
                                text=True)
        assert result.returncode and "Write Protected" in result.stderr, result
    assert device.read(4096) == OLD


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


@over_every_fabric(RNBD, NVME)
def test_a_reader_cannot_write_even_if_it_tries(service, protocol):
    volume = service.volume()
    volume.attach("h1").map().write(OLD)
    reader = volume.attach("h2", mode="ro")
    device = reader.map()
    assert device.attribute("ro") == "1"
    assert device.read(4096) == OLD
    device.unmap()
    (try_writing_over_nvme if protocol in ANY_NVME else try_writing_over_rnbd)(reader)
    assert volume.stored(4096) == OLD


@pytest.mark.threads
@over_every_fabric()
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
    assert refusal == errno.EREMOTEIO if protocol == RNBD else refusal  # a namespace vanishes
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
