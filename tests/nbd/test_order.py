"""A write that a client left behind on one connection does not follow its newer ones."""

import contextlib
import socket

import pytest

from harness.raw_nbd import DISCONNECT, READ, WRITE, request, transmitting
from harness.service import MIB

HOLD_ALL_BUFFERS = request(READ, 0, 32 * MIB)
OLD_WRITE = request(WRITE, 0, 512) + b"1" * 512


@pytest.mark.parametrize("transport", ["tcp", "unix"])
@pytest.mark.parametrize("is_connected_already", [False, True])
def test_a_write_in_a_closed_socket_is_dropped(start, transport, is_connected_already):
    service = start(transport)
    export = service.volume().export()
    new = export.connect() if is_connected_already else None
    old = transmitting(export).send(HOLD_ALL_BUFFERS + OLD_WRITE)
    old.socket.shutdown(socket.SHUT_WR)
    old.reply()
    (new or export.connect()).pwrite(b"2" * 512, 0)
    with contextlib.suppress(ConnectionError):
        while old.socket.recv(MIB):
            pass
    service.await_log("has hung up, and written on another connection")
    assert export.volume.stored(512) == b"2" * 512


def test_requests_before_a_disconnect_outlast_another_clients_arrival(export):
    old = transmitting(export).send(HOLD_ALL_BUFFERS + OLD_WRITE + request(DISCONNECT, 0, 0))
    old.socket.shutdown(socket.SHUT_WR)
    old.reply()
    export.connect().pread(512, 0)
    old.receive(32 * MIB)
    assert old.reply() == (0, 0) and export.volume.stored(512) == b"1" * 512
