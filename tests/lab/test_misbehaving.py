"""A client that abuses its RDMA access, beside another tenant's verified load on the same worker.
test_malformed.py has the messages that are simply wrong."""

import errno
import struct

import pytest

from harness import kernel, probe, soak
from harness.daemons import wait_until
from harness.service import MIB
from lab.cases import ON_FILES

pytestmark = [pytest.mark.one_kernel, pytest.mark.seeded]

DEPTH = 32
TAG = 1 << 23  # a tag's weight in the immediate, at that depth
WRITE_HEADER = struct.pack("<HH", 2, 32)


class Scene:
    def __init__(self, service, client, attachment, await_progress):
        self.service, self.client, self.volume = service, client, attachment.volume
        self.device_id, self.await_progress = client.open(attachment.id), await_progress

    def round_trip(self):
        """After it, all that was posted has arrived, or the path has been connected anew."""
        wait_until(lambda: self.client.io(0, probe.FLUSH, 0, 0)[0] == errno.EREMOTEIO, "an answer")

    def write_headers(self, sector, size=512, device_id=None):
        message = probe.io_message(device_id or self.device_id, probe.WRITE, sector, size)
        return message + WRITE_HEADER


@pytest.fixture
def scene(start):
    service = start(arguments=["--workers", 1, "--queue-depth", DEPTH])
    bystander = service.volume(tenant="bystander").attach().map()
    attachment = service.volume(size=MIB).attach()
    with (kernel.verified_load(bystander) as await_progress,
          probe.Probe.from_line(attachment.line, "reconnect_ms=1") as client):
        yield Scene(service, client, attachment, await_progress)
    assert bystander.paths()[0].has_stayed_connected()
    assert len(attachment.volume.stored(2 * MIB)) == MIB


def test_headers_that_are_rewritten_in_flight(scene):
    dice = soak.dice()
    for turn in range(soak.rounds(40)):
        tag = 1 + turn % (DEPTH - 2)
        other = dice.choice([
            scene.write_headers(1 << 40), scene.write_headers(0, 0xFFFFFE00),
            scene.write_headers(0, device_id=dice.randrange(2, 9)), dice.randbytes(36),
            scene.write_headers(0)[:-2] + b"\xff\xff"])
        scene.client.ask("place", tag, 512, scene.write_headers(0), other, dice.randrange(1, 12),
                         tag * TAG | 544)
        scene.round_trip()
    assert scene.volume.stored(MIB - 512, 512) == bytes(MIB - 512)


def test_data_that_is_placed_in_reverse_order(scene):
    data = soak.dice().randbytes(2048)
    request = data + scene.write_headers(8, len(data))
    for offset in reversed(range(512, len(request), 512)):
        scene.client.ask("place", 5, offset, request[offset:offset + 512])
        scene.round_trip()
    assert scene.volume.allocated() == 0
    scene.client.ask("raw", 5, 0, request[:512], 5 * TAG | len(data) + 32)
    wait_until(lambda: scene.volume.stored(len(data), 4096) == data, "the write")

    # A payload that comes after its request is too late, and no other tenant's takes its place.
    def write_zeros():
        # The answer to a request that it has not made causes the probe to connect anew.
        scene.round_trip()
        scene.client.ask("raw", 6, 512, scene.write_headers(8), 6 * TAG | 544)
        return scene.volume.stored(512, 4096) == bytes(512)

    wait_until(write_zeros, "the write")


@ON_FILES
def test_receives_that_are_withheld(scene):
    """Reading a disk pool after each write would outlast the time that a path may be silent."""
    scene.client.ask("withhold")
    # Twice its depth is what the client has posted. The rest of the answers cannot leave.
    for count in range(1, 2 * DEPTH + 16):
        tag = count % (DEPTH - 1)
        block = bytes([count]) * 512
        scene.client.ask("raw", tag, 0, block + scene.write_headers(count), tag * TAG | 544)
        wait_until(lambda: scene.volume.stored(512, count * 512) == block, "the write")
    scene.await_progress()


def test_busy_tags_and_the_keys_of_another_session(scene):
    victim = scene.service.volume(tenant="victim").attach()
    with probe.Probe.from_line(victim.line) as other:
        device_id = other.open(victim.id)
        for tag in range(soak.rounds(3)):
            request = bytes(512) + scene.write_headers(0)
            scene.client.ask("raw", 0, 0, request, 544, *other.ask("key", tag % DEPTH))
            wait_until(lambda: scene.client.stats()[0]["reconnects"] == tag + 1, "a new path")
        scene.volume.set_qos({"iops": {"limit": 1}})

        def reuse_a_tag():
            # The answer to the first of these can make the probe connect anew before the second.
            scene.round_trip()
            for _ in range(4):
                scene.client.ask("raw", 9, 0, request, 9 * TAG | 544)
            return "a chunk that is in use" in scene.service.blockd.log()

        wait_until(reuse_a_tag, "the refusal")
        assert victim.volume.allocated() == 0
        other.load(device_id, 20)
