"""What `volume import` takes for a disk, and what it refuses."""

import contextlib
import ctypes
import os
import re
import select
import shutil
import struct
import subprocess

import pytest

from cli import disks
from cli.disks import SIZE, convert, patch, pipe_of
from cli.runner import CONFLICT, FAILED, USAGE
from harness.daemons import wait_until
from harness.kernel import run
from harness.service import MIB

IMPORT = "volume", "import", "disk", "--file"
FIXED_VHD = "vpc", "-o", "subformat=fixed,force_size=on"
IN_OPEN = 0x20
# The formats that do not tell where they end.
SUFFIXES = {"qcow": ".qcow", "qed": ".qed", "vmdk": ".vmdk", "vhdx": ".vhdx", "vpc": ".vhd",
            "vdi": ".VDI", disks.as_cloop: ".cloop", disks.as_bochs: ".bochs", disks.as_dmg: ".dmg"}


@pytest.fixture
def raw(folder):
    return disks.write_raw(folder / "raw")


@pytest.fixture
def qcow2(raw, folder):
    return convert(raw, folder / "image", "qcow2")


def contents(ctl, folder):
    ctl("volume", "export", "disk", "--file", folder / "out", "--force")
    return (folder / "out").read_bytes()


def refusal(ctl, *words, **options):
    message = ctl.run(*IMPORT, *words, status=USAGE, **options).stderr
    assert ctl.json("volume", "list") == []
    return message


@contextlib.contextmanager
def never_opened(path):
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init(), "rb") as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(path), IN_OPEN) >= 0
        yield
        assert not select.select([events], [], [], 0)[0], f"{path} was opened"


@pytest.mark.parametrize("how", [
    ("qcow2",), ("qcow2", "-c"), ("qcow2", "-o", "compat=0.10"),
    ("qcow2", "-c", "-o", "compression_type=zstd"),
    ("qcow2", "-o", "preallocation=metadata,extended_l2=on"), ("qcow",), ("qed",), ("vmdk",),
    ("vmdk", "-o", "subformat=streamOptimized"), ("vhdx",), ("vpc", "-o", "force_size=on"),
    FIXED_VHD, ("vdi",), ("parallels",), disks.as_cloop, disks.as_bochs, disks.as_dmg,
], ids=lambda how: how.__name__ if callable(how) else " ".join(how))
def test_the_volume_gets_the_disk_in_the_image(ctl, raw, folder, how):
    image = folder / ("image" + SUFFIXES.get(how if callable(how) else how[0], ".img"))
    if callable(how):
        image.write_bytes(how(raw.read_bytes()))
    else:
        convert(raw, image, *how)
    assert ctl.json(*IMPORT, image) == {
        "size_bytes": SIZE, "data_bytes": sum(size for _, size in disks.DATA)}
    assert contents(ctl, folder) == raw.read_bytes()


def test_a_vhd_is_not_cut_down_to_its_geometry(ctl, raw, folder):
    image = convert(raw, folder / "image.vhd", *FIXED_VHD)
    disks.patch_vhd_footer(image, SIZE, 28, b"vbox")
    disks.patch_vhd_footer(image, SIZE, 56, struct.pack(">HBB", 602, 4, 17))
    ctl(*IMPORT, image)
    assert contents(ctl, folder) == raw.read_bytes()


@pytest.mark.parametrize("file_name", ["nbd:unix:none", "json:{}", "a,driver=raw", "-x", "ü b.IMG"])
def test_a_files_name_means_nothing_to_qemu(ctl, raw, qcow2, folder, file_name):
    qcow2.rename(folder / file_name)
    ctl.run(*IMPORT[:-1], f"--file={file_name}", cwd=folder)
    assert contents(ctl, folder) == raw.read_bytes()


def test_standard_input_can_be_any_file_but_a_pipe_has_to_be_raw(ctl, raw, qcow2, folder):
    for image in qcow2, convert(raw, folder / "vhd", *FIXED_VHD):
        with pipe_of(image) as pipe:
            assert "save it to a file" in refusal(ctl, "-", "--size", "20MiB", stdin=pipe)
    with qcow2.open() as file:
        ctl.run(*IMPORT, "-", stdin=file)
    assert contents(ctl, folder) == raw.read_bytes()


@pytest.mark.parametrize("driver", ["qcow2", "qcow", "qed", "vmdk"])
def test_a_backing_file_is_never_opened(ctl, raw, folder, driver):
    parent = convert(raw, folder / "parent", driver)
    run("qemu-img", "create", "-f", driver, "-b", parent, "-F", driver, folder / "image")
    with never_opened(parent):
        assert "has a backing file" in refusal(ctl, folder / "image")


def test_a_data_file_is_never_opened(ctl, raw, folder):
    image = convert(raw, folder / "image", "qcow2", "-o", f"data_file={folder}/data")
    with never_opened(folder / "data"):
        assert "data in another file" in refusal(ctl, image)


def test_the_extents_of_a_vmdk_are_never_opened(ctl, raw, folder):
    image = convert(raw, folder / "image.vmdk", "vmdk", "-o", "subformat=monolithicFlat")
    extent = folder / "image-flat.vmdk"
    text = image.read_bytes().replace(extent.name.encode(), bytes(extent))
    without_capacity = struct.pack("<4sIIQQQQ", b"KDMV", 1, 0, 0, 128, 1, 20).ljust(512, b"\0")
    for descriptor in text, text.partition(b"\n")[2].replace(b"\n", b"\r\n"), \
            without_capacity + text:
        image.write_bytes(descriptor.ljust(2048, b"\0"))
        with never_opened(extent):
            assert "data in other files" in refusal(ctl, image)


def test_an_image_that_is_only_part_of_a_disk_is_refused(ctl, raw, folder):
    vhd = convert(raw, folder / "vhd", "vpc")
    disks.patch_vhd_footer(vhd, 0, 60, struct.pack(">I", 4))
    assert "differencing" in refusal(ctl, vhd)
    convert(raw, folder / "split.vmdk", "vmdk", "-o", "subformat=twoGbMaxExtentSparse")
    assert "VMDK" in refusal(ctl, folder / "split-s001.vmdk")


def test_an_encrypted_image_is_refused(ctl, folder):
    run("qemu-img", "create", "-f", "qcow2", "--object", "secret,id=key,data=word", "-o",
        "encrypt.format=aes,encrypt.key-secret=key", folder / "image", "8M")
    assert "is encrypted" in refusal(ctl, folder / "image")


@pytest.mark.parametrize("how", [
    ("qcow2",), ("qcow2", "-c"), ("qcow",), ("qed",), ("vmdk",),
    ("vmdk", "-o", "subformat=streamOptimized"), ("vhdx",), ("vpc",), ("vdi",), ("parallels",),
], ids=" ".join)
def test_a_download_that_was_cut_short_does_not_turn_into_zeros(ctl, raw, folder, how):
    image = convert(raw, folder / ("image" + SUFFIXES.get(how[0], "")), *how)
    data_end = len(image.read_bytes()[:-512].rstrip(b"\0\xff"))
    for size in data_end - 8192, data_end // 2, 600:
        os.truncate(image, size)
        process = ctl.start(*IMPORT, image)
        assert re.search("cut short|qemu-img cannot read", process.communicate()[1])
        assert process.returncode in (USAGE, FAILED)  # before the copy, or during it
    assert ctl.json("volume", "list") == []


def test_a_raw_disk_may_hold_another_formats_header(ctl, raw, qcow2, folder):
    """As when a guest has put a qcow2 straight onto its disk."""
    disk = shutil.copy(qcow2, folder / "backup")
    os.truncate(disk, 8 * MIB)
    assert "goes on beyond" in refusal(ctl, disk)
    assert "named like a raw image" in refusal(ctl, shutil.copy(qcow2, folder / "backup.raw"))
    ctl(*IMPORT, disk, "--raw")
    assert contents(ctl, folder) == disk.read_bytes()
    ctl("volume", "delete", "disk", "--purge")
    (folder / "link.qcow2").symlink_to(disk)
    ctl(*IMPORT, folder / "link.qcow2")
    assert contents(ctl, folder) == raw.read_bytes()


@pytest.mark.parametrize("driver", ["vmdk", "vdi", "vpc", "vhdx", "qcow", "qed"])
def test_a_restore_is_not_replaced_by_the_image_that_its_guest_wrote(ctl, raw, folder, driver):
    os.truncate(raw, MIB)
    backup = convert(raw, folder / "backup.img", driver)
    os.truncate(backup, 32 * MIB)
    message = refusal(ctl, backup)
    assert "pass --raw" in message and f"*{SUFFIXES[driver].lower()} " in message
    with backup.open() as file:
        assert "pass --raw" in refusal(ctl, "-", stdin=file)


def test_the_name_behind_a_link_or_standard_input_counts(ctl, raw, qcow2, folder):
    backup = qcow2.rename(folder / "backup.raw")
    (folder / "latest").symlink_to(backup)
    for name in "-", "/dev/stdin", folder / "latest":
        with backup.open() as file:
            assert "named like a raw image" in refusal(ctl, name, stdin=file)
    with convert(raw, folder / "image.vmdk", "vmdk").open() as file:
        ctl.run(*IMPORT, "-", stdin=file)
    assert contents(ctl, folder) == raw.read_bytes()


def test_a_file_that_lacks_the_signature_for_its_name_is_refused(ctl, raw, qcow2, folder):
    os.truncate(convert(raw, folder / "cut.vhd", *FIXED_VHD), SIZE // 2)
    patch(qcow2.rename(folder / "z.qcow2"), 0, bytes(4096))
    run("tar", "--format=v7", "-C", folder, "-cf", folder / "old.TAR", raw.name)
    for name in "cut.vhd", "z.qcow2", "old.TAR":
        assert "lacks that format's signature" in refusal(ctl, folder / name)
    with (folder / "cut.vhd").open() as file:
        assert "lacks that format's signature" in refusal(ctl, "-", stdin=file)
    ctl(*IMPORT, raw.rename(folder / "disk-flat.vmdk"), "--raw")
    assert contents(ctl, folder) == (folder / "disk-flat.vmdk").read_bytes()


def test_a_cut_vhdx_is_called_that_and_not_a_raw_disk(ctl, raw, folder):
    image = convert(raw, folder / "image.vhdx", "vhdx")
    os.truncate(image, 9 * MIB)
    message = refusal(ctl, image)
    assert "truncated" in message and "--raw" not in message


@contextlib.contextmanager
def held_by_qemu(image, *options):
    ready = image.with_name("qemu.pid")
    with subprocess.Popen(["qemu-nbd", "-k", image.with_name("qemu.sock"), "--pid-file", ready,
                           *options, image]) as qemu:
        try:
            wait_until(ready.exists, "qemu-nbd")
            yield
        finally:
            qemu.terminate()
    ready.unlink(missing_ok=True)


def test_an_image_that_qemu_writes_to_is_refused(ctl, raw, qcow2):
    for image, driver, *options in (raw, "raw"), (raw, "raw", "--raw"), (qcow2, "qcow2"):
        with held_by_qemu(image, "-f", driver):
            assert "a running qemu writes" in ctl.fails(CONFLICT, *IMPORT, image, *options)
    assert ctl.json("volume", "list") == []
    with held_by_qemu(raw, "-f", "raw", "--read-only"):
        ctl(*IMPORT, raw)


def test_a_footer_that_does_not_fit_is_not_guessed_at(ctl, raw, folder):
    footer = convert(raw, folder / "image", *FIXED_VHD).read_bytes()[-512:]
    patch(raw, SIZE - 512, footer)
    assert "footer does not fit" in refusal(ctl, raw)
    with pipe_of(raw) as pipe:
        ctl.run(*IMPORT, "-", "--size", "20MiB", "--raw", stdin=pipe)
    assert contents(ctl, folder) == raw.read_bytes()


@pytest.mark.parametrize("command, kind", [
    ("lz4 -c", "lz4"), ("lz4 -l -c", "lz4"), ("gzip -1 -c", "gzip"), ("xz -0 -c", "xz"),
    ("xz -0 -c -F lzma", "lzma"), ("zstd -c", "zstd"), ("pzstd -q -c", "zstd"),
    ("bzip2 -c", "bzip2"), ("tar -cPf -", "tar"), ("sha256sum", "text"),
])
def test_what_is_plainly_no_disk_is_refused(ctl, raw, folder, command, kind):
    os.truncate(raw, MIB)
    with (folder / "packed").open("wb") as packed:
        subprocess.run([*command.split(), raw], stdout=packed, check=True)
    assert f"looks like {kind}" in refusal(ctl, folder / "packed")
    with pipe_of(folder / "packed") as pipe:
        assert f"looks like {kind}" in refusal(ctl, "-", "--size", "2MiB", stdin=pipe)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_error_page_is_refused_unless_it_is_declared_raw(ctl, folder, encoding):
    page = folder / "debian.img"
    page.write_text("<html><title>404 – Not Found</title></html>", encoding)
    assert "looks like text" in refusal(ctl, page)
    ctl(*IMPORT, page, "--raw")
    assert contents(ctl, folder) == page.read_bytes().ljust(4096, b"\0")


def test_only_other_formats_need_qemu(ctl, raw, qcow2, folder):
    without = ctl.using(PATH=folder)
    assert "install qemu-utils" in without.fails(FAILED, *IMPORT, qcow2)
    without(*IMPORT, raw)
