"""The noisy tenant's NBD clients."""

import contextlib
import select

import nbd

from harness.daemons import PATIENCE_SECONDS
from harness.noise.calls import MIB, Actor, Refused
from harness.noise.space import any_range, spread

PAYLOAD_MAX, RANGE_MAX = 32 * MIB, 2048 * MIB
# More than the server allows, so that it has to refuse connections and hold back requests.
CONNECTIONS_MAX, DEPTH_MAX = 20, 256
BURST_BYTES = 64 * MIB
DATA = memoryview(bytearray(b"noise..." * (PAYLOAD_MAX // 8)))
SINK = memoryview(bytearray(PAYLOAD_MAX))  # what is read is not looked at


class Requests(Actor):
    """Each turn attaches a volume, and sends bursts of one size and depth over many connections."""

    READS = ["read data", "block status"]
    COMMANDS = [*READS, "write", "write", "zero", "allocate zeros", "discard", "flush"]
    KINDS = [*COMMANDS, "connect", "hang up"]

    def act(self):
        volume = self.get("volumes")
        self.size, self.block = volume["size_bytes"], volume["block_bytes"]
        mode = self.choose_mode()
        self.commands = self.READS if mode == "ro" else self.COMMANDS
        fields = {"protocol": "nbd", "mode": mode, "name": f"c{self.dice.randrange(1000)}"}
        route = f"/volumes/{volume['id']}/attachments"
        attachment = self.call("POST", route, fields).body
        route += f"/{attachment['id']}"
        try:
            self.use(attachment["nbd"]["uri"])
        except nbd.Error as error:
            assert self.is_detached(route), f"{error} on {volume}"
        finally:
            self.insist("DELETE", route)

    def choose_mode(self):
        return self.dice.choice(["ro", *["migration"] * 4])

    def insist(self, method, route):
        """Returns None if the attachment is gone."""
        while True:
            try:
                return self.call(method, route).body
            except Refused as refusal:
                if str(refusal) == "not_found":
                    return None

    def is_detached(self, route):
        attachment = self.insist("GET", route)
        return not attachment or attachment["state"] == "detaching"

    def use(self, uri):
        handles = []
        for _ in range(spread(self.dice, 1, CONNECTIONS_MAX, 1)):
            handles += self.connect(uri)
        for _ in range(self.dice.randint(1, 6) if handles else 0):
            self.finish(self.begin_burst(handles))
        if handles and self.dice.random() < 0.3:
            self.begin_burst(handles)
            self.count("hang up")

    def connect(self, uri):
        """Returns a list that is empty if there are too many connections."""
        handle = nbd.NBD()
        handle.add_meta_context(nbd.CONTEXT_BASE_ALLOCATION)
        try:
            handle.connect_uri(uri)
        except nbd.Error as error:
            if "policy" not in error.string:
                raise
            self.tenant.refusals["too many connections"] += 1
            return []
        self.count("connect")
        return [handle]

    def begin_burst(self, handles):
        """Returns each handle's requests, as pairs of a command and a cookie."""
        commands = self.dice.sample(self.commands, self.dice.randint(1, len(self.commands)))
        payload = spread(self.dice, self.block, PAYLOAD_MAX, self.block)
        depth = spread(self.dice, 1, DEPTH_MAX, 1)
        begun = {handle: [] for handle in handles}
        for number in range(min(depth * len(handles), 4 * DEPTH_MAX, BURST_BYTES // payload)):
            handle, command = handles[number % len(handles)], self.dice.choice(commands)
            begun[handle].append((command, self.begin(handle, command, payload)))
        return begun

    def place(self, start, end, most):
        length = min(most, end - start) // self.block * self.block
        return length, self.dice.randrange(start, end - length + 1, self.block)

    def begin(self, handle, command, payload):
        flags = self.dice.choice([0, nbd.CMD_FLAG_FUA])
        length, offset = self.place(*any_range(self.dice, self.size), payload)
        # These take no space, and so may cover any part of the volume.
        wide = self.place(0, self.size, spread(self.dice, self.block, RANGE_MAX, self.block))
        either = self.dice.choice([wide, (length, offset)])
        return {
            "write": lambda: handle.aio_pwrite(DATA[:length], offset, flags=flags),
            "read data": lambda: handle.aio_pread(SINK[:length], offset),
            "zero": lambda: handle.aio_zero(*either, flags=flags),
            "allocate zeros": lambda: handle.aio_zero(length, offset, flags=nbd.CMD_FLAG_NO_HOLE),
            "discard": lambda: handle.aio_trim(*either, flags=flags),
            "flush": handle.aio_flush,
            "block status": lambda: handle.aio_block_status(*either, lambda *_: 0),
        }[command]()

    def finish(self, begun):
        while busy := [handle for handle in begun if handle.aio_in_flight()]:
            serve(busy)
        for handle, requests in begun.items():
            for command, cookie in requests:
                with self.allowing_full_pool():
                    self.count(command, handle.aio_command_completed(cookie))

    @contextlib.contextmanager
    def allowing_full_pool(self):
        try:
            yield
        except nbd.Error as error:
            if error.errno != "ENOSPC":
                raise
            self.tenant.refusals["ENOSPC"] += 1


def serve(handles):
    """Waits until some of them can go on, and lets those do so."""
    poller, by_descriptor = select.poll(), {handle.aio_get_fd(): handle for handle in handles}
    for descriptor, handle in by_descriptor.items():
        writes = handle.aio_get_direction() & nbd.AIO_DIRECTION_WRITE
        poller.register(descriptor, select.POLLIN | (select.POLLOUT if writes else 0))
    ready = poller.poll(PATIENCE_SECONDS * 1000)
    assert ready, "the server answers none of the noisy tenant's requests"
    for descriptor, _ in ready:
        by_descriptor[descriptor].poll(0)
