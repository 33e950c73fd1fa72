"""A seeded mix of requests, many at once over several connections, against bytes in memory."""

import os
import random

import nbd

from harness.export import extents
from harness.service import MIB

SEED = int(os.environ.get("BERTH_SEED", 1))
SIZE, SECTOR = 8 * MIB, 512
ROUNDS, CONNECTIONS = 60, 3


class Model:
    def __init__(self, export, seed, contents):
        self.random = random.Random(seed)
        self.handles = [export.connect() for _ in range(CONNECTIONS)]
        self.bytes = bytearray(contents)

    def disjoint_ranges(self):
        """Requests that overlap while both are under way have no defined order."""
        cuts = sorted(self.random.sample(range(SIZE // SECTOR), self.random.randint(1, 200)))
        ranges = [(start * SECTOR, self.random.randint(1, min(end - start, most)) * SECTOR)
                  for start, end in zip(cuts, [*cuts[1:], SIZE // SECTOR])
                  for most in [self.random.choice([1, 16, 4096])]]
        self.random.shuffle(ranges)
        return ranges

    def begin(self, handle, offset, size):
        """Returns the request's cookie, its buffer, and what that has to hold in the end."""
        kind = self.random.choice(["read", "read", "write", "write", "trim", "zero", "flush"])
        flags = self.random.choice([0, nbd.CMD_FLAG_FUA])
        if kind == "flush":
            return handle.aio_flush(), None, None
        if kind == "read":
            buffer = nbd.Buffer(size)
            return handle.aio_pread(buffer, offset), buffer, self.bytes[offset:offset + size]
        data = bytearray(self.random.randbytes(size) if kind == "write" else size)
        self.bytes[offset:offset + size] = data
        if kind == "write":
            buffer = nbd.Buffer.from_bytearray(data)
            return handle.aio_pwrite(buffer, offset, flags=flags), buffer, data
        if kind == "trim":
            return handle.aio_trim(size, offset, flags=flags), None, None
        flags |= self.random.choice([0, nbd.CMD_FLAG_NO_HOLE])
        return handle.aio_zero(size, offset, flags=flags), None, None

    def run_round(self):
        begun = [(handle, *self.begin(handle, *place)) for place in self.disjoint_ranges()
                 for handle in [self.random.choice(self.handles)]]
        for handle, cookie, buffer, expected in begun:
            while not handle.aio_command_completed(cookie):
                handle.poll(-1)
            assert buffer is None or buffer.to_bytearray() == expected

    def check_holes(self):
        offset = 0
        while offset < SIZE:
            for size, is_hole in extents(self.handles[0], SIZE - offset, offset):
                assert not is_hole or self.bytes[offset:offset + size] == bytes(size)
                offset += size
        assert offset == SIZE


def exercise(export, seed, contents=bytes(SIZE)):
    model = Model(export, seed, contents)
    for _ in range(ROUNDS):
        model.run_round()
        model.check_holes()
    return model.bytes
