"""What RDMA adds to NVMe's commands: the request for a queue, and where a command's data is.
tests/nvme has the commands themselves."""

import contextlib
import struct

import pytest

from harness import kernel
from harness.nvme_commands import (
    AWAIT_EVENT, EVENT_LIMIT, IDENTIFY, INVALID_FIELD, INVALID_PARAMETER, KEEP_ALIVE, READ,
    SGL_LENGTH, SGL_OFFSET, SGL_TYPE, WRITE, in_capsule)
from harness.nvme_probe import Queue, open_controller
from harness.service import MIB, NVME

DATA = b"d" * 4096


@pytest.fixture
def protocol():
    return NVME


@pytest.fixture
def attachment(service):
    return service.volume(size=MIB).attach()


def test_malformed_pointers_to_data(attachment, cleanup):
    admin, queue = open_controller(cleanup, attachment.nvme)
    block = {"size": 4096}
    for status, opcode, words, options in (
            (INVALID_FIELD, READ, [0, 0, 7], block | {"flags": 0}),
            (INVALID_FIELD, READ, [0, 0, 7], block | {"flags": 0x41}),
            (INVALID_FIELD, READ, [0, 0, 511], {"sgl": queue.keyed(256 * 1024)}),
            (SGL_LENGTH, READ, [0, 0, 8], block), (SGL_LENGTH, WRITE, [0, 0, 0], {}),
            (SGL_LENGTH, WRITE, [0, 0, 1], {"capsule": DATA[:512], "sgl": in_capsule(1024)}),
            (SGL_OFFSET, WRITE, [0, 0, 0], {"capsule": DATA, "sgl": in_capsule(512, 1 << 63)}),
            (SGL_TYPE, READ, [0, 0, 0], {"capsule": DATA[:512]}),
            (SGL_TYPE, WRITE, [0, 0, 7], {"sgl": queue.keyed(4096, kind=0x20)})):
        assert queue.status(opcode, 1, words, **options) == status, (opcode, words, options)
    assert admin.status(IDENTIFY, 0, [1], size=64) == SGL_LENGTH
    assert attachment.volume.allocated() == 0

    assert queue.status(WRITE, 1, [1, 0, 0], capsule=b"x" * 512 + b"y" * 512,
                        sgl=in_capsule(512, 512)) == 0
    assert queue.read(1024) == bytes(512) + b"y" * 512


@pytest.mark.one_kernel
def test_a_malformed_request_for_a_queue_reaches_nothing(service, attachment):
    nvme, before = attachment.nvme, service.resources()
    for rejection, fields in ((2, (1, 0, 32, 31)), (3, (0, 65, 32, 31)), (4, (0, 0, 64, 63)),
                              (4, (0, 1, 1, 0)), (4, (0, 1, 512, 511)), (5, (0, 1, 8, 31))):
        with Queue(nvme, request=struct.pack("<HHHH", *fields)) as queue:
            assert queue.greeting == {"rejection": rejection}

    with Queue(nvme) as admin:
        assert admin.connect(words=[1 << 16, 31])[:2] == (INVALID_PARAMETER, 42)
        assert admin.connect(words=[0, 0])[:2] == (INVALID_PARAMETER, 44)
        assert admin.connect().status == 0
    service.await_resources(before)


@pytest.mark.one_kernel
def test_a_controller_ends_with_its_host_or_its_secret(service, attachment, cleanup):
    before = service.resources()
    admin, queue = open_controller(cleanup, attachment.nvme)
    for _ in range(4):
        admin.start(AWAIT_EVENT)
    assert admin.status(AWAIT_EVENT) == EVENT_LIMIT
    admin.process.kill()
    assert queue.finish() is None

    admin, _ = open_controller(cleanup, attachment.nvme)
    attachment.replace_credential(force=True)
    assert admin.call(KEEP_ALIVE) is None
    service.await_resources(before)


@pytest.mark.gate
@pytest.mark.invariant(2)
@pytest.mark.threads
@pytest.mark.one_kernel
def test_a_misbehaving_host_loses_its_queue_and_nothing_else(service, attachment):
    device = service.volume(tenant="bystander").attach().map()
    before = service.resources()
    with kernel.light_load(device):
        for misbehave in (lambda queue: queue.ask("send", bytes(63)),
                          lambda queue: queue.start(WRITE, 1, [0, 0, 9], capsule=bytes(5120)),
                          lambda queue: queue.start(WRITE, 1, [0, 0, 7],
                                                    sgl=queue.keyed(4096, key=1))):
            with contextlib.ExitStack() as stack:
                _, queue = open_controller(stack, attachment.nvme)
                misbehave(queue)
                assert queue.finish() is None
    assert attachment.volume.allocated() == 0
    service.await_resources(before)
