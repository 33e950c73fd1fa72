"""Commands that the kernel would never send, and the status that the specification gives each."""

import struct

from harness.nvme_commands import (
    ABORT, AUTH_RECEIVE, AUTH_SEND, AUTHENTICATE, AWAIT_EVENT, CONNECT, DHCHAP, DISCARD, DISCOVERY,
    EVENT_LIMIT, FABRICS, FLUSH, FORMAT, GET_FEATURE, GET_LOG, GET_PROPERTY, IDENTIFY,
    INVALID_FIELD, INVALID_HOST, INVALID_LOG, INVALID_NAMESPACE, INVALID_OPCODE, INVALID_PARAMETER,
    KEEP_ALIVE, KEEP_ALIVE_INVALID, NOT_CHANGEABLE, NOT_READY, NOT_SAVEABLE, OUT_OF_RANGE,
    OUT_OF_SEQUENCE, READ, SET_FEATURE, SET_PROPERTY, SGL_LENGTH, SGL_OFFSET, SGL_TYPE, WRITE,
    WRITE_ZEROES, blocks, discarding, in_capsule)
from harness.nvme_tcp import Queue, by_transport

BLOCKS, ALL, DATA = 2048, 0xFFFFFFFF, b"d" * 4096
KEYED = struct.pack("<8x3s4xB", (4096).to_bytes(3, "little"), 0x40)


def test_each_kind_of_io(attachment, connect):
    queue = connect(attachment.nvme).io
    queue.write(DATA * 4)
    assert queue.status(WRITE_ZEROES, 1, blocks(512, 512)) == 0
    assert queue.status(DISCARD, 1, **discarding(4096, 4096)) == 0
    assert queue.status(DISCARD, 1, **discarding(12288, 4096), by_r2t=True) == 0
    assert queue.status(FLUSH, 1) == 0
    expected = DATA[:512] + bytes(512) + DATA[1024:] + bytes(4096) + DATA + bytes(4096)
    assert queue.read(16384) == attachment.volume.stored(16384) == expected


def test_malformed_io_commands(service, attachment, connect):
    for name in "ab":
        service.volume(name, tenant="victim").attach()
    queue = connect(attachment.nvme).io
    block = {"size": 4096}
    for status, opcode, nsid, words, options in (
            (INVALID_OPCODE, 0x7C, 1, [], {}), (INVALID_OPCODE, 0x05, 1, [], {"data": DATA}),
            (INVALID_OPCODE, 0x83, 1, [], block), (INVALID_OPCODE, FABRICS, GET_PROPERTY, [1], {}),
            (INVALID_NAMESPACE, READ, 0, [0, 0, 7], block), (INVALID_NAMESPACE, FLUSH, ALL, [], {}),
            (INVALID_NAMESPACE, FLUSH, 1 << 20, [], {}), (INVALID_FIELD, READ, 2, [0, 0, 7], block),
            (INVALID_FIELD, READ, 1, [0, 0, 7], block | {"flags": 0}),
            (INVALID_FIELD, READ, 1, [0, 0, 7], block | {"flags": 0x41}),
            (INVALID_FIELD, READ, 1, [0, 0, 511], {"size": 256 * 1024}),
            (INVALID_FIELD, WRITE, 1, [0, 0, 511], {"data": DATA * 64}),
            (INVALID_FIELD, WRITE, 1, [0, 0, 7], {"sgl": by_transport(ALL)}),
            (OUT_OF_RANGE, READ, 1, [BLOCKS - 7, 0, 7], block),
            (OUT_OF_RANGE, WRITE, 1, [0, 1 << 23, 7], {"data": DATA}),
            (OUT_OF_RANGE, WRITE, 1, [0, 1 << 23, 7], {"data": DATA, "by_r2t": True}),
            (OUT_OF_RANGE, WRITE_ZEROES, 1, [ALL, ALL, 0xFFFF], {}),
            (OUT_OF_RANGE, DISCARD, 1, [0, 4], {"data": struct.pack("<IIQ", 0, 2, BLOCKS - 1)}),
            (SGL_LENGTH, DISCARD, 1, [1, 4], {"data": bytes(16)}),
            (SGL_LENGTH, READ, 1, [0, 0, 8], block), (SGL_LENGTH, READ, 1, [0, 0, 0], block),
            (SGL_LENGTH, WRITE, 1, [0, 0, 0], {}),
            (SGL_LENGTH, WRITE, 1, [0, 0, 1], {"capsule": DATA[:512], "sgl": in_capsule(1024)}),
            (SGL_OFFSET, WRITE, 1, [0, 0, 0], {"capsule": DATA, "sgl": in_capsule(512, 1 << 63)}),
            (SGL_TYPE, READ, 1, [0, 0, 0], {"capsule": DATA[:512]}),
            (SGL_TYPE, WRITE, 1, [0, 0, 7], {"sgl": KEYED}),
            (OUT_OF_SEQUENCE, FABRICS, CONNECT, [], {"data": bytes(1024)})):
        assert queue.status(opcode, nsid, words, **options) == status, (opcode, words, [*options])
    assert attachment.volume.allocated() == 0

    assert queue.status(WRITE, 1, [1, 0, 0], capsule=b"x" * 512 + b"y" * 512,
                        sgl=in_capsule(512, 512)) == 0
    assert queue.read(1024) == bytes(512) + b"y" * 512
    attachment.detach()
    assert queue.status(WRITE, 1, [0, 0, 7], data=DATA) == NOT_READY


def test_malformed_admin_commands(service, attachment, cleanup):
    admin = cleanup.enter_context(Queue(attachment.nvme)).join()
    page = {"size": 4096}
    assert admin.status(IDENTIFY, 0, [1], **page) == OUT_OF_SEQUENCE
    admin.enable()
    for status, opcode, nsid, words, options in (
            (INVALID_OPCODE, 0x80, 1, [], {}), (INVALID_OPCODE, FABRICS, 0x08, [], {}),
            (INVALID_FIELD, IDENTIFY, 0, [0x7F], page),
            (SGL_LENGTH, IDENTIFY, 0, [1], {"size": 64}),
            (INVALID_NAMESPACE, IDENTIFY, 0, [0], page),
            (INVALID_NAMESPACE, IDENTIFY, ALL, [2], page),
            (INVALID_FIELD, IDENTIFY, 2, [3], page),
            (INVALID_LOG, GET_LOG, 0, [0x3FF << 16 | 0x70], page),
            (SGL_LENGTH, GET_LOG, 0, [2], page),
            (INVALID_FIELD, GET_LOG, 0, [0x3FF << 16 | 2, 0, 516], page),
            (INVALID_FIELD, GET_LOG, 0, [0x3FF << 16 | 2, 0, 2], page),
            (INVALID_FIELD, GET_FEATURE, 0, [0x7F], {}),
            (INVALID_FIELD, SET_FEATURE, 0, [0x7F], {}),
            (INVALID_FIELD, SET_FEATURE, 0, [7, ALL], {}),
            (NOT_CHANGEABLE, SET_FEATURE, 0, [1], {}),
            (NOT_SAVEABLE, SET_FEATURE, 0, [1 << 31 | 0x0B], {}),
            (KEEP_ALIVE_INVALID, SET_FEATURE, 0, [0x0F, 0], {}),
            (INVALID_FIELD, FABRICS, GET_PROPERTY, [0, 0], {}),
            (INVALID_FIELD, FABRICS, GET_PROPERTY, [0, 0x1000], {}),
            (INVALID_FIELD, FABRICS, SET_PROPERTY, [0, 0x1C], {}), (0, KEEP_ALIVE, 0, [], {})):
        assert admin.status(opcode, nsid, words, **options) == status, (opcode, words, options)
    assert admin.call(ABORT).result == 1
    assert admin.call(IDENTIFY, 2, [0], **page).data == bytes(4096)

    admin.start(AWAIT_EVENT)
    assert admin.status(AWAIT_EVENT) == EVENT_LIMIT
    admin.call(SET_FEATURE, 0, [0x0B, 1 << 8])
    for name in "ab":
        service.volume(name).attach()
    assert admin.finish()[:2] == (0, 0x040002)
    changes = admin.call(GET_LOG, 0, [0x3FF << 16 | 4], **page).data
    assert struct.unpack_from("<III", changes) == (2, 3, 0)


def test_a_malformed_handshake_reaches_nothing(attachment):
    nvme = attachment.nvme
    with Queue(nvme) as admin:
        assert admin.status(IDENTIFY, 0, [1], size=4096) == OUT_OF_SEQUENCE
        assert admin.connect(words=[1, 31]).status == FORMAT
        for offset, options in ((42, {"words": [65 << 16, 31]}), (44, {"words": [0, 0]}),
                                (44, {"words": [0, 63]}), (44, {"words": [1 << 16, 511]}),
                                (44, {"words": [1 << 16, 0xFFFF]}), (0x10010, {"controller": 1}),
                                (0x10100, {"subsystem_nqn": "x" * 256}),
                                (0x10100, {"subsystem_nqn": "nqn.x"}), (0x10200, {"host_nqn": ""})):
            assert admin.connect(**options)[:2] == (INVALID_PARAMETER, offset), options
        assert admin.connect(host_nqn="nqn.x").status == INVALID_HOST

        assert admin.connect().status == 0
        assert admin.status(IDENTIFY, 0, [1], size=4096) == AUTHENTICATE
        assert admin.status(FABRICS, SET_PROPERTY, [0, 0x14, 1]) == AUTHENTICATE
        assert admin.status(FABRICS, AUTH_RECEIVE, [DHCHAP, 256], size=256) == OUT_OF_SEQUENCE
        assert admin.status(FABRICS, AUTH_SEND, [0, 16], data=bytes(16)) == INVALID_FIELD
        for explanation, offer in ((4, {"hashes": b"\x09"}), (5, {"groups": b"\1"}),
                                   (3, {"secure_channel": 1})):
            assert admin.negotiate(**offer)[1:8:6] == bytes([0xF1, explanation])
        admin.negotiate()
        admin.tell_authenticator(struct.pack("<BBxxH10x", 1, 4, 7))
        assert admin.hear_authenticator()[1:8:6] == bytes([0xF1, 7])
        assert admin.authenticate(host_secret=nvme["controller_secret"]) == 1
        assert admin.status(IDENTIFY, 0, [1], size=4096) == AUTHENTICATE


def test_a_discovery_controller_does_little_and_not_for_long(attachment):
    with Queue(attachment.nvme) as discovery:
        assert discovery.connect(subsystem_nqn=DISCOVERY).status == 0
        discovery.enable()
        assert discovery.status(IDENTIFY, 1, [0], size=4096) == INVALID_FIELD
        assert discovery.status(GET_LOG, 0, [0x3FF << 16 | 2], size=4096) == INVALID_LOG
        assert discovery.status(AWAIT_EVENT) == INVALID_OPCODE
        reads = [discovery.call(GET_LOG, 0, [0x70], size=4) for _ in range(18)]
        assert all(reads[:17]) and reads[17] is None


def test_a_host_gets_only_the_queues_that_it_was_granted(service, attachment, cleanup, connect):
    nvme, theirs = attachment.nvme, service.volume(tenant="victim").attach().nvme
    victim = connect(theirs).admin
    admin = cleanup.enter_context(Queue(nvme))
    admin.controller = admin.connect().result & 0xFFFF
    assert admin.authenticate(hashes=b"\3", is_mutual=False) == 0
    assert admin.enable().ask_for_queues(1000) == 8

    def try_queue(number, entries, controller):
        with Queue(nvme, number, entries) as queue:
            return queue.connect(controller)[:2]

    assert try_queue(9, 16, admin.controller) == (INVALID_PARAMETER, 42)
    assert try_queue(1, admin.depth() + 1, admin.controller) == (INVALID_PARAMETER, 44)
    assert try_queue(2, 16, victim.controller) == (INVALID_PARAMETER, 0x10010)
    queue = cleanup.enter_context(Queue(nvme, 1, 16))
    assert queue.connect(admin.controller).status == 0
    assert queue.status(READ, 1, [0, 0, 7], size=4096) == AUTHENTICATE
    assert queue.authenticate(hashes=b"\2") == 0
    assert try_queue(1, 16, admin.controller)[0] == OUT_OF_SEQUENCE
    admin.close()
    assert queue.finish() is None
