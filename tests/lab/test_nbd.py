"""The kernel's nbd driver, and NBD beside RNBD."""

import errno
import os
import socket
import subprocess

import nbd
import pytest

from cli import disks
from harness import csi, kernel
from harness.cluster import Cluster
from harness.daemons import wait_until
from harness.export import errno_of
from harness.service import MIB
from lab.cases import FILES, ON_BOTH_TYPES

FAILED, USAGE, CONFLICT = 1, 2, 4


@pytest.fixture
def service(start):
    return start(arguments=["--nbd", "127.0.0.1"])


@pytest.fixture
def map_nbd(service, cleanup):
    def map_disk(*options):
        cleanup.callback(attempt, service, "unmap", "disk", "--force")
        return service.map_with_berthctl("disk", "--protocol", "nbd", *options)
    return map_disk


def attempt(service, *words):
    return subprocess.run(service.berthctl("volume", *words), capture_output=True, text=True)


@ON_BOTH_TYPES
def test_the_kernels_client_verifies_and_carries_a_filesystem(service, map_nbd, folder):
    volume = service.volume()
    device = map_nbd()
    assert map_nbd().node == device.node
    kernel.verify(device.node, "--bsrange=512-1m", "--size=16M")
    kernel.run("blkdiscard", device.node)
    assert volume.allocated() == 0
    kernel.run("mkfs.ext4", "-q", device.node)
    with kernel.mounted(device.node, folder / "mnt") as mount:
        (mount / "file").write_text("over NBD")
        for command in ("unmap", "detach"):
            assert attempt(service, command, "disk").returncode == CONFLICT
    assert attempt(service, "unmap", "disk").returncode == 0
    assert volume.client.items(f"{volume.route}/attachments") == []
    with kernel.mounted(service.map_with_berthctl("disk").node, folder / "mnt") as mount:
        assert (mount / "file").read_text() == "over NBD"


def test_nbd_client_maps_the_export_name(service):
    export = service.volume().export()
    kernel.run("modprobe", "nbd")
    kernel.run("nbd-client", "-N", export.name, "127.0.0.1", "/dev/nbd5")
    try:
        kernel.Device("nbd5").write(b"x" * 4096)
    finally:
        kernel.run("nbd-client", "-d", "/dev/nbd5")
    assert export.volume.stored(4096) == b"x" * 4096


def test_mapping_again_revives_a_device_after_a_restart(service, map_nbd):
    service.volume()
    device = map_nbd()
    with open(device.node, "rb"):
        device.write(b"a" * 512)
        service.restart()
        assert kernel.errno_of(device.write, b"b" * 512) == errno.EIO
        assert map_nbd().node == device.node
        assert device.read(512) == b"a" * 512


def test_a_detached_device_never_writes_again(service, map_nbd):
    volume = service.volume()
    device = map_nbd()
    assert attempt(service, "detach", "disk", "--force").returncode == 0
    volume.export(host="h1")
    assert kernel.errno_of(device.write, b"x" * 512) == errno.EIO
    assert volume.stored(512) == bytes(512)
    assert "cannot flush" in attempt(service, "unmap", "disk").stderr
    assert attempt(service, "unmap", "disk", "--force").returncode == 0
    wait_until(lambda: not (device.sysfs / "backend").exists(), "the device to go")


def test_a_reader_gets_a_read_only_device(service, map_nbd):
    service.volume()
    assert map_nbd("--mode", "ro").attribute("ro") == "1"


def test_a_listener_that_requires_tls_cannot_be_mapped(start):
    service = start(arguments=["--nbd", "192.0.2.1"])
    volume = service.volume()
    result = attempt(service, "map", "disk", "--protocol", "nbd")
    assert result.returncode == FAILED and "requires TLS" in result.stderr
    assert volume.client.items(f"{volume.route}/attachments") == []
    assert volume.export().connect().pread(512, 0) == bytes(512)


def test_each_protocol_reads_what_the_other_wrote_and_only_one_writes(service):
    volume = service.volume()
    attachments, data = f"{volume.route}/attachments", os.urandom(MIB)
    writer = volume.attach()
    writer.map().write(data)
    volume.client.refused(409, "writer_conflict", "POST", attachments, {"protocol": "nbd"})
    reader = volume.export(mode="ro").connect()
    assert reader.pread(MIB, 0) == data
    assert errno_of(reader.pwrite, bytes(512), 0) == "EPERM"
    writer.detach()

    volume.export().connect().pwrite(data[::-1], 0)
    volume.client.refused(409, "writer_conflict", "POST", attachments, {"host": "h2"})
    assert volume.attach("h2", mode="ro").map().read(MIB) == data[::-1]


def flushes_of(node):
    return int(kernel.Device(os.path.basename(node)).attribute("stat").split()[15])


@ON_BOTH_TYPES
def test_flush_and_fua_reach_the_disk_and_a_full_pool_says_so(start, loop_disk, make_pool,
                                                              pool_kind):
    disk = loop_disk()
    settings = ",cache=writeback" + ",io=buffered" * (pool_kind == FILES)
    service = start(pool=make_pool(disk), pool_settings=settings, arguments=["--nbd", "127.0.0.1"])
    handle = service.volume(size=1024 * MIB).export().connect()
    for make_durable in handle.flush, lambda: handle.pwrite(bytes(4096), 0, nbd.CMD_FLAG_FUA):
        handle.pwrite(b"x" * 4096, 0)
        before = flushes_of(disk)
        make_durable()
        assert flushes_of(disk) > before
    assert errno_of(handle.zero, 1024 * MIB, 0, nbd.CMD_FLAG_NO_HOLE) == "ENOSPC"


@pytest.mark.one_kernel
def test_an_image_shows_its_partitions_in_a_pool_on_large_sectors(start, loop_disk, make_pool,
                                                                  folder, cleanup):
    service = start(pool=make_pool(loop_disk("--sector-size", 4096)), arguments=["--nbd", "[::1]"])
    client = service.tenant("acme")
    for label, block_bytes in ("gpt", 512), ("mbr", 512), ("gpt", 4096), (None, 4096):
        name = f"{label}{block_bytes}"
        image = disks.partitioned(folder / name, label, block_bytes) if label else \
            disks.write_raw(folder / name)
        kernel.run(*service.berthctl("volume", "import", name, "--file", image))
        assert client.get(f"/v1/tenants/acme/volumes/{name}")["block_bytes"] == block_bytes
        if label:
            cleanup.callback(attempt, service, "unmap", name, "--force")
            device = service.map_with_berthctl(name, "--protocol", "nbd")
            kernel.run("blockdev", "--rereadpt", device.node)
            with kernel.mounted(f"{device.node}p1", folder / "mnt") as mount:
                assert (mount / "greeting").read_text() == "hello"


def make_tmp_writable(folder, cleanup):
    """libnbd puts qemu-nbd's socket there."""
    for name in "upper", "work":
        (folder / name).mkdir()
    kernel.run("modprobe", "overlay")
    kernel.run("mount", "-t", "overlay", "-o",
               f"lowerdir=/tmp,upperdir={folder}/upper,workdir={folder}/work", "tmp", "/tmp")
    cleanup.callback(kernel.run, "umount", "--lazy", "/tmp")


@pytest.mark.one_kernel
def test_a_block_device_with_an_images_header_is_not_guessed_at(service, folder, cleanup):
    raw = disks.write_raw(folder / "raw")
    image = disks.convert(raw, folder / "image", "qcow2")
    device = cleanup.enter_context(kernel.loop_device(image))
    volume = service.volume(size=disks.SIZE)
    result = attempt(service, "import", "disk", "--file", device)
    assert result.returncode == USAGE and "is a block device" in result.stderr
    (folder / "link.qcow2").symlink_to(device)
    make_tmp_writable(folder, cleanup)
    kernel.run(*service.berthctl("volume", "import", "disk", "--file", folder / "link.qcow2"))
    assert volume.stored(disks.SIZE) == raw.read_bytes()


@pytest.mark.one_kernel
def test_the_csi_driver_stages_over_ipv6(start, cleanup):
    cluster = cleanup.enter_context(Cluster(start(arguments=["--nbd", "[::1]"])))
    claim = cluster.claim("data", csi.filesystem(), parameters={"protocol": "nbd"})
    (claim.use_on(cluster.node("h1")) / "file").write_text("over IPv6")
    claim.leave()


@pytest.mark.one_kernel
def test_every_address_of_a_host_name_is_tried_and_any_name_will_do(start, folder, cleanup):
    (folder / "hosts").write_text("::1 node_1\n192.0.2.1 node_1\n")
    kernel.run("mount", "--bind", folder / "hosts", "/etc/hosts")
    cleanup.callback(kernel.run, "umount", "/etc/hosts")
    cleanup.callback(socket.sethostname, socket.gethostname())
    socket.sethostname("node_1")
    service = start(arguments=["--nbd", "0.0.0.0"])
    volume, raw = service.volume(size=disks.SIZE), disks.write_raw(folder / "raw")
    kernel.run(*service.berthctl("volume", "import", "disk", "--file", raw))
    assert volume.stored(disks.SIZE) == raw.read_bytes()
    assert "@node_1:" in volume.export().uri
