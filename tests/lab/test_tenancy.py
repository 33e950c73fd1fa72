"""One tenant can reach nothing of another's."""

import errno
import struct

import pytest

from harness import kernel, probe
from harness.service import NVME, RNBD, TCP_DIGESTS
from lab.cases import over_every_fabric

SECRET = b"s" * 4096


@pytest.mark.invariant(1)
@pytest.mark.threads
@over_every_fabric(RNBD, NVME, TCP_DIGESTS)
def test_two_tenants_do_io_at_once(service):
    first = service.volume(tenant="first").attach().map()
    second = service.volume(tenant="second").attach().map()
    assert first.session_name() != second.session_name()
    far = 32 << 20
    first.write(SECRET, far)
    with kernel.verified_load(first):
        kernel.verify(second.node, "--bsrange=512-128k", "--size=16M")
    assert first.read(4096, far) == SECRET
    assert second.read(4096, far) == bytes(4096)


@pytest.mark.threads
@over_every_fabric(RNBD, NVME)
def test_a_wrong_secret_gets_no_device_and_harms_no_right_one(service):
    attachment = service.volume().attach()
    before = service.resources()
    assert kernel.errno_of(attachment.map_with_wrong_secret)
    service.await_log("refused a")
    service.await_resources(before)
    device = attachment.map()
    device.write(SECRET)
    assert device.session_name()[-20:] not in service.blockd.log() + service.api.log()
    assert "DHHC" not in service.blockd.log() + service.api.log()


def test_naming_anothers_volume_is_refused_over_rest(service):
    theirs = service.volume(tenant="victim")
    attachment = theirs.attach()
    rival = service.tenant("rival")
    for route in (theirs.route, f"/v1/tenants/rival/volumes/{theirs.id}"):
        assert rival.request("GET", route).status == 404
        assert rival.request("POST", f"{route}/attachments", {"host": "h2"}).status == 404
        assert rival.request("GET", f"{route}/attachments/{attachment.id}").status == 404
        # Under its own tenant, detaching what is missing succeeds.
        deletion = rival.request("DELETE", f"{route}/attachments/{attachment.id}")
        assert deletion.status == (404 if route == theirs.route else 204)
    for route in (attachment.credentials, attachment.credentials.replace("victim", "rival")):
        assert rival.request("POST", route, {"replaces": 1, "force": True}).status == 404
    attachment.map().write(SECRET)


@pytest.mark.gate
@pytest.mark.invariant(1)
def test_naming_anothers_volume_is_refused_over_rdma(service):
    theirs = service.volume(tenant="victim")
    attachment = theirs.attach()
    attachment.map().write(SECRET)
    own = service.volume(tenant="rival").attach()
    own.map()
    for name in (attachment.id, theirs.id, str(service.blockd.disk.path), "att_" + "0" * 24):
        line = kernel.with_setting(own.line, "device_path", name)
        assert kernel.errno_of(kernel.map_device, line) == errno.ENOENT


def test_device_ids_and_keys_mean_nothing_in_another_session(service):
    volumes = [service.volume(f"disk{n}", tenant="victim") for n in range(3)]
    theirs = [volume.attach() for volume in volumes]
    own = service.volume(tenant="rival").attach()
    with probe.Probe.from_line(theirs[0].line) as victim, probe.Probe.from_line(own.line) as rival:
        device_ids = [victim.open(attachment.id) for attachment in theirs]
        own_id = rival.open(own.id)
        for device_id in set(device_ids) - {own_id}:
            assert rival.io(device_id, probe.WRITE, 0, 4096, fill=1)[0] == errno.EREMOTEIO
        assert rival.io(own_id, probe.WRITE, 0, 4096, fill=1)[0] == 0

        request = probe.io_message(own_id, probe.FLUSH, 0, 0) + struct.pack("<HH", 2, 32)
        rival.ask("raw", 0, 0, request, 32, *victim.ask("key", 0))
        rival.await_path_down()
        assert [volume.allocated() for volume in volumes] == [0, 0, 0]
        victim.load(device_ids[0], 20)
