"""A client that breaks the protocol loses its own connection, and nothing else happens."""

import os
import random
import socket
import struct

import pytest

from harness import raw_nbd
from harness.daemons import wait_until
from harness.export import errno_of
from harness.raw_nbd import READ, WRITE, RawClient, option, request, transmitting
from harness.service import MIB


def resident_mib(service):
    return service.blockd.memory_kib("VmRSS") // 1024


@pytest.fixture
def service(start):
    """Over a Unix socket, a client learns of a hang-up without reading what came before it."""
    return start("unix")


@pytest.fixture(autouse=True)
def neighbour(service, export):
    """Is connected throughout. In the end, all that the others held has been given back."""
    handle = service.volume(tenant="neighbour").export().connect()
    handle.pwrite(b"n" * 512, 0)
    before = len(service.descriptors())
    yield handle
    assert handle.pread(512, 0) == b"n" * 512
    wait_until(lambda: len(service.descriptors()) <= before, "descriptors to be closed")


@pytest.mark.parametrize("data, reason", [
    (b"GET / HTTP/1.1\r\n\r\n", "it does not speak NBD"),
    (option(raw_nbd.OPTION_GO, length=2**32 - 1), "too long or too many"),
    (option(raw_nbd.OPTION_LIST) * 65, "too long or too many"),
    (option(raw_nbd.OPTION_STARTTLS) + option(raw_nbd.OPTION_LIST), "TLS handshake failed"),
], ids=["garbage", "huge", "endless", "clear-after-starttls"])
def test_a_broken_negotiation_is_cut_off(service, export, data, reason):
    RawClient(export).greet().send(data).await_hang_up()
    service.await_log(reason)


@pytest.mark.parametrize("data", [b"", struct.pack(">I", 2**32 - 1), struct.pack(">IH", 0, 9),
                                  struct.pack(">IH", 0, 0) + b"more"])
def test_an_option_with_false_lengths_is_refused(export, data):
    client = RawClient(export).greet().send(option(raw_nbd.OPTION_GO, data))
    assert client.option_reply() == raw_nbd.ERROR_INVALID
    client.go().socket.close()


@pytest.mark.parametrize("data, reason", [
    (bytes(28), "something other than a request"),
    (request(WRITE, 0, 2**32 - 512) + b"x" * MIB, "a write of more than 32 MiB"),
], ids=["garbage", "huge"])
def test_a_broken_request_is_cut_off(service, export, data, reason):
    transmitting(export).send(data).await_hang_up()
    service.await_log(reason)
    assert export.volume.allocated() == 0


def test_a_huge_read_and_an_unknown_command_are_refused(export):
    client = transmitting(export).send(request(READ, 0, 2**32 - 512, 1) + request(999, 0, 0, 2))
    assert [client.reply(), client.reply()] == [(22, 1), (22, 2)]
    client.socket.close()


@pytest.mark.invariant(2)
def test_damaged_conversations_end_without_harm(export):
    dice, name = random.Random(1), export.name.encode()
    conversation = b"".join([
        struct.pack(">I", 3), option(8),
        option(10, struct.pack(f">I{len(name)}sII15s", len(name), name, 1, 15, b"base:allocation")),
        option(7, struct.pack(f">I{len(name)}sH", len(name), name, 0)),
        request(WRITE, 0, 512), bytes(512), *(request(kind, 0, 4096) for kind in (0, 3, 4, 6, 7))])
    for _ in range(500):
        damaged = bytearray(conversation)
        for _ in range(dice.randint(1, 4)):
            damaged[dice.randrange(len(damaged))] = dice.choice([0, 1, 255, dice.randrange(256)])
        with RawClient(export).send(damaged).socket as stream:
            stream.shutdown(socket.SHUT_WR)
            with pytest.raises((EOFError, ConnectionError)):
                while stream.recv(MIB):
                    pass
                raise EOFError


def test_a_write_that_is_cut_short_has_no_effect(export):
    client = transmitting(export).send(request(WRITE, 0, MIB) + b"x" * (MIB - 1))
    client.socket.shutdown(socket.SHUT_WR)
    client.await_hang_up()
    assert export.volume.allocated() == 0


def test_requests_before_a_disconnect_are_answered(export):
    client = transmitting(export)
    client.send(request(WRITE, 0, 512, 7) + b"x" * 512 + request(raw_nbd.DISCONNECT, 0, 0))
    assert client.reply() == (0, 7)
    client.await_hang_up()


@pytest.mark.invariant(7)
def test_those_that_stall_are_cut_off_within_bounded_memory(service, export, neighbour):
    """All in one test, since they share the wait."""
    idle, before = export.connect(), resident_mib(service)
    stalled = [
        RawClient(export),
        RawClient(export).greet().send(option(raw_nbd.OPTION_GO, b"x", 100)),
        transmitting(export).send(request(READ, 0, 512)[:20]),
        transmitting(export).send(request(WRITE, 0, 32 * MIB) + b"x" * 512),
        transmitting(export).send(request(READ, 0, 8 * MIB) * 2000),
    ]
    stalled[-1].reply()
    secure = export.handle()
    secure.connect_uri(export.uri.replace("nbd+unix://", f"nbds+unix://{export.id}@")
                       + f"&tls-psk-file={export.key_file}")
    os.write(secure.aio_get_fd(), b"\x17\x03\x03\x00\x2d half a record")
    for _ in range(100):
        neighbour.pwrite(b"n" * 512, 0)
    assert resident_mib(service) - before < 64
    for client in stalled:
        client.await_hang_up()
    service.await_log("its negotiation took too long", 2)
    service.await_log("it stopped in the middle of a request", 3)
    service.await_log("it does not read its replies")
    assert idle.pread(512, 0) == bytes(512)


def test_a_detach_does_not_wait_for_a_client_that_stalls(export):
    client = transmitting(export).send(request(READ, 0, 8 * MIB) * 100)
    client.reply()
    export.detach()
    client.await_hang_up()


def test_silent_strangers_make_way_for_a_real_client(service, export):
    strangers = [RawClient(export) for _ in range(200)]
    assert export.connect().pread(512, 0) == bytes(512)
    service.await_log("too many others are negotiating")
    for stranger in strangers:
        stranger.socket.close()


def test_connections_are_limited_per_attachment_and_tenant(service, export):
    others = [service.volume(f"disk{i}").export() for i in range(4)]
    held = [export.connect() for _ in range(16)]
    assert errno_of(export.connect)
    held += [other.connect() for other in others[:3] for _ in range(16)]
    assert errno_of(others[3].connect)
    service.await_log("there are too many connections", 2)
    rival = service.volume(tenant="rival").export()
    held.append(rival.connect())
    held.pop(0).shutdown()
    held.append(others[3].await_room())
    for each in export, rival, *others:
        each.detach()
