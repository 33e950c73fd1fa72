"""berth-csi's node with filesystems that were in use, have errors, or are mounted elsewhere too."""

import errno
import hashlib
import os
import pathlib
import subprocess

import pytest

from harness import csi, kernel
from harness.agent import stacks
from harness.cluster import loop_devices, mounts_under
from harness.daemons import wait_until
from harness.service import MIB
from harness.threads import in_background
from lab.cases import ON_FILES, in_gate

pytestmark = pytest.mark.host

FILES = {f"file{number}": b"%04d" % number * 1024 for number in range(20)}


def fill(folder):
    for name, data in FILES.items():
        with (folder / name).open("wb", buffering=0) as file:
            file.write(data)
            os.fsync(file.fileno())


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("file*")}


def digest_of(path):
    """Holes are left out, since most of a volume is one."""
    digest = hashlib.md5()
    with path.open("rb", buffering=0) as file:
        end = 0
        while not kernel.errno_of(file.seek, end, os.SEEK_DATA):
            start = file.tell()
            end = file.seek(start, os.SEEK_HOLE)
            digest.update(os.pread(file.fileno(), end - start, start))
    return digest.digest()


@pytest.mark.parametrize("fs_type", [in_gate("ext4"), "xfs"])
@ON_FILES
def test_a_read_only_restore_of_a_mounted_filesystem_has_every_synced_file(cluster, fs_type):
    node, size = cluster.node(), {"ext4": 16, "xfs": 304}[fs_type] * MIB + 4096
    source = cluster.claim("source", csi.filesystem(fs_type), size)
    fill(source.use_on(node))
    snapshot = cluster.controller.CreateSnapshot(source_volume_id=source.handle, name="s").snapshot
    source.leave()
    restored = cluster.claim("restored", source.use, size,
                             volume_content_source={"snapshot": {"id": snapshot.snapshot_id}})
    before = digest_of(restored.file)

    # In the second case the attachment is writable.
    for restored.use in (csi.filesystem(fs_type, "MULTI_NODE_READER_ONLY"),
                         csi.filesystem(fs_type, flags=["ro", "norecovery"])):
        assert files_in(restored.use_on(node)) == FILES and not restored.trouble()
        assert kernel.errno_of((restored.target / "new").touch) == errno.EROFS
        assert len(loop_devices()) == 1
        restored.leave()
        assert digest_of(restored.file) == before
    assert not (stacks() or list(restored.staging.iterdir()))
    wait_until(lambda: not loop_devices(), "the scratch device to go")

    assert files_in(source.use_on(node, readonly=True)) == FILES and not loop_devices()


@pytest.mark.one_kernel
def test_an_ext4_with_an_error_says_fsck_and_is_repaired_and_grown_when_next_staged(cluster):
    node = cluster.node()
    volume = cluster.claim("data", csi.filesystem(), 32 * MIB)
    fill(volume.use_on(node))
    pathlib.Path(f"/sys/fs/ext4/{volume.stack().name}/trigger_fs_error").write_text("test")
    wait_until(lambda: "needs fsck" in volume.trouble(), "the error")
    volume.grow(96 * MIB)
    assert "needs fsck" in volume.refuses("FAILED_PRECONDITION", "Expand")

    volume.do("Unpublish", "Unstage", "Stage", "Publish", "Expand")
    assert "has been repaired" in node.log() and not volume.trouble()
    assert volume.do("Stats").usage[0].total > 80 * MIB and files_in(volume.target) == FILES


@pytest.mark.one_kernel
@ON_FILES
def test_damage_that_needs_a_person_is_a_final_error_that_says_fsck(cluster):
    node = cluster.node()
    ext4, xfs = (cluster.claim(name, csi.filesystem(name)) for name in ("ext4", "xfs"))
    fill(ext4.use_on(node))
    xfs.use_on(node)
    for volume in (ext4, xfs):
        volume.leave()
    kernel.run("debugfs", "-w", "-f", "-", ext4.file, input="unlink file0\nssv state 3\n")
    kernel.run("xfs_db", "-x", "-c", "sb", "-c", "addr rootino", "-c", "write -c core.magic 0",
               xfs.file)
    assert "run fsck on it by hand" in ext4.attach(node).refuses("FAILED_PRECONDITION", "Stage")
    assert "fsck (xfs_repair)" in xfs.attach(node).refuses("FAILED_PRECONDITION", "Stage")
    assert not stacks()
    ext4.detach()
    assert len(files_in(ext4.use_on(node, readonly=True))) == len(FILES) - 1


def claim_with_error(cluster, node, name, **fields):
    volume = cluster.claim(name, csi.filesystem(), **fields)
    volume.use_on(node)
    volume.leave()
    kernel.run("debugfs", "-w", "-R", "ssv state 3", volume.file)
    return volume.attach(node)


@pytest.mark.one_kernel
@ON_FILES
def test_a_check_holds_up_only_its_tenants_checks_and_one_that_is_cut_off_mounts_nothing(
        cluster, scratch):
    e2fsck, prelude, pipe = (scratch / name for name in ("e2fsck", "prelude", "pipe"))
    e2fsck.write_text(f'#!/bin/sh\nmv {prelude} {prelude}.run 2>/dev/null && . {prelude}.run\n'
                      'exec /sbin/e2fsck "$@"\n')
    e2fsck.chmod(0o755)
    node = cluster.make_node()
    node.environment["PATH"] = f"{scratch}:{os.environ['PATH']}"
    cluster.enter_context(node)
    beta = {"tenant": "beta", "token": cluster.service.tenant("beta").token}
    slow, waiting = (claim_with_error(cluster, node, name) for name in ("slow", "waiting"))
    foreign = claim_with_error(cluster, node, "foreign", secrets=beta)

    os.mkfifo(pipe)
    prelude.write_text(f"read line <{pipe}")
    staging = in_background(slow.do, "Stage")
    with pipe.open("w"):
        assert "waits for that of another" in waiting.refuses("UNAVAILABLE", "Stage")
        foreign.do("Stage")
    staging.result()

    for line, code, words in [("kill -9 $$", "FAILED_PRECONDITION", "e2fsck was killed"),
                              ("exit 32", "UNAVAILABLE", "was cut off")]:
        prelude.write_text(line)
        assert words in waiting.refuses(code, "Stage")
    waiting.do("Stage", "Publish")
    assert not waiting.trouble()


@pytest.mark.one_kernel
def test_a_journal_that_has_no_room_to_be_replayed_is_a_final_error(cluster, scratch, cleanup):
    node, small = cluster.node(), scratch / "small"
    source = cluster.claim("source", csi.filesystem())
    fill(source.use_on(node))
    snapshot = cluster.controller.CreateSnapshot(source_volume_id=source.handle, name="s").snapshot
    source.leave()
    restored = cluster.claim("restored", csi.filesystem("ext4", "MULTI_NODE_READER_ONLY"),
                             volume_content_source={"snapshot": {"id": snapshot.snapshot_id}})
    kernel.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=4k", "small", small)
    cleanup.callback(kernel.run, "umount", "--lazy", small)
    restored.staging = small / "staging"
    restored.staging.mkdir()
    assert "cannot be replayed" in restored.attach(node).refuses("FAILED_PRECONDITION", "Stage")
    assert not stacks()


@pytest.mark.one_kernel
@ON_FILES
def test_an_ext4_that_cannot_be_checked_is_mounted_only_without_errors(cluster):
    node = cluster.node()
    volume = cluster.claim("data", csi.filesystem())
    fill(volume.use_on(node))
    volume.leave()
    # The kernel ignores a compatible feature that it does not know, and e2fsck gives up.
    kernel.run("debugfs", "-w", "-R", "feature FEATURE_C30", volume.file)
    assert files_in(volume.use_on(node)) == FILES and "could not be checked" in node.log()
    volume.leave()
    kernel.run("debugfs", "-w", "-f", "-", input=f"open -wf {volume.file}\nssv state 3\n")
    assert "run fsck on it by hand" in volume.attach(node).refuses("FAILED_PRECONDITION", "Stage")


def test_systemd_is_told_that_the_mounts_need_the_network(cluster):
    volume = cluster.claim("data", csi.filesystem())
    volume.use_on(cluster.node())
    utab = pathlib.Path("/run/mount/utab")
    assert kernel.run("findmnt", "--mtab", "-lno", "TARGET", "-O", "_netdev").split() == [
        str(volume.staging), str(volume.target)]
    assert utab.read_text().count(str(cluster.root)) == 2
    volume.leave()
    assert str(cluster.root) not in utab.read_text()


@ON_FILES
def test_copies_of_its_mounts_in_another_namespace_do_not_block_unstaging(cluster, cleanup):
    volume = cluster.claim("data", csi.filesystem())
    volume.staging.chmod(0o710)
    os.chown(volume.staging, 7, 8)
    (volume.use_on(cluster.node()) / "unflushed").write_text("only in the cache")
    monitor = cleanup.enter_context(subprocess.Popen(
        ["unshare", "--mount", "--propagation=private", "cat"], stdin=subprocess.PIPE,
        stdout=subprocess.PIPE, bufsize=0))
    monitor.stdin.write(b"\n")
    assert monitor.stdout.readline()
    copies = pathlib.Path(f"/proc/{monitor.pid}/mounts")
    assert str(volume.staging) in copies.read_text()

    volume.do("Unpublish")
    with open(f"/proc/{monitor.pid}/root{volume.staging}/unflushed"):
        assert "in use" in volume.refuses("FAILED_PRECONDITION", "Unstage")
    volume.leave()
    assert not (mounts_under(cluster.root) or stacks() or kernel.devices())
    assert str(cluster.root) not in copies.read_text()
    assert b"only in the cache" in volume.file.read_bytes()
    status = volume.staging.stat()
    assert (status.st_mode & 0o7777, status.st_uid, status.st_gid) == (0o710, 7, 8)
