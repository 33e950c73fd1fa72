"""The transport, as hosts that keep its rules may use it."""

import random
import struct

import pytest

from harness.nvme_commands import (
    AUTH_SEND, DHCHAP, FABRICS, FLUSH, IDENTIFY, READ, SET_FEATURE, TRANSIENT_TRANSPORT_ERROR,
    WRITE, INVALID_FIELD, blocks)
from harness.nvme_tcp import (
    ADMIN_CAPSULE_BYTES, BOTH_DIGESTS, DATA_DIGEST, HEADER_DIGEST, IO_CAPSULE_BYTES, R2T, RESPONSE,
    Connection, Queue, digest_of)
from harness.service import MIB

KIB, LARGEST = 1024, 128 * 1024
PLAIN, DIGESTS, TLS = {}, {"digests": BOTH_DIGESTS}, {"psk": True}
each_kind_of_connection = pytest.mark.parametrize(
    "options", [PLAIN, DIGESTS, TLS, TLS | DIGESTS], ids=["plain", "digests", "tls", "tls-digests"])


def damaged(pdu, place):
    return pdu[:place] + bytes([pdu[place] ^ 1]) + pdu[place:][1:]


def test_the_node_says_what_it_takes(attachment, cleanup):
    with Connection(attachment.nvme["paths"][0]) as connection:
        assert connection.greet(more_r2ts=15).most_data_bytes == LARGEST
    admin = cleanup.enter_context(Queue(attachment.nvme)).join().enable()
    identity = admin.call(IDENTIFY, 0, [1], size=4096).data
    capsule_units, _, data_offset = struct.unpack_from("<IIH", identity, 1792)
    assert (capsule_units * 16 - 64, data_offset) == (IO_CAPSULE_BYTES, 0)
    largest_pages_shift, more_events = identity[77], identity[259]
    assert (4096 << largest_pages_shift, more_events) == (LARGEST, 0)
    # SGLs, and offsets in them, but none with keys.
    assert struct.unpack_from("<I", identity, 536)[0] & 0x100007 == 0x100001


def test_data_of_each_size_with_each_choice_of_digests(attachment, connect):
    assert digest_of(bytes(32)).hex() == "aa36918a"  # from RFC 3720
    for digests in (0, HEADER_DIGEST, DATA_DIGEST, BOTH_DIGESTS):
        queue = connect(attachment.nvme, digests=digests).io
        for size, by_r2t in ((512, False), (512, True), (4096, False), (4608, False),
                             (IO_CAPSULE_BYTES, False), (IO_CAPSULE_BYTES + 512, True),
                             (LARGEST, True)):
            data, r2ts = random.randbytes(size), queue.counts[R2T]
            queue.write(data, 512, by_r2t=by_r2t)
            assert queue.counts[R2T] - r2ts == by_r2t
            assert queue.read(size, 512) == data == attachment.volume.stored(size, 512)


def test_an_admin_queue_takes_8_kib_in_a_capsule_or_by_r2t(attachment, cleanup):
    admin, data = cleanup.enter_context(Queue(attachment.nvme)), bytes(ADMIN_CAPSULE_BYTES)
    assert admin.connect().status == 0
    for by_r2t in (False, True):
        assert admin.status(FABRICS, AUTH_SEND, [DHCHAP, len(data)], data=data, by_r2t=by_r2t) == 0
        assert admin.hear_authenticator()[1] == 0xF1
    assert admin.authenticate() == 0
    admin.enable()
    for by_r2t in (False, True):
        assert admin.status(SET_FEATURE, 0, [0x7F], data=data, by_r2t=by_r2t) == INVALID_FIELD


def test_a_wrong_data_digest_fails_only_its_command(attachment, connect):
    queue, data = connect(attachment.nvme, **DIGESTS).io, b"d" * 32 * KIB
    for place in (-1, -5):
        queue.send(damaged(queue.prepare(WRITE, 1, blocks(0, 4096), data=data[:4096]), place))
        assert queue.finish().status == TRANSIENT_TRANSPORT_ERROR
    for place in (100, -1):
        queue.start(WRITE, 1, blocks(0, len(data)), data=data)
        queue.send(damaged(queue.data_for(queue.await_r2t(), 4096), place))
        assert queue.finish().status == TRANSIENT_TRANSPORT_ERROR
    assert attachment.volume.allocated() == 0
    queue.write(data)
    assert queue.read(len(data)) == data


@each_kind_of_connection
def test_the_data_of_several_writes_may_come_in_pieces_and_in_turns(attachment, connect, options):
    queue, size = connect(attachment.nvme, **options).io, 20 * KIB
    data = random.randbytes(3 * size)
    for start in range(0, len(data), size):
        queue.start(WRITE, 1, blocks(start, size), data=data[start:start + size])
    transfers = [queue.await_r2t() for _ in range(3)]
    for transfer in reversed(transfers):
        queue.send(queue.pack_data(transfer._replace(size=4), flags=0))
        assert queue.read(512, MIB - 512) == bytes(512)
    for transfer, piece_bytes in zip(transfers, (516, 4096, size)):
        queue.send(queue.data_for(transfer._replace(offset=4, size=size - 4), piece_bytes))
    assert [queue.finish().status for _ in transfers] == [0, 0, 0]
    assert queue.read(len(data)) == data


@each_kind_of_connection
def test_pdus_may_be_cut_anywhere(attachment, connect, options):
    queue = connect(attachment.nvme, piece_bytes=7, **options).io
    for queue.piece_bytes, size in ((1, 512), (3, 1024), (73, IO_CAPSULE_BYTES), (4099, LARGEST)):
        for by_r2t in (False, True):
            data = random.randbytes(size)
            queue.write(data, by_r2t=by_r2t)
            assert queue.read(size) == data


@each_kind_of_connection
def test_many_pdus_may_come_at_once(attachment, connect, options):
    queue, data = connect(attachment.nvme, 128, **options).io, random.randbytes(120 * 512)
    queue.send(b"".join(
        queue.prepare(WRITE, 1, blocks(start, 512), data=data[start:start + 512],
                      by_r2t=start % 1536 == 0) for start in range(0, len(data), 512)))
    assert {queue.finish().status for _ in range(120)} == {0}
    queue.send(b"".join(queue.prepare(READ, 1, blocks(start, 512), size=512)
                        for start in range(0, len(data), 512)))
    assert b"".join(answer.data for answer in sorted(queue.finish() for _ in range(120))) == data


def test_a_read_needs_no_response_unless_the_host_keeps_flow_control(attachment, connect):
    queue = connect(attachment.nvme).io
    responses = queue.counts[RESPONSE]
    assert queue.read(4096) == bytes(4096) and queue.counts[RESPONSE] == responses
    assert queue.status(FLUSH, 1) == 0 and queue.head == 0xFFFF

    queue = connect(attachment.nvme, flow_control=True).io
    for _ in range(2 * queue.entries):
        assert queue.read(4096) == bytes(4096)
        assert queue.head == queue.last_id % queue.entries == queue.counts[RESPONSE] % queue.entries


@each_kind_of_connection
def test_a_full_queue_of_large_and_small_io(service, connect, options):
    """There are more large commands than the queue has buffers. Each has its own place."""
    depth, dice = 127, random.Random(1)
    queue = connect(service.volume(size=16 * MIB).attach().nvme, depth + 1, **options).io
    model, under_way = [bytearray(LARGEST) for _ in range(depth)], {}

    def begin(place):
        size = dice.choice([512, 4096, IO_CAPSULE_BYTES, 20 * KIB, LARGEST, LARGEST])
        words, expected = blocks(place * LARGEST, size), b""
        if dice.random() < 0.5:
            model[place][:size] = data = dice.randbytes(size)
            queue.start(WRITE, 1, words, data=data)
        else:
            expected = model[place][:size]
            queue.start(READ, 1, words, size=size)
        under_way[queue.last_id] = place, expected

    def end():
        answer = queue.finish()
        place, expected = under_way.pop(answer.id)
        assert answer.status == 0 and answer.data == expected
        return place

    for place in range(depth):
        begin(place)
    for _ in range(600):
        begin(end())
    while under_way:
        end()
    assert all(queue.read(LARGEST, place * LARGEST) == data for place, data in enumerate(model))
