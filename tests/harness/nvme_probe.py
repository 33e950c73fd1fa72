"""Steers nvme-probe, which is one queue of NVMe over RDMA. Lab only."""

import struct

from harness.nvme_commands import (  # noqa: F401
    DISCARD, WRITE, WRITE_ZEROES, Commands, in_capsule, key_of)
from harness.probe import Tool


class Queue(Commands, Tool):
    def __init__(self, nvme, number=0, entries=32, request=None):
        Commands.__init__(self, nvme, number, entries)
        request = request or struct.pack("<HHHH", 0, number, entries, entries - 1)
        path = nvme["paths"][0]
        Tool.__init__(self, "nvme-probe", f"[{path['address']}]:{path['port']}"
                      if ":" in path["address"] else f"{path['address']}:{path['port']}",
                      request.ljust(32, b"\0").hex())

    def keyed(self, size, kind=0x40, key=None):
        key = self.greeting["key"] if key is None else key
        return struct.pack("<Q3sIB", self.greeting["address"], size.to_bytes(3, "little"),
                           key, kind)

    def start(self, opcode, nsid=0, words=(), size=0, data=b"", sgl=None, flags=0x40, capsule=b""):
        """`data` goes by the buffer."""
        if data:
            self.ask("put", data)
        sgl = sgl or (in_capsule(len(capsule)) if capsule else self.keyed(size or len(data)))
        self.ask("send", self.pack_command(opcode, nsid, words, sgl, flags) + capsule)

    def finish(self, size=0):
        completion = self.ask("wait")
        if completion is None:
            return None
        answer = self.unpack_completion(bytes.fromhex(completion))
        return answer._replace(data=bytes.fromhex(self.ask("get", size))) if size else answer


def open_controller(stack, nvme, entries=16):
    """Returns an admin queue and an IO queue, which last as long as the ExitStack."""
    admin = stack.enter_context(Queue(nvme)).join().enable()
    admin.ask_for_queues(1)
    return admin, stack.enter_context(Queue(nvme, 1, entries)).join(admin.controller)
