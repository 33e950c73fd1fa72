"""A host that breaks the transport's rules loses its own connection, and nothing else happens."""

import contextlib
import random
import re
import socket

import pytest

from harness import nvme_tls
from harness.daemons import wait_until
from harness.nvme_commands import (
    CONNECT, DISCOVERY, FABRICS, FLUSH, IDENTIFY, KEEP_ALIVE, READ, WRITE, blocks)
from harness.nvme_tcp import (
    ADMIN_CAPSULE_BYTES, BAD_HEADER, BAD_HEADER_DIGEST, BOTH_DIGESTS, COMMAND, DATA_OUT_OF_RANGE,
    HOST_TERMINATION, IO_CAPSULE_BYTES, OUT_OF_TURN, R2T, RESPONSE, TOO_MUCH_DATA, UNSUPPORTED,
    Connection, Controller, Queue, Transfer, ic_request, pack_pdu)
from harness.service import MIB
from harness.sockets import allow_many_descriptors, is_readable
from nvme.neighbour import busy_neighbour
from nvme.tenants import NOTHING, used

CLOSED = "closed an NVMe connection from"
LARGE = b"l" * 32768


@pytest.fixture
def service(start):
    return start(arguments=["--connect-rate", 1000])


@pytest.fixture(autouse=True)
def neighbour(service, attachment):
    """Is busy throughout. In the end, all that the others held has been given back."""
    with busy_neighbour(service) as do_round:
        yield do_round
    wait_until(lambda: service.count_tcp_connections() == 0, "connections to be closed")
    wait_until(lambda: used(service) == NOTHING, "the tenant's resources to return")


def test_a_broken_greeting_is_cut_off(service, attachment):
    for cause, data in (
            (OUT_OF_TURN, b"GET / HTTP/1.1\r\n\r\n".ljust(128)),
            (OUT_OF_TURN, pack_pdu(COMMAND, bytes(64))),
            (OUT_OF_TURN, ic_request() * 2),
            (BAD_HEADER, ic_request(header_bytes=127)),
            (BAD_HEADER, ic_request(length=2**32 - 1)),
            (BAD_HEADER, ic_request(length=8)),
            (UNSUPPORTED, ic_request(version=1)),
            (UNSUPPORTED, ic_request(alignment=32))):
        with Connection(attachment.nvme["paths"][0]) as connection:
            assert connection.send(data).await_hang_up() == cause, data[:16]
    service.await_log(f"{CLOSED} 127.0.0.1")


def test_a_capsule_that_is_too_large_is_cut_off_before_admission_and_on_an_admin_queue(attachment):
    for joins in (False, True):
        with Queue(attachment.nvme) as queue:
            if joins:
                queue.join()
            queue.start(FABRICS, CONNECT, capsule=bytes(ADMIN_CAPSULE_BYTES + 4))
            assert queue.await_hang_up() == TOO_MUCH_DATA


def small_write(queue, **false):
    return queue.prepare(WRITE, 1, blocks(0, 512), data=LARGE[:512], **false)


def large_write(queue):
    """Returns the R2T."""
    queue.start(WRITE, 1, blocks(0, len(LARGE)), data=LARGE)
    return queue.await_r2t()


def data_with(**changes):
    def make(queue):
        transfer = large_write(queue)
        false = {name: getattr(transfer, name) + more for name, more in changes.items()}
        return queue.pack_data(transfer._replace(**false), bytes(false.get("size", len(LARGE))))
    return make


def without_digests(queue):
    queue.digests = 0
    pdu, queue.digests = small_write(queue), BOTH_DIGESTS
    return pdu


def with_a_wrong_header_digest(pdu):
    return pdu[:pdu[2]] + bytes(4) + pdu[pdu[2] + 4:]


BROKEN_PDUS = {
    "an unknown kind": (BAD_HEADER, lambda q: pack_pdu(0x55, bytes(64), digests=q.digests)),
    "a response": (BAD_HEADER, lambda q: pack_pdu(RESPONSE, bytes(16), digests=q.digests)),
    "an R2T": (BAD_HEADER, lambda q: pack_pdu(R2T, bytes(16), digests=q.digests)),
    "a second greeting": (OUT_OF_TURN, lambda q: ic_request()),
    "a termination": (None, lambda q: pack_pdu(HOST_TERMINATION, bytes(16))),
    "a short header": (BAD_HEADER, lambda q: small_write(q, header_bytes=24)),
    "no length": (BAD_HEADER, lambda q: small_write(q, length=0)),
    "a huge length": (TOO_MUCH_DATA, lambda q: small_write(q, length=2**32 - 1)),
    "no room for a digest": (BAD_HEADER, lambda q: small_write(q, length=78)),
    "data in the header": (BAD_HEADER, lambda q: small_write(q, data_offset=8)),
    "a large capsule": (TOO_MUCH_DATA, lambda q: q.prepare(
        WRITE, 1, blocks(0, IO_CAPSULE_BYTES + 512), capsule=LARGE[:IO_CAPSULE_BYTES + 512])),
    "no digests": (BAD_HEADER, without_digests),
    "a command's digest": (BAD_HEADER_DIGEST,
                           lambda q: with_a_wrong_header_digest(small_write(q))),
    "data's digest": (BAD_HEADER_DIGEST,
                      lambda q: with_a_wrong_header_digest(q.data_for(large_write(q)))),
    "data unasked": (BAD_HEADER,
                     lambda q: q.pack_data(Transfer(1, 0, 0, 512), LARGE[:512])),
    "data with another tag": (BAD_HEADER, data_with(tag=1000)),
    "data of another command": (BAD_HEADER, data_with(id=1)),
    "data after a gap": (DATA_OUT_OF_RANGE, data_with(offset=512, size=-512)),
    "data far out": (DATA_OUT_OF_RANGE, data_with(offset=2**32 - 512)),
    "too much data": (DATA_OUT_OF_RANGE, data_with(size=4)),
    "two lengths": (BAD_HEADER, lambda q: q.pack_data(large_write(q), LARGE[:512])),
}


@pytest.mark.invariant(2)
def test_a_broken_pdu_ends_its_queue_and_names_the_cause(attachment):
    for name, (cause, make) in BROKEN_PDUS.items():
        with Controller(attachment.nvme, digests=BOTH_DIGESTS) as host:
            assert host.io.send(make(host.io)).finish() is None, name
            assert host.io.termination == cause, name
    assert attachment.volume.allocated() == 0


def test_a_write_that_is_cut_short_has_no_effect(attachment):
    for make in (small_write, lambda queue: queue.data_for(large_write(queue), 4096)):
        with Controller(attachment.nvme) as host:
            host.io.send(make(host.io)[:-1]).stop_sending()
            assert host.io.finish() is None
    assert attachment.volume.allocated() == 0


def test_more_commands_than_the_queue_has_entries_are_cut_off(service, attachment):
    with Controller(attachment.nvme, entries=8) as host:
        host.io.send(b"".join(host.io.prepare(WRITE, 1, blocks(0, len(LARGE)), data=LARGE)
                              for _ in range(9)))
        host.io.await_hang_up()
    service.await_log("more commands")
    assert attachment.volume.allocated() == 0


@pytest.mark.invariant(2)
def test_damaged_conversations_end_without_harm(attachment):
    dice = random.Random(1)
    for _ in range(150):
        with Controller(attachment.nvme) as host:
            queue = host.io
            pdus = [queue.data_for(large_write(queue), 16384), small_write(queue),
                    queue.prepare(READ, 1, blocks(0, 4096), size=4096), queue.prepare(FLUSH, 1)]
            pdus = [bytearray(pdu) for pdu in pdus]
            for _ in range(dice.randint(1, 3)):
                pdu = dice.choice(pdus)
                pdu[dice.randrange(dice.choice([8, 24, 72]))] = dice.choice(
                    [0, 1, 255, dice.randrange(256)])
            queue.send(b"".join(pdus)).stop_sending()
            assert queue.await_hang_up() in (None, *range(BAD_HEADER, UNSUPPORTED + 1))


@pytest.mark.invariant(7)
def test_hosts_that_die_in_the_middle_of_io_leave_nothing(service, attachment):
    def buffers_kib():
        """The node keeps its buffers from child processes, which marks them."""
        with open(f"/proc/{service.blockd.process.pid}/smaps") as maps:
            areas = re.findall(r"^Size: +(\d+).*?^VmFlags:([^\n]*)", maps.read(), re.M | re.S)
        return sum(int(kib) for kib, flags in areas if " dc" in flags)

    before = buffers_kib()
    for number in range(60):
        with Controller(attachment.nvme, 128, psk=number % 2 == 0) as host:
            large_write(host.io)
            for _ in range(64):
                host.io.start(READ, 1, blocks(0, 131072), size=131072)
            host.io.send(small_write(host.io)[:-1])
            assert host.io.receive()
            wait_until(lambda: buffers_kib() > before + 4096, "the reads to take their buffers")
    wait_until(lambda: used(service) == NOTHING and buffers_kib() == before, "the memory to return")


@pytest.mark.invariant(7)
def test_those_that_stall_are_cut_off(service, attachment):
    """All in one test, since they share the wait."""
    nvme, path = attachment.nvme, attachment.nvme["paths"][0]
    with contextlib.ExitStack() as stack:
        def stranger(kind, *arguments, **options):
            stalled.append(stack.enter_context(kind(*arguments, **options)))
            return stalled[-1]

        def io_queue(**options):
            own = service.volume(f"disk{len(stalled)}", MIB).attach(dedicated=True).nvme
            stalled.append(stack.enter_context(Controller(own, 128, **options)).io)
            return stalled[-1]

        stalled, idle = [], stack.enter_context(Controller(nvme, psk=True))
        stranger(Connection, path)
        stranger(Connection, path).send(ic_request()[:100])
        stranger(Connection, path).send(b"\x16\x03\x01\x02\x00 half a greeting of TLS")
        stranger(Connection, path).start_tls(nvme_tls.derive_psk(nvme))
        stranger(Queue, nvme).connect()
        stranger(Queue, nvme).connect(subsystem_nqn=DISCOVERY)
        stranger(Queue, nvme, source="127.0.0.9").join(keep_alive_ms=1000)
        for end in (3, 40, -1):
            (queue := io_queue()).send(small_write(queue)[:end])
        (queue := io_queue(psk=True)).send_raw(queue.tls.encrypt(small_write(queue))[:-1])
        large_write(io_queue())
        (queue := io_queue()).send(queue.data_for(large_write(queue))[:-1])
        for psk in (None, True):
            (queue := io_queue(psk=psk)).send(b"".join(
                queue.prepare(READ, 1, blocks(0, 131072), size=131072) for _ in range(127)))

        # Reading would count as progress, so the log has to tell.
        service.await_log("it does not read its replies", 2)
        for connection in stalled:
            connection.await_hang_up()
        service.await_log("it stopped in the middle of a request", 6)
        service.await_log("took too long", 6)
        service.await_log("sends no keep-alives")
        assert idle.io.read(512) == bytes(512) and idle.admin.status(KEEP_ALIVE) == 0


@pytest.mark.invariant(7)
def test_a_stranger_that_does_not_read_cannot_fill_a_socket(service, attachment):
    with Queue(attachment.nvme) as queue:
        queue.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        assert queue.connect(subsystem_nqn=DISCOVERY).status == 0
        queue.enable()
        queue.send(b"".join(queue.prepare(IDENTIFY, 0, [1], size=4096) for _ in range(100)))
        service.await_log("it does not read its replies")


@pytest.mark.invariant(7)
@pytest.mark.invariant(9)
def test_silent_strangers_make_way_for_real_hosts(service, attachment, neighbour):
    allow_many_descriptors()
    path = attachment.nvme["paths"][0]
    with contextlib.ExitStack() as stack:
        def flood(source, count):
            return [stack.enter_context(Connection(path, source)).greet() for _ in range(count)]

        def count_open(strangers):
            return sum(not is_readable(each.socket) for each in strangers)

        patient = stack.enter_context(Queue(attachment.nvme))
        first = flood("127.0.1.1", 1100)
        wait_until(lambda: count_open(first) <= 1024, "the oldest to be closed")
        assert is_readable(first[0].socket) and not is_readable(first[-1].socket)
        neighbour()
        patient.join()

        others = [each for number in range(2, 8) for each in flood(f"127.0.1.{number}", 200)]
        wait_until(lambda: count_open(first + others) <= 1024, "the oldest to be closed")
        neighbour()
        with Controller(attachment.nvme, psk=True) as host:
            assert host.io.read(512) == bytes(512)
