"""Steers rnbd-probe, the userspace RTRS client, and builds RNBD messages for it."""

import json
import re
import select
import struct
import subprocess

from harness import kernel
from harness.daemons import PATIENCE_SECONDS, program, wait_until

MIN_INFLIGHT, ROUND_ROBIN, MIN_LATENCY = range(3)
READ, WRITE, FLUSH, DISCARD, SECURE_ERASE, WRITE_ZEROES = range(6)
FUA, PREFLUSH, NO_UNMAP = 0x200, 0x400, 0x800


def io_message(device_id, op, sector, size):
    return struct.pack("<HxxIQIIH6x", 4, device_id, sector, op, size, 0)


def open_message(path, writable=True):
    return struct.pack("<HxxBx255s3x", 2, writable, path.encode())


def connect_request(connection=0, count=2, magic=0x1BBD, version=0x200, client=b"c", path=b"p"):
    return struct.pack("<xxHHHHH16s16sB11x", magic, version, connection, count, 1, path, client, 1)


class Tool:
    """A program that answers lines with JSON. `greeting` is the first thing that it printed."""

    def __init__(self, name, *arguments):
        self.process = subprocess.Popen(
            [program(f"../tests/{name}"), *map(str, arguments)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self.greeting = self.reply()

    def reply(self):
        assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], "no reply"
        return json.loads(self.process.stdout.readline())

    def tell(self, *words):
        words = [word.hex() or "-" if isinstance(word, bytes) else word for word in words]
        print(*words, file=self.process.stdin)

    def ask(self, *words):
        self.tell(*words)
        return self.reply()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.process.kill()
        self.process.communicate(timeout=PATIENCE_SECONDS)
        assert failure or self.process.returncode in (0, -9)


class Probe(Tool):
    def __init__(self, *arguments):
        super().__init__("rnbd-probe", *arguments)

    @classmethod
    def from_line(cls, line, *settings):
        """Connects as the kernel would with this map_device line, and by default only once."""
        paths = [f"path=[{address}]:{port}"
                 for port, address in re.findall(r"dest_port=(\d+) path=ip:(\S+)", line)]
        name = kernel.setting(line, "sessname")
        probe = cls(f"name={name}", *paths, "reconnect_ms=1000000", *settings)
        assert probe.greeting["errno"] == 0
        return probe

    def finish(self):
        """Returns (errno, first bytes of the data) for each call that was started."""
        return [(status, bytes.fromhex(data)) for status, data in self.ask("finish")]

    def call(self, kind, size, message):
        self.ask("start", kind, size, message)
        return self.finish()[0]

    def start_io(self, device_id, op, sector, size, fill=0):
        """Returns its tag."""
        kind = "r" if op & 0xFF in (READ, FLUSH) else "w"
        data_bytes = size if op & 0xFF in (READ, WRITE) else 0
        message = io_message(device_id, op, sector, size)
        return self.ask("start", kind, data_bytes, message, fill)["tag"]

    def io(self, *request, **options):
        self.start_io(*request, **options)
        return self.finish()[0]

    def try_open(self, path, writable=True):
        status, response = self.call("r", 56, open_message(path, writable))
        return status, None if status else struct.unpack_from("<I", response, 4)[0]

    def open(self, path, writable=True):
        """Returns the device's ID."""
        status, device_id = self.try_open(path, writable)
        assert status == 0
        return device_id

    def load(self, device_id, rounds, depth=8, *disturbance):
        result = self.ask("load", device_id, rounds, depth, rounds, *disturbance)
        assert result == {"compared": rounds, "errors": 0, "mismatches": 0}

    def stats(self):
        return self.ask("stats")

    def await_path_down(self):
        wait_until(lambda: not self.stats()[0]["connected"], "the server to close the path")
