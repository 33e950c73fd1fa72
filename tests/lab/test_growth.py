"""Online growth of a mounted volume, over each of the kernel's clients."""

import itertools
import os

import pytest

from harness import kernel
from harness.daemons import wait_until
from harness.service import ANY_NVME, MIB, NVME, RNBD
from lab.cases import DISK, FILES, TCP_WAYS


def size_of(device):
    return int(device.attribute("size")) * 512


@pytest.mark.parametrize("protocol, pool_kind", [
    *itertools.product([RNBD, NVME, "nbd"], [DISK, FILES]), *((way, DISK) for way in TCP_WAYS)])
def test_a_mounted_volume_grows(start, cleanup, folder, protocol):
    service = start(arguments=["--nbd", "127.0.0.1"])
    volume, data = service.volume(size=16 * MIB), os.urandom(4096)

    def berthctl(verb, *options):
        return kernel.run(*service.berthctl("volume", verb, "disk", *options))

    cleanup.callback(berthctl, "unmap", "--force")
    device = service.map_with_berthctl("disk", "--protocol", protocol)
    kernel.run("mkfs.ext4", "-q", device.node)
    with kernel.mounted(device.node, folder / "mnt") as mount:
        (mount / "file").write_bytes(data)
        berthctl("resize", "--size", "32MiB")
        assert size_of(device) == 32 * MIB

        # Grown from elsewhere, only an NVMe device hears of it.
        volume.client.expect(200, "PATCH", volume.route, {"size_bytes": 64 * MIB})
        if protocol in ANY_NVME:
            wait_until(lambda: size_of(device) == 64 * MIB, "the notice")
        else:
            assert size_of(device) == 32 * MIB
        assert berthctl("refresh") == berthctl("refresh") == f"{device.node}\n"
        assert size_of(device) == 64 * MIB
        assert device.read(4096, 64 * MIB - 4096) == bytes(4096)

        kernel.run("resize2fs", device.node)
        status = os.statvfs(mount)
        assert status.f_bavail * status.f_frsize > 40 * MIB
        assert (mount / "file").read_bytes() == data
    kernel.run("e2fsck", "-fn", device.node)
    device.write(data, 64 * MIB - 4096)
    assert volume.stored(4096, 64 * MIB - 4096) == data
