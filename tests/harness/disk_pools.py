"""Disk pools to serve, and a look into them past the server."""

import contextlib
import json
import os
import pathlib
import tempfile

from harness import kernel
from harness.daemons import program

MIB = 1 << 20
# A preallocated file, a sparse one, and loop devices with either size of sector, which need root.
KINDS = ("file", "sparse", "loop512", "loop4096")
# Suites that can run on either type of pool take this kind in place of a directory.
CHOSEN_KIND = os.environ.get("BERTH_POOL")


def berthctl_pool(*words):
    return kernel.run(program("berthctl"), "pool", *words)


class DiskPool:
    """Pass it as a service's pool. `image` is the file beneath `path`, if that is a loop device."""

    def __init__(self, path, image=None):
        self.path, self.image = pathlib.Path(path), pathlib.Path(image or path)
        self.place = f"disk:{path}"

    def __str__(self):
        return self.place

    def format(self, *options):
        berthctl_pool("format", self.path, *options)
        return self

    def resize(self, size):
        os.truncate(self.image, size)
        if self.image != self.path:
            kernel.run("losetup", "--set-capacity", self.path)

    @contextlib.contextmanager
    def copy(self, server):
        """Yields the pool as a crash of its server would leave it now."""
        with tempfile.TemporaryDirectory(prefix="berth-") as folder:
            copy = DiskPool(f"{folder}/pool")
            with server.frozen():
                if self.image.is_block_device():
                    kernel.run("dd", f"if={self.image}", f"of={copy.path}", "bs=64K",
                               "iflag=direct", "conv=sparse")
                else:
                    kernel.run("cp", "--sparse=always", self.image, copy.path)
            yield copy

    # These need a pool that no server has.

    def contents(self):
        return {each["id"]: each
                for each in json.loads(berthctl_pool("contents", self.path, "--json"))}

    def read(self, volume_id, size, offset):
        with tempfile.TemporaryDirectory(prefix="berth-") as folder:
            berthctl_pool("extract", self.path, volume_id, f"{folder}/volume")
            with open(f"{folder}/volume", "rb") as file:
                return os.pread(file.fileno(), size, offset)

    def check(self):
        berthctl_pool("check", self.path)


@contextlib.contextmanager
def new_disk_pool(image, kind="sparse", size=1024 * MIB):
    assert kind in KINDS, f"a disk pool is one of {KINDS}"
    image.parent.mkdir(parents=True, exist_ok=True)
    if kind == "file":
        yield DiskPool(image).format("--size", size)
        return
    image.touch(0o600)
    os.truncate(image, size)
    if kind == "sparse":
        yield DiskPool(image).format()
        return
    with kernel.loop_device(image, "--sector-size", kind.removeprefix("loop")) as node:
        yield DiskPool(node, image).format()
