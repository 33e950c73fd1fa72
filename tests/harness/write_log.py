"""Records a disk's writes with dm-log-writes, and replays them to any point. The log has a write
only once it has been flushed, so each point is the worst that a power cut could leave."""

import collections
import contextlib
import os
import struct

from harness import kernel

SECTOR = 512
DISCARD, MARK = 1 << 2, 1 << 3
Entry = collections.namedtuple("Entry", "mark offset data")


@contextlib.contextmanager
def recording(image, log):
    """Yields the device, and a function that marks the present point."""
    kernel.run("modprobe", "dm-log-writes")
    with kernel.loop_device(image) as disk, kernel.loop_device(log) as log_disk:
        table = f"0 {image.stat().st_size // SECTOR} log-writes {disk} {log_disk}"
        kernel.run("dmsetup", "create", "--noudevsync", "logged", "--table", table)
        try:
            yield (kernel.dm_node("logged"),
                   lambda name: kernel.run("dmsetup", "message", "logged", 0, "mark", name))
        finally:
            kernel.run("dmsetup", "remove", "--noudevsync", "logged")


def read_entries(log):
    with log.open("rb") as file:
        _, _, count, sector_size = struct.unpack_from("<QQQI", file.read(SECTOR))
        assert sector_size == SECTOR
        for _ in range(count):
            header = file.read(SECTOR)
            sector, sectors, flags, mark_bytes = struct.unpack_from("<QQQQ", header)
            assert not flags & DISCARD
            mark = header[32:32 + mark_bytes].decode().rstrip("\0") if flags & MARK else None
            yield Entry(mark, sector * SECTOR, file.read(sectors * SECTOR))


def apply(entries, image):
    with image.open("r+b") as file:
        for entry in entries:
            os.pwrite(file.fileno(), entry.data, entry.offset)
