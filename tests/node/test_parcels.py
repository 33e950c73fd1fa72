"""The data of a move, as a node takes and gives it."""

import struct

import pytest

from harness import rest
from harness.daemons import Blockd

MOVE, SIZE, GRAIN = "mov_" + "0" * 24, 1 << 20, 1 << 16
PARCELS = f"/v1/parcels/{MOVE}"


def parcel(*runs):
    return struct.pack("<Q", SIZE) + b"".join(
        struct.pack("<QQ", offset, size) + data for offset, size, data in runs)


@pytest.fixture
def node(folder):
    with Blockd(folder) as blockd:
        client = rest.Client(blockd.address)
        client.expect(200, "PUT", f"/v1/moves/{MOVE}", {
            "epoch": "epo_" + "0" * 24, "generation": 1, "horizon": 1, "pool": "default",
            "size_bytes": SIZE})
        yield client


def test_written_zeros_are_left_out(node):
    data = b"d" * GRAIN
    node.expect(200, "PUT", PARCELS, parcel((0, 3 * GRAIN, data + bytes(GRAIN) + data)))
    assert node.get(f"{PARCELS}?offset=0") == parcel((0, GRAIN, data), (2 * GRAIN, GRAIN, data))


@pytest.mark.parametrize("body", [
    parcel((0, 4096, b"short")), parcel((1, 4096, b"d" * 4096)), parcel((0, 0, b"")),
    parcel((SIZE, 4096, b"d" * 4096)), parcel((2 ** 64 - 4096, 8192, b"d" * 8192)),
    parcel((0, 2 ** 63, b"d" * 4096)), parcel() + b"half a run"], ids=range(7))
def test_a_malformed_parcel_writes_nothing(node, body):
    node.refused(400, "invalid_request", "PUT", PARCELS, body)
    assert node.get(f"{PARCELS}?offset=0") == parcel()


def test_only_a_move_takes_parcels(node):
    node.refused(400, "invalid_request", "PUT", "/v1/parcels/vol_" + "0" * 24, parcel())
    node.refused(400, "invalid_request", "GET", f"{PARCELS}?offset={SIZE + 4096}")
