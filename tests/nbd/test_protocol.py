"""The protocol as its specification has it, with libnbd as the client."""

import random

import nbd
import pytest

from harness.export import errno_of, extents
from harness.service import MIB

SIZE = 64 * MIB
PAGE = 4096


def test_info_describes_the_export_before_go(export):
    handle = export.handle()
    handle.set_opt_mode(True)
    export.connect(handle)
    handle.opt_info()
    assert handle.get_size() == SIZE
    handle.opt_go()
    assert handle.get_protocol() == "newstyle-fixed"
    assert [handle.get_block_size(kind) for kind in (
        nbd.SIZE_MINIMUM, nbd.SIZE_PREFERRED, nbd.SIZE_MAXIMUM)] == [512, PAGE, 32 * MIB]
    for ability in "flush fua trim zero fast_zero multi_conn df".split():
        assert getattr(handle, f"can_{ability}")(), ability
    assert handle.can_meta_context(nbd.CONTEXT_BASE_ALLOCATION)
    assert not handle.is_read_only()


@pytest.mark.parametrize("handshake_flags", [0, nbd.HANDSHAKE_FLAG_NO_ZEROES,
                                             nbd.HANDSHAKE_FLAG_MASK])
def test_old_clients_get_simple_replies(export, handshake_flags):
    handle = export.handle()
    handle.set_handshake_flags(handshake_flags)
    handle.set_request_structured_replies(False)
    export.connect(handle)
    assert not handle.get_structured_replies_negotiated()
    handle.pwrite(b"x" * 512, 512)
    assert errno_of(handle.pread, 512, SIZE) == "EINVAL"
    assert handle.pread(1024, 0) == bytes(512) + b"x" * 512


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_the_largest_requests_queue_up(start, transport):
    handle = start(transport).volume().export().connect()
    halves = [random.Random(half).randbytes(32 * MIB) for half in range(2)]
    buffers = [nbd.Buffer.from_bytearray(bytearray(half)) for half in halves]
    cookies = [handle.aio_pwrite(buffer, i * 32 * MIB) for i, buffer in enumerate(buffers)]
    while handle.aio_in_flight():
        handle.poll(-1)
    assert all(handle.aio_command_completed(cookie) for cookie in cookies)
    assert [handle.pread(32 * MIB, i * 32 * MIB) for i in range(2)] == halves


def test_a_bad_request_is_refused_and_the_connection_goes_on(export):
    handle = export.connect()
    for error, action, *arguments in [
        ("EINVAL", handle.pread, 512, SIZE),
        ("EINVAL", handle.pread, 1024, 2**64 - 512),
        ("EINVAL", handle.pread, 512, 1),
        ("EINVAL", handle.pread, 0, 0),
        ("EOVERFLOW", handle.pread, 33 * MIB, 0),
        ("ENOSPC", handle.pwrite, b"x" * 1024, SIZE - 512),
        ("EINVAL", handle.pwrite, b"x" * 100, 0),
        ("EINVAL", handle.pwrite, b"x" * 512, 0, nbd.CMD_FLAG_NO_HOLE),
        ("ENOSPC", handle.zero, 512, SIZE),
        ("EINVAL", handle.trim, 512, SIZE),
        ("EINVAL", handle.cache, 512, 0),
        ("EINVAL", extents, handle, 512, SIZE),
    ]:
        assert errno_of(action, *arguments) == error, (action, arguments[-1])
    assert handle.pread(512, SIZE - 512) == bytes(512)
    assert export.volume.allocated() == 0


@pytest.mark.any_pool
def test_trimming_and_zeroing_free_space_unless_asked_not_to(export):
    handle = export.connect()
    handle.pwrite(b"x" * 3 * MIB, 0, nbd.CMD_FLAG_FUA)
    handle.trim(MIB, 0)
    handle.zero(MIB, MIB, nbd.CMD_FLAG_FAST_ZERO)
    handle.zero(MIB, 2 * MIB, nbd.CMD_FLAG_NO_HOLE)
    handle.flush()
    assert handle.pread(3 * MIB, 0) == bytes(3 * MIB)
    assert export.volume.allocated() // MIB == 1


@pytest.mark.any_pool
def test_block_status_describes_the_range_and_no_more(export):
    handle = export.connect()
    handle.pwrite(b"x" * MIB, MIB)
    assert extents(handle, SIZE) == [(MIB, True), (MIB, False), (62 * MIB, True)]
    assert extents(handle, SIZE, 0, nbd.CMD_FLAG_REQ_ONE) == [(MIB, True)]
    assert extents(handle, 1024, MIB - 512) == [(512, True), (512, False)]


@pytest.mark.any_pool
def test_a_fragmented_range_is_described_in_parts(start):
    export = start(pool_settings=",cache=writeback").volume().export()
    handle = export.connect()
    for page in range(0, 600, 2):
        handle.pwrite(b"x" * PAGE, page * PAGE)
    assert extents(handle, SIZE) == [(PAGE, False), (PAGE, True)] * 256
    assert len(extents(handle, MIB, 512 * PAGE)) == 88


@pytest.mark.any_pool
def test_a_volume_beyond_32_bits_is_addressed_whole(service):
    handle = service.volume(size=1 << 40).export().connect()
    handle.pwrite(b"x" * PAGE, (1 << 40) - PAGE)
    most = (1 << 32) - PAGE
    assert extents(handle, most, (1 << 40) - most) == [(most - PAGE, True), (PAGE, False)]
    handle.trim(most, (1 << 40) - most)
    assert handle.pread(PAGE, (1 << 40) - PAGE) == bytes(PAGE)
