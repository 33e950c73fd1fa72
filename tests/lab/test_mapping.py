"""berthctl's attach-and-map and unmap-and-detach."""

import subprocess

import pytest

from harness import kernel, nvme
from lab.cases import OVER_RDMA

pytestmark = pytest.mark.host

CONFLICT = 4


def attempt(service, *words):
    return subprocess.run(service.berthctl("volume", *words), capture_output=True, text=True)


def attachments(volume):
    return volume.client.items(f"{volume.route}/attachments")


@OVER_RDMA
def test_map_and_unmap_are_safe_to_repeat_and_share_a_session(service):
    first, second = service.volume("first"), service.volume("second")
    device = service.map_with_berthctl("first")
    assert service.map_with_berthctl("first").node == device.node
    other = service.map_with_berthctl("second")
    assert other.session_name() == device.session_name()

    for _ in range(2):
        assert attempt(service, "unmap", "first").returncode == 0
    assert [device.name for device in kernel.devices() + nvme.devices()] == [other.name]
    assert attachments(first) == [] and len(attachments(second)) == 1
    other.write(bytes(512))


@OVER_RDMA
def test_unmap_refuses_a_mounted_device_and_flushes_an_idle_one(service, folder):
    volume = service.volume()
    device = service.map_with_berthctl("disk")
    kernel.run("mkfs.ext4", "-q", device.node)
    with kernel.mounted(device.node, folder / "mnt") as mount:
        for command in ("unmap", "detach"):
            assert attempt(service, command, "disk").returncode == CONFLICT
        (mount / "file").write_text("still writable")
    with open(device.node, "r+b") as cached:
        cached.write(b"last words")
    assert attempt(service, "unmap", "disk").returncode == 0
    assert volume.stored(10) == b"last words"
    assert kernel.devices() == nvme.controllers() == []


def test_a_newer_unused_credential_does_not_fence_the_hosts_other_volumes(service):
    first = service.volume("first").attach()
    device = first.map()
    first.replace_credential()
    service.volume("second")
    service.map_with_berthctl("second").write(bytes(512))
    device.write(b"k" * 512)
    assert first.volume.stored(512) == b"k" * 512


def test_a_spent_credential_is_replaced_without_asking(service):
    service.volume()
    device = service.map_with_berthctl("disk")
    device.write(b"k" * 512)
    spent = device.attribute("rnbd/session")
    device.unmap()  # as a reboot would

    result = attempt(service, "map", "disk")
    [device] = kernel.devices()
    assert result.stdout == f"{device.node}\n"
    assert device.attribute("rnbd/session") != spent
    assert "berth-1-" not in result.stderr
    assert device.read(512) == b"k" * 512


def test_a_read_only_map(service):
    service.volume()
    assert service.map_with_berthctl("disk", "--mode", "ro").attribute("ro") == "1"


@OVER_RDMA
def test_unmap_removes_a_device_that_was_detached_elsewhere(service):
    volume = service.volume()
    service.map_with_berthctl("disk")
    [attachment] = attachments(volume)
    volume.client.delete(f"{volume.route}/attachments/{attachment['id']}")
    assert attempt(service, "unmap", "disk").returncode == 0
    assert kernel.devices() == nvme.controllers() == []
