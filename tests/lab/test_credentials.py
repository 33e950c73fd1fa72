"""A credential lets in one client, once."""

import errno
import time

import pytest

from harness import kernel, probe
from harness.daemons import wait_until
from harness.service import ADDRESSES


def assert_refused(service, line, code, reason):
    assert kernel.errno_of(kernel.map_device, line) == code
    assert reason in service.blockd.log()
    proof = kernel.setting(line, "sessname").rsplit("-")[-1]
    assert proof[:-1] not in service.blockd.log() + service.api.log()


@pytest.mark.parametrize("keys", ["plain", "per-io"])
def test_a_wrong_credential_is_refused_on_every_path(start, keys):
    service = start(rdma=[f"{address},keys={keys}" for address in ADDRESSES])
    attachment = service.volume().attach()
    name = kernel.setting(attachment.line, "sessname")
    for wrong in (name[:-1] + ("0" if name[-1] != "0" else "1"), "x" * 254):
        line = kernel.with_setting(attachment.line, "sessname", wrong)
        assert_refused(service, line, errno.EACCES, "its credential is wrong")
    attachment.map().write(bytes(512))


def test_an_expired_credential_is_refused_and_then_renewed(start):
    service = start(arguments=["--credential-ttl", 1])
    attachment = service.volume().attach()
    issued = time.time()
    wait_until(lambda: time.time() > issued + 1, "the credential to expire")
    service.blockd.command[-1] = "600"
    service.restart()
    assert_refused(service, attachment.line, errno.EKEYEXPIRED, "has expired")
    assert attachment.refresh()["generation"] == 2
    attachment.map().write(bytes(512))


def test_a_revoked_credential_is_refused(service):
    attachment = service.volume().attach()
    replaced = attachment.line
    attachment.replace_credential()
    assert_refused(service, replaced, errno.EKEYREVOKED, "revoked or replaced")
    attachment.detach()
    assert_refused(service, attachment.line, errno.EKEYREVOKED, "revoked or replaced")


def test_a_used_credential_is_refused_even_after_a_crash(service):
    attachment = service.volume().attach()
    assert not attachment.refresh()["spent"]
    device = attachment.map()
    assert attachment.refresh()["spent"]
    with probe.Probe.from_line(attachment.line) as copycat:
        assert copycat.try_open(attachment.id)[0] == errno.EKEYREJECTED
    device.write(bytes(512))
    device.unmap()

    service.blockd.kill()
    service.blockd.start()
    assert_refused(service, attachment.line, errno.EKEYREJECTED, "used its credential already")


def test_the_next_generation_needs_force_and_fences_the_old_when_used(service):
    volume = service.volume()
    attachment = volume.attach()
    old = attachment.map()
    volume.client.refused(409, "session_live", "POST", attachment.credentials, {"replaces": 1})
    for _ in range(2):
        body = {"replaces": 1, "force": True}
        assert volume.client.expect(200, "POST", attachment.credentials, body)["generation"] == 2
    old.write(b"1" * 512)

    attachment.refresh()
    attachment.map().write(b"2" * 512)
    assert kernel.errno_of(old.write, b"3" * 512)
    wait_until(lambda: old.attribute("rnbd/state") == "closed", "the old device to close")
    assert kernel.errno_of(old.paths()[0].order, "reconnect") == errno.ENOTCONN
    service.await_log("revoked or replaced")
    assert kernel.errno_of(old.write, b"3" * 512)
    assert volume.stored(512) == b"2" * 512
