"""Whatever a client sends, it harms only its own path."""

import errno
import struct

import pytest

from harness import kernel, probe
from harness.daemons import wait_until
from harness.probe import connect_request, io_message
from harness.service import ADDRESSES
from lab.cases import in_gate

pytestmark = pytest.mark.one_kernel

TAG = 1 << 21  # a tag's weight in the immediate, at a queue depth of 128
CHUNK = 132 * 1024


def write_request(message, data=b""):
    return "raw", 0, 0, data + message + struct.pack("<HH", 2, len(message)), len(data + message)


def read_request(message, size, buffer_count=1, buffer_size=None):
    header = struct.pack("<HHHHQII", 3, len(message), 0, buffer_count, 0, 0, buffer_size or size)
    return "raw", 0, size, message + header, size + len(message)


def attacks(device):
    read = io_message(device, probe.READ, 0, 512)
    yield "an immediate of an unknown type", ("raw", 0, 0, b"", 5 << 28)
    yield "outside its chunk", ("raw", 0, 0, b"", CHUNK)
    yield "past the end of its chunk", ("raw", 0, CHUNK - 2, b"\2\0", CHUNK - 2)
    yield "is of an unknown type", ("raw", 0, 0, b"\x09\0\0\0", 0)
    yield "message is too long", ("raw", 0, 0, b"\2\0\xff\xff", 0)
    yield "data is too long", ("raw", 0, CHUNK - 4, b"\2\0\0\0", CHUNK - 4)
    yield "more than one buffer", read_request(read, 512, buffer_count=2)
    yield "differs in size", read_request(read, 512, buffer_size=4096)
    yield "a message where a request was due", ("send", b"")
    yield "malformed RNBD", write_request(b"")
    yield "malformed RNBD", write_request(b"\x63\0\0\0" + bytes(28))
    yield "malformed RNBD", write_request(io_message(device, probe.WRITE, 0, 512)[:20], bytes(512))
    yield "malformed RNBD", write_request(io_message(device, probe.WRITE, 0, 4096), bytes(512))
    yield "malformed RNBD", write_request(read, bytes(512))
    yield "malformed RNBD", read_request(b"\2\0\0\0\1\0" + b"x" * 258, 56)
    # A read into memory that the client has not registered.
    yield "closed a path", read_request(read, 512)


@pytest.mark.invariant(2)
@pytest.mark.parametrize("keys", [in_gate("plain"), "per-io"])
def test_a_malformed_request_ends_only_its_path(start, keys):
    service = start(rdma=[f"{address},keys={keys}" for address in ADDRESSES],
                    arguments=["--workers", 1])
    bystander = service.volume(tenant="bystander").attach().map()
    attachment = service.volume().attach()
    with (probe.Probe.from_line(attachment.line, "reconnect_ms=1") as client,
          kernel.light_load(bystander)):
        device_id = client.open(attachment.id)
        for count, (reason, command) in enumerate(attacks(device_id), 1):
            logged = service.blockd.log().count(reason)
            client.ask(*command)
            service.await_log(reason, logged + 1)
            wait_until(lambda: client.stats()[0]["reconnects"] == count, "the path to come back")
        assert client.stats()[1]["connected"] and not client.stats()[1]["reconnects"]
        assert attachment.volume.allocated() == 0
        client.load(device_id, 10)
    assert all(path.has_stayed_connected() and not path.counters()["failovers"]
               for path in bystander.paths())


def test_a_tag_beyond_the_queue_ends_the_path(start):
    service = start(arguments=["--queue-depth", 100])
    with probe.Probe.from_line(service.volume().attach().line) as client:
        client.ask("raw", 0, 0, b"", 100 * TAG)
        client.await_path_down()
    service.await_log("a chunk that does not exist")


def test_an_impossible_io_gets_an_error_and_keeps_its_path(service):
    volume = service.volume()
    attachment = volume.attach()
    end = 64 * 2048
    with probe.Probe.from_line(attachment.line) as client:
        device = client.open(attachment.id)
        for op, sector, size, code in (
                (probe.WRITE, end, 512, errno.EINVAL),
                (probe.READ, end - 1, 1024, errno.EINVAL),
                (probe.WRITE, 1 << 55, 512, errno.EINVAL),
                (probe.WRITE, 0, 100, errno.EINVAL),
                (probe.DISCARD, 0, 0xFFFFFE00, errno.EINVAL),
                (probe.SECURE_ERASE, 0, 512, errno.EOPNOTSUPP),
                (0x63, 0, 512, errno.EOPNOTSUPP),
                (probe.FLUSH, 2**64 - 1, 0, 0)):
            assert client.io(device, op, sector, size, fill=1)[0] == code
        write_same = io_message(device, probe.WRITE_ZEROES, 0, 4096)
        assert client.call("w", 512, write_same)[0] == errno.EOPNOTSUPP
        assert client.stats()[0]["connected"]
    assert volume.allocated() == 0
    assert len(volume.stored(end * 512 + 1)) == end * 512


@pytest.mark.parametrize("keys, closes", [("plain", False), ("per-io", True)])
def test_only_per_io_keys_are_useless_after_their_request(start, keys, closes):
    attachment = start(rdma=[f"192.0.2.1,keys={keys}"]).volume().attach()
    with probe.Probe.from_line(attachment.line) as client:
        old = client.ask("key", 0)
        device_id = client.open(attachment.id)
        assert (client.ask("key", 0) != old) == closes
        heartbeat_ack = 9 << 28
        client.ask("raw", 0, 0, b"late", heartbeat_ack, *old)
        assert bool(client.io(device_id, probe.READ, 0, 512)[0]) == closes


def test_a_bad_connect_request_is_rejected_with_its_errno(service):
    cases = [
        (connect_request(magic=1), errno.EPROTONOSUPPORT),
        (connect_request(version=0x300), errno.EPROTONOSUPPORT),
        (connect_request(count=0), errno.EINVAL),
        (connect_request(count=5000), errno.E2BIG),
        (connect_request(connection=1), errno.ECONNRESET),
        (connect_request(count=3), 0),
        (connect_request(connection=1, count=3, client=b"other"), errno.ECONNRESET),
        (connect_request(connection=1, count=3), 0),
        (connect_request(connection=1, count=3), errno.ECONNRESET),
    ]
    with probe.Probe("connect", ADDRESSES[0], *(request.hex() for request, _ in cases)) as client:
        assert client.greeting == [code for _, code in cases]
        service.volume().attach().map().write(bytes(512))
