"""Disk images for `volume import`, made by the programs that users make them with."""

import base64
import contextlib
import os
import pathlib
import random
import struct
import subprocess
import tempfile
import zlib

from harness.kernel import run
from harness.service import MIB

SIZE = 20 * MIB
DATA = [(0, MIB + 4096), (9 * MIB + 8192, 4096), (SIZE - 65536, 65536)]


def write_raw(path):
    """Its data can be packed to about half."""
    with path.open("wb") as file:
        for offset, size in DATA:
            file.seek(offset)
            file.write(random.Random(offset).randbytes(size // 2).hex().encode())
    return path


def convert(raw, path, driver, *options):
    run("qemu-img", "convert", "-f", "raw", "-O", driver, *options, raw, path)
    return path


@contextlib.contextmanager
def pipe_of(path):
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as source:
        yield source.stdout


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def patch_vhd_footer(path, at, offset, data):
    footer = bytearray(path.read_bytes()[at:][:512])
    footer[offset:offset + len(data)], footer[64:68] = data, bytes(4)
    footer[64:68] = struct.pack(">I", ~sum(footer) & 0xffffffff)
    patch(path, at, footer)


# qemu-img reads these three, but does not write them.

def as_cloop(data):
    blocks = [zlib.compress(data[start:start + MIB], 1) for start in range(0, len(data), MIB)]
    offsets = [136 + 8 * (len(blocks) + 1)]
    for block in blocks:
        offsets.append(offsets[-1] + len(block))
    return (b"#!/bin/sh\n#V2.0 Format\n".ljust(128, b"\0")
            + struct.pack(f">II{len(offsets)}Q", MIB, len(blocks), *offsets) + b"".join(blocks))


def as_bochs(data):
    pieces = [data[start:start + MIB] for start in range(0, len(data), MIB)]
    used = [number for number, piece in enumerate(pieces) if piece != bytes(MIB)]
    catalog = [used.index(number) if number in used else 0xffffffff for number in range(128)]
    header = struct.pack("<32s16s16s6IQ", b"Bochs Virtual HD Image", b"Redolog", b"Growing",
                         0x20000, 512, len(catalog), 256, MIB, 0, len(data))
    return (header.ljust(512, b"\0") + struct.pack("<128I", *catalog)
            + b"".join(b"\xff" * 512 + pieces[number] for number in used))


def as_dmg(data):
    packed, sectors = zlib.compress(data, 1), len(data) // 512
    table = b"mish".ljust(204, b"\0") + struct.pack(">II4Q", 0x80000005, 0, 0, sectors, 0,
                                                    len(packed))
    plist = b"<data>%s</data>" % base64.b64encode(table)
    return packed + plist + struct.pack(">4sII204xQQ260xQ12x", b"koly", 4, 512, len(packed),
                                        len(plist), sectors)


def partitioned(path, label, block_bytes, start_bytes=MIB):
    """A disk with one partition, which has an ext4 with large blocks and the file `greeting`."""
    path.touch()
    os.truncate(path, SIZE)
    keys = {"gpt": "g\nn", "mbr": "o\nn\np"}[label] + f"\n1\n{start_bytes // block_bytes}\n\nw\n"
    subprocess.run(["fdisk", "--sector-size", str(block_bytes), path], input=keys, text=True,
                   capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as tree:
        pathlib.Path(tree, "greeting").write_text("hello")
        run("mkfs.ext4", "-qF", "-b", "4096", "-E", f"offset={start_bytes},nodiscard", "-d", tree,
            path, "8M")
    return path
