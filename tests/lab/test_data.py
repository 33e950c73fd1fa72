"""What is written stays written."""

import errno
import os
import pathlib
import random

import pytest

from harness import kernel, probe
from harness.service import MIB, NVME, NVME_TCP, RNBD
from lab.cases import DEVICE, DISK, FILES, ON_BOTH_TYPES, ON_FILES, TCP_WAYS, in_gate

BLOCK = b"\xa5" * 4096
MAKE_AND_CHECK = {"ext4": (["mkfs.ext4", "-q"], ["e2fsck", "-fn"]),
                  "xfs": (["mkfs.xfs", "-q"], ["xfs_repair", "-n"])}
# For what is the store's work, which neither digests nor TLS have a part in.
OTHER_STORES = [(RNBD, FILES), (NVME, FILES), (NVME_TCP, DISK)]
ON_EVERY_STORE = pytest.mark.parametrize(
    "protocol, pool_kind", [(RNBD, DISK), (NVME, DISK), *OTHER_STORES])
ON_EVERY_STORE_WITH_GATE = pytest.mark.parametrize(
    "protocol, pool_kind", [in_gate(RNBD, DISK), in_gate(NVME, DISK), *OTHER_STORES])


def disk_flushes():
    return int(pathlib.Path("/sys/block/vda/stat").read_text().split()[15])


def cached_pages(file):
    return int(kernel.run("fincore", "--noheadings", "--output=PAGES", file))


@pytest.mark.parametrize("protocol, listener, pool_kind", [
    (RNBD, "192.0.2.1", DISK), (RNBD, "192.0.2.1:4000,keys=per-io", DISK),
    (RNBD, "[2001:db8:1::1]:4000", FILES), (RNBD, "0.0.0.0", DEVICE),
    (NVME, "[2001:db8:1::1]:4000", FILES), (NVME, "0.0.0.0", DISK),
    (NVME_TCP, "[2001:db8:1::1]:4000", FILES), *((way, "192.0.2.1", DISK) for way in TCP_WAYS)])
def test_every_size_from_a_sector_to_a_mebibyte_verifies(start, listener):
    device = start(rdma=[listener]).volume().attach().map()
    kernel.verify(device.node, "--bsrange=512-1M", "--size=24M")
    kernel.verify(device.node, "--bs=512", "--size=256k", "--iodepth=256")
    kernel.verify(device.node, "--bs=1M", "--size=8M")
    assert len(device.paths()) == (2 if listener == "0.0.0.0" else 1)
    assert int(device.attribute("size")) * 512 == 64 * MIB


@pytest.mark.parametrize("keys", ["plain", "per-io"])
def test_the_largest_geometry_survives_a_full_queue(start, keys):
    service = start(rdma=[f"192.0.2.1,keys={keys}"],
                    arguments=["--queue-depth", 512, "--max-io-size", "508KiB"])
    device = service.volume().attach().map()
    assert device.attribute("queue/max_hw_sectors_kb") == "508"
    kernel.verify(device.node, "--bs=4k", "--size=8M", "--iodepth=1024", "--iodepth_batch=512")
    kernel.verify(device.node, "--bs=1M", "--size=8M")


@pytest.mark.parametrize("protocol, pool_kind, filesystem", [
    in_gate(RNBD, DISK, "ext4"), (RNBD, DISK, "xfs"), (RNBD, FILES, "ext4"),
    in_gate(NVME, DISK, "ext4"), (NVME, DISK, "xfs"), (NVME, FILES, "ext4"),
    *((way, DISK, filesystem) for way in TCP_WAYS for filesystem in MAKE_AND_CHECK)])
def test_a_filesystem_is_trimmed_and_outlives_a_restart(service, folder, filesystem):
    make, check = MAKE_AND_CHECK[filesystem]
    volume = service.volume(size=320 * MIB)
    device = service.map_with_berthctl("disk")
    content = random.randbytes(3 * MIB)
    kernel.run(*make, device.node)
    with kernel.mounted(device.node, folder / "mnt") as mount:
        (mount / "kept").write_bytes(content)
        (mount / "trimmed").write_bytes(b"x" * 24 * MIB)
        kernel.run("sync", "-f", mount)
        (mount / "trimmed").unlink()
    full = volume.allocated()
    with kernel.mounted(device.node, folder / "mnt") as mount:
        kernel.run("fstrim", mount)
    assert volume.allocated() < full - 23 * MIB
    kernel.run(*service.berthctl("volume", "unmap", "disk"))

    service.restart()
    device = service.map_with_berthctl("disk")
    kernel.run(*check, device.node)
    with kernel.mounted(device.node, folder / "mnt") as mount:
        assert (mount / "kept").read_bytes() == content


@ON_BOTH_TYPES
def test_a_mapped_device_comes_back_after_a_kill_whatever_the_new_settings(service):
    device = service.volume().attach().map()
    content = random.randbytes(MIB)
    device.write(content)

    service.blockd.kill()
    command = service.blockd.command
    command[command.index("--pool") + 1] += ",cache=writeback"
    command += ["--queue-depth", "16", "--max-io-size", "16KiB"]
    service.blockd.start()
    device.reconnect()

    assert device.read(MIB) == content
    kernel.verify(device.node, "--bs=128k", "--size=8M", "--iodepth=64")
    # This client has never heard of a cache, so it still gets durable writes.
    before = disk_flushes()
    device.write(BLOCK)
    assert disk_flushes() > before


@pytest.mark.invariant(1)
@pytest.mark.threads
@ON_EVERY_STORE_WITH_GATE
def test_new_discarded_and_zeroed_space_reads_as_zeros(service):
    former = service.volume("former", tenant="other")
    attachment = former.attach()
    attachment.map().write(b"s" * 4 * MIB)
    attachment.detach()
    former.client.delete(former.route)
    assert not service.blockd.files()

    volume = service.volume()
    device = volume.attach().map()
    assert volume.allocated() == 0
    assert device.read(4 * MIB) == bytes(4 * MIB)
    device.write(b"d" * 4 * MIB)
    kernel.run("blkdiscard", "-f", "--offset", MIB, "--length", MIB, device.node)
    kernel.run("blkdiscard", "-f", "--zeroout", "--offset", 3 * MIB, "--length", 512, device.node)
    assert device.read(4 * MIB) == (
        b"d" * MIB + bytes(MIB) + b"d" * MIB + bytes(512) + b"d" * (MIB - 512))
    assert volume.allocated() == 3 * MIB


def space_of(volume):
    """In whole MiB, which leaves out a disk pool's map."""
    if volume.file:
        return volume.allocated()
    with volume.node.disk.copy(volume.node) as copy:
        return copy.contents()[volume.id]["held_bytes"] // MIB * MIB


@ON_BOTH_TYPES
def test_zeroing_keeps_its_space_only_when_asked_to(service):
    volume = service.volume()
    attachment = volume.attach()
    with probe.Probe.from_line(attachment.line) as client:
        device = client.open(attachment.id)
        for flags, allocated in ((probe.NO_UNMAP, MIB), (0, 0)):
            assert client.io(device, probe.WRITE, 0, 65536, fill=7)[0] == 0
            assert client.io(device, probe.WRITE_ZEROES | flags, 0, MIB)[0] == 0
            assert volume.stored(65536) == bytes(65536)
            assert space_of(volume) == allocated


@pytest.mark.invariant(3)
@ON_EVERY_STORE_WITH_GATE
def test_by_default_every_write_is_direct_and_reaches_the_medium(service):
    volume = service.volume()
    device = volume.attach().map()
    assert device.attribute("queue/write_cache") == "write through"
    file = volume.file or service.blockd.disk.path
    cached = cached_pages(file)
    for _ in range(3):
        before = disk_flushes()
        device.write(BLOCK)
        assert disk_flushes() > before
    assert cached_pages(file) <= cached


@ON_EVERY_STORE
def test_a_write_back_pool_honours_flush_and_fua(start, new_pool, protocol):
    service = start(arguments=["--pool", f"cached={new_pool('cached')},cache=writeback"])
    volume = service.volume(pool="cached")
    attachment = volume.attach()
    device = attachment.map()
    assert device.attribute("queue/write_cache") == "write back"
    assert device.attribute("queue/fua") == "1"

    def flushes(action):
        before = disk_flushes()
        action()
        return disk_flushes() - before

    # A disk pool caches only overwrites. A filesystem may flush its journal at any time, but not
    # for each of these.
    assert flushes(lambda: [device.write(BLOCK) for _ in range(20)]) < 10
    assert flushes(device.flush) > 0
    assert flushes(lambda: device.write(BLOCK, flags=os.O_DSYNC)) > 0
    if protocol != RNBD:
        return

    device.unmap()
    attachment.replace_credential()
    with probe.Probe.from_line(attachment.line) as client:
        device_id = client.open(attachment.id)
        for flag in (probe.FUA, probe.PREFLUSH):
            assert flushes(lambda: client.io(device_id, probe.WRITE | flag, 0, 4096)) > 0


def test_an_attachment_that_was_once_without_a_cache_stays_durable(start, new_pool):
    service = start(arguments=["--pool", f"cached={new_pool('cached')},cache=writeback"])
    attachment = service.volume(pool="cached").attach()
    command = service.blockd.command
    command[-1] = command[-1].replace("writeback", "writethrough")
    service.restart()
    device = attachment.map()
    command[-1] = command[-1].replace("writethrough", "writeback")
    service.restart()
    device.reconnect()
    before = disk_flushes()
    for _ in range(20):
        device.write(BLOCK)
    assert disk_flushes() >= before + 20


@ON_EVERY_STORE
def test_a_pool_with_large_sectors_gives_volumes_with_large_blocks(start, loop_disk, make_pool):
    device = start(pool=make_pool(loop_disk("--sector-size", 4096))).volume().attach().map()
    assert device.attribute("queue/logical_block_size") == "4096"
    assert int(device.attribute("size")) * 512 == 64 * MIB
    kernel.verify(device.node, "--bsrange=4k-256k", "--size=4M", "--offset=60M")


@ON_BOTH_TYPES
def test_a_pool_without_direct_io_works(start, new_pool, folder):
    device = start(pool=new_pool("in-memory", folder)).volume().attach().map()
    kernel.verify(device.node, "--bsrange=512-256k", "--size=4M")


@pytest.mark.gate
@ON_FILES
def test_a_volume_whose_file_is_lost_fails_alone(service):
    lost, kept = service.volume("lost"), service.volume("kept")
    attachments = lost.attach(dedicated=True), kept.attach(dedicated=True)
    lost.file.unlink()
    service.restart()
    assert kernel.errno_of(attachments[0].map) == errno.EREMOTEIO
    assert not lost.file.exists()
    assert attachments[1].map().read(4096) == bytes(4096)
