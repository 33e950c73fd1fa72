"""Snapshots and full pools, under the kernel's client and filesystems."""

import errno
import os
import subprocess

from harness import kernel
from harness.contents import clone, snapshot
from harness.daemons import wait_until
from harness.service import MIB
from lab.cases import ON_BOTH_TYPES

CHURN = """
import os, sys
for number in range(10**9):
    with open(f"{sys.argv[1]}/busy{number % 50}", "wb") as file:
        file.write(bytes([number % 256]) * 20000)
        if number % 5 == 0:
            os.fsync(file.fileno())
    if number % 7 == 0:
        os.rename(file.name, f"{sys.argv[1]}/moved{number % 11}")
"""


@ON_BOTH_TYPES
def test_a_snapshot_of_a_busy_filesystem_passes_fsck_and_holds_what_was_synced(service, folder):
    volume, data = service.volume(size=32 * MIB), os.urandom(MIB)
    device = volume.attach().map()
    kernel.run("mkfs.ext4", "-q", device.node)
    with kernel.mounted(device.node, folder / "source") as source:
        churn = subprocess.Popen(["/usr/bin/python3", "-c", CHURN, source])
        try:
            wait_until((source / "busy49").exists, "the load")
            (source / "synced").write_bytes(data)
            kernel.run("sync", source / "synced", source)
            snapshot(volume)
            (source / "later").touch()
            kernel.run("sync", source / "later", source)
            assert churn.poll() is None
        finally:
            churn.kill()
            churn.wait()

    copy = clone(volume, "copy", source={"snapshot": "snap"}).attach().map()
    assert "needs_recovery" in kernel.run("dumpe2fs", "-h", copy.node)
    with kernel.mounted(copy.node, folder / "copy") as mounted:
        assert (mounted / "synced").read_bytes() == data and not (mounted / "later").exists()
    kernel.run("e2fsck", "-fn", copy.node)


def leave_little_space(service):
    if service.blockd.disk:
        free_bytes = service.operator.get("/v1/pools/default")["free_bytes"]
        # A thick volume has to leave 32 MiB.
        service.operator.create("/v1/tenants/acme/volumes", name="ballast", thick=True,
                                size_bytes=free_bytes // MIB * MIB - 40 * MIB)
    else:
        status = os.statvfs(service.blockd.pool)
        kernel.run("fallocate", "-l", str(status.f_bavail * status.f_frsize - 4 * MIB),
                   service.blockd.pool / "ballast")


@ON_BOTH_TYPES
def test_a_full_pool_takes_discards_and_recovers(start, make_pool, loop_disk):
    service = start(make_pool(loop_disk()))
    volume = service.volume()
    device = volume.attach().map()
    device.write(b"a" * 8 * MIB)
    leave_little_space(service)
    # Either takes 1 MiB, because of the extent hint on XFS.
    data, offset = bytes(4096 if volume.file else MIB), 8 * MIB
    while not (error := kernel.errno_of(device.write, data, offset)):
        offset += MIB
    assert error == errno.ENOSPC and volume.client.get(volume.route)["health"] == "pool_full"

    assert device.read(512) == b"a" * 512
    kernel.run("blkdiscard", "-f", "-o", str(MIB), "-l", str(4 * MIB), device.node)
    wait_until(lambda: not kernel.errno_of(device.write, data, offset), "the freed space")
