"""`berthctl pool format` and `init --disk` on block devices."""

import os
import pathlib
import random
import struct

import pytest

from cli.disks import partitioned, patch
from cli.packaged import as_packaged
from cli.pools import SIZE, blank, offline, uuid_of
from cli.runner import CONFLICT, FAILED, USAGE
from harness import kernel
from harness.service import MIB


@pytest.fixture
def ctl(folder):
    return offline(folder)


@pytest.fixture
def attach(cleanup):
    return lambda file, *options: pathlib.Path(
        cleanup.enter_context(kernel.loop_device(file, *options)))


@pytest.mark.parametrize("sector_bytes", [512, 4096])
def test_a_used_device_without_a_signature_is_formatted(ctl, folder, attach, sector_bytes):
    (folder / "disk").write_bytes(random.Random(1).randbytes(MIB) * (SIZE // MIB))
    device = attach(folder / "disk", f"--sector-size={sector_bytes}")
    (folder / "link").symlink_to(device)
    assert "leave out --size" in ctl.fails(USAGE, "pool", "format", device, "--size", "64MiB")
    made = ctl.json("pool", "format", folder / "link")
    assert uuid_of(ctl, device) == made["uuid"] and ctl.json("pool", "contents", device) == []
    assert "holds a Berth pool" in ctl.fails(CONFLICT, "pool", "format", device)


def test_force_takes_nothing_that_is_mounted(ctl, folder, attach):
    device = attach(blank(folder / "disk"))
    kernel.run("mkfs.ext4", "-q", device)
    with kernel.mounted(device, folder / "mount"):
        for path in device, folder / "disk":
            assert "in use" in ctl.fails(CONFLICT, "pool", "format", path, "--force")
    kernel.await_unmounted(folder / "mount")
    assert "ext4" in ctl.fails(CONFLICT, "pool", "format", device)
    assert "erased a signature of ext4" in ctl.run("pool", "format", device, "--force").stderr
    assert kernel.run("wipefs", device) == ""


def test_a_signature_at_the_end_is_found_and_erased(ctl, folder, attach):
    """It is the superblock of md's format 0.90."""
    patch(blank(folder / "disk"), SIZE - 65536, bytes.fromhex("fc4e2ba9 00000000 5a000000"))
    device = attach(folder / "disk")
    assert "linux_raid_member" in ctl.fails(CONFLICT, "pool", "format", device)
    ctl("pool", "format", device, "--force")
    assert kernel.run("wipefs", device) == ""


def test_a_whole_disk_loses_its_partitions_only_by_force_and_when_idle(ctl, folder, attach):
    os.truncate(partitioned(folder / "disk", "mbr", 512), SIZE)
    device = attach(folder / "disk", "--partscan")
    kernel.run("partx", "--update", device)
    partition = pathlib.Path(f"{device}p1")
    assert "dos partition table" in ctl.fails(CONFLICT, "pool", "format", device)
    with kernel.mounted(partition, folder / "mount"):
        assert "in use" in ctl.fails(CONFLICT, "pool", "format", device, "--force")
    kernel.await_unmounted(folder / "mount")
    with partition.open("rb"):
        assert "partition 1" in ctl.fails(CONFLICT, "pool", "format", device, "--force")
    assert "dos" in kernel.run("wipefs", device)
    ctl("pool", "format", device, "--force")
    assert kernel.run("wipefs", device) == ""
    assert not list(pathlib.Path("/sys/block", device.name).glob("*/partition"))


def test_init_knows_a_device_under_any_name(ctl, folder, attach, init):
    packaged, init = init
    device = attach(blank(folder / "disk"))
    (folder / "link").symlink_to(device)
    packaged(*init, folder / "link")
    [line] = [line for line in (folder / "etc/blockd.conf").read_text().splitlines()
              if line.startswith("pool")]
    assert line.startswith("pool = default=disk:/dev/") and device.samefile(line.split(":", 1)[1])
    uuid = uuid_of(ctl, device)
    assert "wrote" not in packaged.run(*init, device, "--force").stderr
    assert "is the pool default" in packaged.fails(CONFLICT, *init, f"other={device}", "--force")
    assert uuid_of(ctl, device) == uuid


@pytest.fixture
def init(folder):
    packaged = as_packaged(folder)
    return packaged, ("init", "--node-only", "--config-dir", folder / "etc", "--disk")


@pytest.mark.parametrize("is_configured", [False, True])
def test_a_filesystem_over_an_old_pool_is_left_alone(ctl, folder, attach, init, is_configured):
    packaged, arguments = init
    device = attach(blank(folder / "disk"))
    packaged(*arguments, device) if is_configured else ctl("pool", "format", device)
    kernel.run("mkfs.ext4", "-q", "-F", "-E", "nodiscard", device)
    before = device.read_bytes()
    assert before[2 * MIB:].startswith(b"BerthSup")
    assert "ext4" in packaged.fails(FAILED, *arguments, device)
    assert "ext4" in ctl.run("pool", "check", device, "--repair", status=FAILED).stderr
    assert device.read_bytes() == before
    with kernel.mounted(device, folder / "mount"):
        assert "in use" in packaged.fails(CONFLICT, *arguments, device)


def test_init_formats_a_configured_pool_that_looks_blank_only_by_force(ctl, folder, attach, init):
    packaged, arguments = init
    device = attach(blank(folder / "disk"))
    packaged(*arguments, device)
    patch(device, 0, bytes(4 * MIB))
    assert "holds none" in packaged.fails(CONFLICT, *arguments, device)
    packaged(*arguments, device, "--force")
    assert ctl.json("pool", "contents", device) == []


def test_init_does_not_erase_a_pool_in_a_partition(ctl, folder, attach, init):
    packaged, arguments = init
    table = struct.pack("<4xB3xII48x2s", 0x83, 2048, SIZE // 512 - 2048, b"\x55\xaa")
    patch(blank(folder / "disk"), 446, table)
    device = attach(folder / "disk", "--partscan")
    kernel.run("partx", "--update", device)
    uuid = ctl.json("pool", "format", f"{device}p1")["uuid"]
    assert "partition 1" in packaged.fails(CONFLICT, *arguments, device, "--force")
    assert uuid_of(ctl, f"{device}p1") == uuid


def test_an_image_does_not_replace_a_file_that_is_in_use(ctl, folder, attach):
    ctl("pool", "format", blank(folder / "pool"))
    attach(blank(folder / "disk"))
    assert "in use" in ctl.fails(CONFLICT, "pool", "extract", folder / "pool", "vol_" + "0" * 24,
                                 folder / "disk", "--force")
