"""A volume gets the blocks that its image needs. The lab has a real disk with large ones."""

import os

import pytest

from cli import disks
from cli.disks import partitioned, pipe_of
from cli.runner import CONFLICT, USAGE
from harness.kernel import run
from harness.service import MIB

IMPORT = "volume", "import", "disk", "--file"


def blocks_of(ctl):
    return ctl.json("volume", "show", "disk")["block_bytes"]


def create(ctl, block_bytes):
    ctl("volume", "create", "disk", "--size", "320MiB", "--block-size", str(block_bytes))


@pytest.mark.parametrize("label", ["gpt", "mbr"])
@pytest.mark.parametrize("block_bytes, other", [(512, 4096), (4096, 512)])
def test_a_partition_table_decides(ctl, folder, label, block_bytes, other):
    image = partitioned(folder / "image", label, block_bytes)
    with pipe_of(image) as pipe:
        ctl.run(*IMPORT, "-", "--size", "20MiB", stdin=pipe)
    assert blocks_of(ctl) == block_bytes

    ctl("volume", "delete", "disk", "--purge")
    create(ctl, other)
    message = ctl.fails(CONFLICT, *IMPORT, disks.convert(image, folder / "packed", "qcow2"))
    assert f"{label.upper()}, which needs blocks of {block_bytes} bytes" in message


def test_an_mbr_is_judged_by_where_its_filesystems_are(ctl, folder):
    ctl(*IMPORT, partitioned(folder / "image", "mbr", 4096, start_bytes=8 * MIB))
    assert blocks_of(ctl) == 4096


@pytest.mark.parametrize("command, fits", [
    ("mkfs.ext4 -q -b 1024", False), ("mkfs.ext4 -q -b 4096", True),
    ("mkfs.xfs -q -s size=512", False), ("mkfs.xfs -q -s size=4096", True),
    ("mkfs.vfat -S 512", False), ("mkfs.vfat -S 4096", True),
])
def test_a_filesystem_with_small_blocks_needs_a_volume_with_them(ctl, folder, command, fits):
    image = folder / "image"
    image.touch()
    os.truncate(image, (300 if "xfs" in command else 20) * MIB)
    run(*command.split(), image)
    create(ctl, 4096)
    message = ctl.run(*IMPORT, image, status=0 if fits else CONFLICT).stderr
    assert ("needs blocks of 512 bytes" in message) != fits


def test_a_disk_that_hides_its_filesystem_is_not_refused(ctl, folder):
    (folder / "image").write_bytes(b"LUKS\xba\xbe\0\1".ljust(MIB, b"\0"))
    create(ctl, 4096)
    assert "may need blocks of 512" in ctl.run(*IMPORT, folder / "image").stderr


def test_the_user_has_the_last_word_and_a_refusal_loses_nothing(ctl, folder):
    old, image = disks.write_raw(folder / "old"), partitioned(folder / "image", "gpt", 512)
    assert "512 or 4096" in ctl.fails(USAGE, *IMPORT, old, "--block-size", "1024")
    ctl(*IMPORT, old, "--block-size", "4KiB")
    assert "insist with --block-size 4096" in ctl.fails(CONFLICT, *IMPORT, image, "--force")
    assert "cannot be changed" in ctl.fails(CONFLICT, *IMPORT, image, "--force",
                                            "--block-size", "512")
    ctl("volume", "export", "disk", "--file", folder / "out")
    assert (folder / "out").read_bytes() == old.read_bytes()
    assert "needs blocks of 512" in ctl.run(*IMPORT, image, "--force",
                                            "--block-size", "4096").stderr
    assert blocks_of(ctl) == 4096
