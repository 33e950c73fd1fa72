"""An NBD client on a bare socket, for saying what no library would."""

import contextlib
import select
import struct

from harness import rest

READ, WRITE, DISCONNECT = 0, 1, 2
OPTION_LIST, OPTION_STARTTLS, OPTION_GO = 3, 5, 7
ACK, ERROR_INVALID = 1, 2**31 + 3


def option(number, data=b"", length=None):
    return b"IHAVEOPT" + struct.pack(">II", number, len(data) if length is None else length) + data


def request(command, offset, size, cookie=0):
    return struct.pack(">IHHQQI", 0x25609513, 0, command, cookie, offset, size)


class RawClient:
    def __init__(self, export):
        self.export, self.socket = export, rest.connect(export.address())

    def receive(self, count):
        data = bytearray()
        while len(data) < count:
            piece = self.socket.recv(count - len(data))
            assert piece, "the server has hung up"
            data += piece
        return data

    def send(self, data):
        """The server may hang up before it has taken it all."""
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(data)
        return self

    def greet(self):
        assert self.receive(18).startswith(b"NBDMAGIC")
        return self.send(struct.pack(">I", 3))

    def option_reply(self):
        _, _, kind, length = struct.unpack(">QIII", self.receive(20))
        self.receive(length)
        return kind

    def go(self):
        name = self.export.name.encode()
        self.send(option(OPTION_GO, struct.pack(">I", len(name)) + name + bytes(2)))
        while (kind := self.option_reply()) != ACK:
            assert kind < 2**31
        return self

    def reply(self):
        """Returns the error and the cookie."""
        return struct.unpack(">IIQ", self.receive(16))[1:]

    def await_hang_up(self):
        """Without reading, which would count as progress."""
        poller = select.poll()
        poller.register(self.socket, select.POLLRDHUP)
        assert poller.poll(rest.TIMEOUT_SECONDS * 1000), "the server has not hung up"
        self.socket.close()


def transmitting(export):
    return RawClient(export).greet().go()
