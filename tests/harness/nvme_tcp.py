"""A host for NVMe over TCP that a test steers PDU by PDU. It asserts the transport's rules on all
that the node sends."""

import collections
import contextlib
import ctypes
import os
import select
import socket
import struct
import time

from harness import nvme_tls
from harness.daemons import PATIENCE_SECONDS
from harness.nvme_commands import AWAIT_EVENT, FABRICS, Answer, Commands, in_capsule

IC_REQUEST, IC_RESPONSE, HOST_TERMINATION, TERMINATION, COMMAND, RESPONSE = range(6)
HOST_DATA, DATA, R2T = 6, 7, 9
HEADER_DIGEST, DATA_DIGEST, LAST, SUCCESS = 1, 2, 4, 8
BOTH_DIGESTS = HEADER_DIGEST | DATA_DIGEST
# The causes that a termination names.
BAD_HEADER, OUT_OF_TURN, BAD_HEADER_DIGEST, DATA_OUT_OF_RANGE, TOO_MUCH_DATA, UNSUPPORTED = range(
    1, 7)
NO_FLOW_CONTROL = 1 << 2
ADMIN_CAPSULE_BYTES, IO_CAPSULE_BYTES = 8192, 16384
HEADER_BYTES = {IC_RESPONSE: 128, TERMINATION: 24, RESPONSE: 24, DATA: 24, R2T: 24}
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY = 4, 20

# `fields` is the header without its eight common bytes.
Pdu = collections.namedtuple("Pdu", "kind flags fields data")
Transfer = collections.namedtuple("Transfer", "id tag offset size")

_crc32c = ctypes.CDLL("libisal.so.2").crc32_iscsi


def digest_of(data):
    return struct.pack("<i", ~_crc32c(bytes(data), len(data), -1))


def pack_pdu(kind, fields, data=b"", digests=0, flags=0, **false):
    """`false` may replace `header_bytes`, `data_offset` and `length` in the header."""
    digests &= BOTH_DIGESTS if data else HEADER_DIGEST
    start = 8 + len(fields) + 4 * (digests & HEADER_DIGEST)
    data += digest_of(data) if digests & DATA_DIGEST else b""
    sizes = {"header_bytes": 8 + len(fields), "data_offset": start if data else 0,
             "length": start + len(data)} | false
    header = struct.pack("<BBBBI", kind, flags | digests, *sizes.values()) + fields
    return header + (digest_of(header) if digests & HEADER_DIGEST else b"") + data


def ic_request(digests=0, version=0, alignment=0, more_r2ts=0, **false):
    return pack_pdu(IC_REQUEST, struct.pack("<HBBI112x", version, alignment, digests, more_r2ts),
                    **false)


def by_transport(size):
    """The SGL for data that goes in PDUs of its own."""
    return struct.pack("<8xI3xB", size, 0x5A)


def _unread_by_peer(stream):
    """Asks sock_diag how many bytes wait in the other end of an IPv4 connection on loopback."""
    (near, near_port), (far, far_port) = stream.getsockname(), stream.getpeername()
    ends = struct.pack(">HH16s16s", far_port, near_port, socket.inet_aton(far),
                       socket.inet_aton(near))
    query = struct.pack("=BBxxi36s4xq", socket.AF_INET, socket.IPPROTO_TCP, -1, ends, -1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as kernel:
        kernel.send(struct.pack("=IHH8x", 16 + len(query), SOCK_DIAG_BY_FAMILY, 1) + query)
        kind, unread = struct.unpack_from("=4xH66xI", kernel.recv(4096))
    assert kind == SOCK_DIAG_BY_FAMILY, "sock_diag does not find the connection"
    return unread


class Connection:
    """`path` is an entry of an attachment's `paths`. With `piece_bytes`, the node gets so much at
    a time, and the next piece only once it has read that."""

    def __init__(self, path, source=None, piece_bytes=None):
        self.socket = socket.create_connection((path["address"], path["port"]), PATIENCE_SECONDS,
                                               source and (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.piece_bytes, self.tls, self.digests = piece_bytes, None, 0
        self.arrived, self.has_ended, self.termination = bytearray(), False, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()
        if self.tls:
            self.tls.close()

    def _wait(self, events):
        poller = select.poll()
        poller.register(self.socket, events)
        ready = poller.poll(PATIENCE_SECONDS * 1000)
        assert ready, "the node is silent"
        return ready[0][1]

    def _take_more(self):
        self._wait(select.POLLIN)
        try:
            data = self.socket.recv(1 << 20)
            self.arrived += self.tls.decrypt(data) if self.tls else data
        except (ConnectionError, nvme_tls.TlsError):
            data = b""
        self.has_ended = not data

    def _send_whole(self, data):
        """Reads meanwhile, since the node may wait for that before it takes more."""
        while data and not self.has_ended:
            if self._wait(select.POLLIN | select.POLLOUT) & select.POLLOUT:
                data = data[self.socket.send(data):]
            else:
                self._take_more()

    def send_raw(self, data):
        """Past TLS. The node may hang up before it has taken it all."""
        step = self.piece_bytes or len(data) or 1
        with contextlib.suppress(ConnectionError):
            for start in range(0, len(data), step):
                self._send_whole(memoryview(data)[start:start + step])
                if self.piece_bytes:
                    self.await_reading()
        return self

    def await_reading(self):
        """Returns once the node has read all that has been sent."""
        # wait_until() would rest for too long, over thousands of pieces.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while _unread_by_peer(self.socket):
            assert time.monotonic() < deadline, "the node does not read"
            os.sched_yield()

    def send(self, data):
        return self.send_raw(self.tls.encrypt(data) if self.tls else data)

    def stop_sending(self):
        """The node may have hung up already."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def start_tls(self, psk, **options):
        """Raises TlsError if the node refuses."""
        with contextlib.ExitStack() as on_failure:
            client = nvme_tls.Client(psk, **options)
            on_failure.callback(client.close)
            while True:
                is_done, output = client.shake_hands(self.arrived)
                self.arrived.clear()
                self.send_raw(output)
                if is_done:
                    break
                if self.has_ended:
                    raise nvme_tls.TlsError("the node has hung up")
                self._take_more()
            on_failure.pop_all()
        self.tls = client
        return self

    def _has(self, count):
        while len(self.arrived) < count and not self.has_ended:
            self._take_more()
        return len(self.arrived) >= count

    def receive(self):
        """The next Pdu, or None once the node has hung up. The cause that it has named, if any,
        is then in `termination`."""
        if not self._has(8) or not self._has(length := struct.unpack_from("<4xI", self.arrived)[0]):
            return None
        pdu = self._unpack(bytes(self.arrived[:length]))
        del self.arrived[:length]
        if pdu.kind != TERMINATION:
            return pdu
        assert len(pdu.data) <= 128 and not self._has(1)
        self.termination = struct.unpack_from("<H", pdu.fields)[0]
        return None

    def _unpack(self, raw):
        kind, flags, header_bytes, data_offset = raw[:4]
        digests = 0 if kind in (IC_RESPONSE, TERMINATION) else self.digests
        digests &= BOTH_DIGESTS if kind == DATA else HEADER_DIGEST
        assert (header_bytes, flags & BOTH_DIGESTS) == (HEADER_BYTES[kind], digests)
        header, data = raw[:header_bytes], raw[header_bytes:]
        if digests & HEADER_DIGEST:
            assert data[:4] == digest_of(header)
            data = data[4:]
        assert data_offset == (len(raw) - len(data) if kind == DATA else 0)
        if digests & DATA_DIGEST:
            assert data[-4:] == digest_of(data[:-4])
            data = data[:-4]
        assert kind in (DATA, TERMINATION) or not data
        return Pdu(kind, flags, header[8:], data)

    def greet(self, digests=0, **fields):
        """Returns None if the node hangs up."""
        pdu = self.send(ic_request(digests, **fields)).receive()
        if not pdu:
            return None
        version, alignment, self.digests, self.most_data_bytes = struct.unpack_from(
            "<HBBI", pdu.fields)
        assert (pdu.kind, version, alignment, self.digests) == (IC_RESPONSE, 0, 0, digests)
        return self

    def await_hang_up(self):
        """Passes over all else, and returns the cause that the node has named, if any."""
        while self.receive():
            pass
        return self.termination


class Queue(Commands, Connection):
    """`psk` is a Psk, or True for the attachment's own."""

    def __init__(self, nvme, number=0, entries=32, path=0, digests=0, psk=None,
                 flow_control=False, **options):
        Commands.__init__(self, nvme, number, entries)
        Connection.__init__(self, nvme["paths"][path], **options)
        self.attributes = 0 if flow_control else NO_FLOW_CONTROL
        self.to_write, self.to_read = {}, {}
        self.counts = collections.Counter()  # of the PDUs that finish() has seen, by kind
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            if psk:
                self.start_tls(nvme_tls.derive_psk(nvme) if psk is True else psk)
            assert self.greet(digests), "the node has hung up"
            on_failure.pop_all()

    def prepare(self, opcode, nsid=0, words=(), size=0, data=b"", sgl=None, flags=0x40,
                capsule=b"", by_r2t=False, **false):
        """Returns the command's PDU, and expects its answer. `data` goes in the capsule if it
        fits, as with Linux."""
        room = IO_CAPSULE_BYTES if self.number and opcode != FABRICS else ADMIN_CAPSULE_BYTES
        if data and len(data) <= room and not by_r2t:
            capsule, data = data, b""
        sgl = sgl or (in_capsule(len(capsule)) if capsule else by_transport(size or len(data)))
        command = self.pack_command(opcode, nsid, words, sgl, flags)
        self.to_write[self.last_id], self.to_read[self.last_id] = data, (size, bytearray())
        return pack_pdu(COMMAND, command, capsule, self.digests, **false)

    def start(self, *command, **options):
        self.send(self.prepare(*command, **options))

    def pack_data(self, transfer, data=None, flags=LAST, **false):
        if data is None:
            data = self.to_write[transfer.id][transfer.offset:][:transfer.size]
        return pack_pdu(HOST_DATA, struct.pack("<HHII4x", *transfer), data, self.digests, flags,
                        **false)

    def data_for(self, transfer, piece_bytes=None):
        """The PDUs that answer an R2T."""
        step, end = piece_bytes or self.most_data_bytes, transfer.offset + transfer.size
        return b"".join(
            self.pack_data(transfer._replace(offset=start, size=min(step, end - start)),
                           flags=LAST if start + step >= end else 0)
            for start in range(transfer.offset, end, step))

    def _transfer_in(self, r2t):
        transfer = Transfer(*struct.unpack("<HHII4x", r2t.fields))
        assert r2t.kind == R2T
        assert 0 < transfer.size <= len(self.to_write[transfer.id]) - transfer.offset
        return transfer

    def await_r2t(self):
        """Leaves it to the caller to answer."""
        return self._transfer_in(self.receive())

    def _take_data(self, pdu):
        command_id, offset, size = struct.unpack("<HxxII4x", pdu.fields)
        wanted, data = self.to_read[command_id]
        assert (offset, size) == (len(data), len(pdu.data)) and 0 < size <= wanted - offset
        data += pdu.data
        assert bool(pdu.flags & LAST) == (len(data) == wanted)
        if not pdu.flags & SUCCESS:
            return None
        assert pdu.flags & LAST and self.attributes & NO_FLOW_CONTROL
        return Answer(0, 0, command_id, b"")

    def _take(self, pdu):
        """Returns an Answer if this PDU ends a command."""
        self.counts[pdu.kind] += 1
        if pdu.kind == RESPONSE:
            return self.unpack_completion(pdu.fields)
        if pdu.kind == DATA:
            return self._take_data(pdu)
        self.send(self.data_for(self._transfer_in(pdu)))
        return None

    def finish(self, size=0):
        while pdu := self.receive():
            if answer := self._take(pdu):
                del self.to_write[answer.id]
                wanted, data = self.to_read.pop(answer.id)
                assert answer.status or len(data) == wanted
                return answer._replace(data=bytes(data))
        return None


class Controller(contextlib.ExitStack):
    """An admin queue and an IO queue. As with Linux, a request for an event is outstanding, unless
    `awaits_events` is false. `options` are those of a Queue."""

    def __init__(self, nvme, entries=16, awaits_events=True, **options):
        super().__init__()
        with contextlib.ExitStack() as stack:
            self.admin = stack.enter_context(Queue(nvme, **options)).join().enable()
            self.admin.ask_for_queues(1)
            if awaits_events:
                self.admin.start(AWAIT_EVENT)
            self.io = stack.enter_context(Queue(nvme, 1, entries, **options))
            self.io.join(self.admin.controller)
            self.push(stack.pop_all())
