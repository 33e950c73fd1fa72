"""Changes to a disk pool that no server has, by docs/disk-format.md."""

import mmap
import struct

BLOCK = 4096
SUPERBLOCKS = (0, 2 << 20)
HEADER_BYTES, CHECKSUM_AT, LENGTH_AT = 48, 8, 12
FRAME_PAGES = 8  # a cluster has that many pages, and then their second copies


def crc32c(data):
    crc = 0xffffffff
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82f63b78 if crc & 1 else 0)
    return crc ^ 0xffffffff


def mapped(pool):
    with pool.image.open("r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def set_version(pool, version):
    with mapped(pool) as image:
        for start in SUPERBLOCKS:
            [length] = struct.unpack_from("<I", image, start + LENGTH_AT)
            struct.pack_into("<I", image, start + HEADER_BYTES, version)
            struct.pack_into("<I", image, start + CHECKSUM_AT,
                             crc32c(image[start + LENGTH_AT:start + length]))


def damage_leaves(pool, offset, copies=(0, 1)):
    """Flips a bit in the pages that map the 16 MiB from that offset, of any volume."""
    wanted, count = struct.pack("<QQ", offset >> 16, 0), 0
    with mapped(pool) as image:
        for start in range(0, len(image), BLOCK):
            body = start + HEADER_BYTES
            if (image[start:start + 8] == b"BerthMap" and image[body:body + 16] == wanted
                    and start // BLOCK // FRAME_PAGES % 2 in copies):
                image[body + 16] ^= 1
                count += 1
    assert count
