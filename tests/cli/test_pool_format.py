"""`pool format` on files. tests/pools/test_format.py has it on devices."""

import fcntl
import os
import resource
import subprocess

import pytest

from cli.disks import partitioned, patch
from cli.pools import SIZE, allocated, blank, offline, uuid_of
from cli.runner import CONFLICT, FAILED, NOT_FOUND, USAGE, Dev
from harness.kernel import run
from harness.service import MIB


@pytest.fixture
def ctl(folder):
    return offline(folder)


def test_a_new_file_is_private_allocated_and_empty(ctl, folder):
    pool = folder / "pool"
    made = ctl.json("pool", "format", pool, "--size", "64MiB")
    assert SIZE / 2 < made["free_bytes"] <= made["total_bytes"] < SIZE
    assert (pool.stat().st_size, pool.stat().st_mode & 0o777) == (SIZE, 0o600)
    assert allocated(pool) >= SIZE
    assert uuid_of(ctl, pool) == made["uuid"] and ctl.json("pool", "contents", pool) == []
    assert list(folder.iterdir()) == [pool]


@pytest.mark.parametrize("size", [[], ["--size", "64MiB"]], ids=["in place", "anew"])
def test_a_pool_is_erased_only_by_force(ctl, folder, size):
    pool = folder / "pool"
    first = ctl.json("pool", "format", pool, "--size", "64MiB")["uuid"]
    assert "--force" in ctl.fails(CONFLICT, "pool", "format", pool, *size)
    assert uuid_of(ctl, pool) == first
    ctl("pool", "format", pool, *size, "--force")
    assert uuid_of(ctl, pool) != first


def test_a_blank_file_is_formatted_as_it_is_through_a_link(ctl, folder):
    pool = blank(folder / "pool")
    patch(pool, 9 * MIB, bytes(MIB))
    pool.chmod(0o664)
    (folder / "link").symlink_to("pool")
    ctl("pool", "format", folder / "link")
    assert (pool.stat().st_size, pool.stat().st_mode & 0o777) == (SIZE, 0o660)
    assert allocated(pool) < SIZE / 2 and uuid_of(ctl, pool)


@pytest.mark.parametrize("fill, words", [
    (lambda path: run("mkfs.ext4", "-q", path), "a signature of ext4"),
    (lambda path: run("mkswap", path), "a signature of swap"),
    (lambda path: os.truncate(partitioned(path, "gpt", 512), SIZE), "partition table"),
    (lambda path: patch(path, 0, b"Dear diary"), "a file with data"),
    (lambda path: patch(path, SIZE - 1, b"!"), "a file with data"),
], ids=["ext4", "swap", "gpt", "text", "last byte"])
def test_a_file_that_holds_something_is_erased_only_by_force(ctl, folder, fill, words):
    file = blank(folder / "file")
    fill(file)
    before = file.read_bytes(), file.stat().st_mode
    assert words in ctl.fails(CONFLICT, "pool", "format", file)
    assert (file.read_bytes(), file.stat().st_mode) == before
    ctl("pool", "format", file, "--force")
    assert run("wipefs", file) == "" and uuid_of(ctl, file)


@pytest.mark.parametrize("size", [[], ["--size", "64MiB"]], ids=["in place", "anew"])
def test_force_does_not_take_a_file_that_is_in_use(ctl, folder, size):
    with blank(folder / "image").open("r+b") as image:
        fcntl.lockf(image, fcntl.LOCK_SH, 1, 100)
        assert "in use" in ctl.fails(CONFLICT, "pool", "format", image.name, "--force", *size)
    with Dev(folder / "state", folder) as dev:
        pool = dev.wait_until_ready().directory / "pool.disk"
        before = pool.stat().st_ino
        assert "in use" in ctl.fails(CONFLICT, "pool", "format", pool, "--force", *size)
        assert pool.stat().st_ino == before
        assert dev.ctl.json("pool", "list")[0]["health"] == "ok"


def test_a_path_or_size_that_cannot_be_a_pool_leaves_nothing(ctl, folder):
    os.mkfifo(folder / "pipe")
    blank(folder / "small", MIB)
    for status, words, *arguments in [
            (NOT_FOUND, "pass --size", folder / "missing"),
            (USAGE, "is a directory", folder),
            (USAGE, "is a directory", folder, "--size", "64MiB", "--force"),
            (USAGE, "special file", folder / "pipe", "--force"),
            (FAILED, "32 MiB", folder / "small"),
            (USAGE, "32 MiB", folder / "new", "--size", "1MiB"),
            (USAGE, "not '1GB'", folder / "new", "--size", "1GB"),
            (FAILED, "No such file", folder / "missing/new", "--size", "64MiB")]:
        assert words in ctl.fails(status, "pool", "format", *arguments)
    assert "File too large" in ctl.run(
        "pool", "format", folder / "new", "--size", "64MiB", status=FAILED,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))).stderr
    assert sorted(path.name for path in folder.iterdir()) == ["pipe", "small"]


def test_a_mistyped_device_does_not_become_a_file(ctl):
    result = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c",
         'mount -n -t tmpfs none /dev; "$0" pool format /dev/typo --size 64MiB; ls -A /dev',
         *ctl.command], capture_output=True, text=True)
    assert "there is no device /dev/typo" in result.stderr and result.stdout == ""
