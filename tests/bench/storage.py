"""The devices that the benchmarks run on, and what they put on them. Needs root."""

import contextlib
import os
import pathlib
import tempfile
from collections.abc import Iterator
from typing import Any

from harness import kernel
from harness.disk_pools import DiskPool
from harness.service import MIB


def write_zeros(path: pathlib.Path | str, size: int) -> None:
    kernel.run("dd", "if=/dev/zero", f"of={path}", "bs=1M", f"count={size // MIB}", "oflag=direct",
               "conv=notrunc,fsync")


@contextlib.contextmanager
def new_folder() -> Iterator[pathlib.Path]:
    with tempfile.TemporaryDirectory(prefix="berth-") as name:
        yield pathlib.Path(name)


@contextlib.contextmanager
def loop_disk(size: int, is_written: bool = True) -> Iterator[str]:
    """If its file in /var/tmp is written beforehand, no server pays for that file's allocation."""
    with tempfile.NamedTemporaryFile(prefix="berth-", dir="/var/tmp") as image:
        os.truncate(image.name, size)
        if is_written:
            write_zeros(image.name, size)
        with kernel.loop_device(image.name, "--direct-io=on") as node:
            yield node


@contextlib.contextmanager
def ram_disk(*sizes: int) -> Iterator[list[str]]:
    """Yields its partitions, which have all their pages. It will not use a RAM disk that was there
    before."""
    kernel.run("modprobe", "-a", "xfs", "loop")
    kernel.run("modprobe", "--first-time", "brd", "rd_nr=1", f"rd_size={sum(sizes) // 1024}",
               "max_part=4")
    try:
        write_zeros("/dev/ram0", sum(sizes))
        for index, size in enumerate(sizes):
            kernel.run("addpart", "/dev/ram0", index + 1, sum(sizes[:index]) // 512, size // 512)
        yield [f"/dev/ram0p{index + 1}" for index in range(len(sizes))]
    finally:
        kernel.run("rmmod", "brd")


@contextlib.contextmanager
def xfs(node: str, folder: pathlib.Path) -> Iterator[pathlib.Path]:
    kernel.run("mkfs.xfs", "-qfK", node)
    with kernel.mounted(node, folder, "-o", "noatime"):
        yield folder


@contextlib.contextmanager
def xfs_in_ram(folder: pathlib.Path) -> Iterator[None]:
    with ram_disk(1024 * MIB) as [node], xfs(node, folder):
        yield


def disk_pool(node: str) -> Any:
    return DiskPool(node).format("--force")
