"""Losing one path of two costs no IO."""

import os
import pathlib

import pytest

from harness import kernel
from harness.daemons import wait_until
from harness.service import ADDRESSES


def await_writes(path, count=50):
    target = path.counters()["writes"] + count
    wait_until(lambda: path.counters()["writes"] >= target, "writes on the path")


@pytest.mark.parametrize("keys", ["plain", "per-io"])
def test_each_path_is_dropped_and_comes_back_under_load(start, keys):
    device = start(rdma=[f"{address},keys={keys}" for address in ADDRESSES]).volume().attach().map()
    paths = device.paths()
    with kernel.verified_load(device):
        # Not every drop catches a request on its way.
        for turn in range(100):
            dropped, other = paths[turn % 2], paths[1 - turn % 2]
            await_writes(dropped, 10)
            dropped.order("disconnect")
            await_writes(other, 10)
            dropped.order("reconnect")
            if all(path.counters()["failovers"] for path in paths):
                break
    assert all(path.counters()["failovers"] for path in paths)


def test_a_cable_to_another_machine_goes_silent_under_load(cleanup):
    """The other machine is the guest that tests/lab/suite starts."""
    kernel.run(pathlib.Path(__file__).parent / "guest/cables", 2)
    cleanup.callback(kernel.unmap_all)
    device = kernel.map_device(os.environ["REMOTE_MAP_DEVICE"])
    kept, cut = device.paths()
    with kernel.verified_load(device):
        await_writes(cut)
        kernel.run("tc", "qdisc", "add", "dev", "eth1", "root", "netem", "loss", "100%")
        wait_until(lambda: not cut.is_connected(), "the client to give up on the path")
        await_writes(kept)
    assert cut.counters()["failovers"] + kept.counters()["failovers"] > 0
    assert kept.is_connected()
    # Otherwise the unmap would wait for its disconnects to time out.
    kernel.run("tc", "qdisc", "del", "dev", "eth1", "root")


def test_an_rdma_device_is_removed_under_load(start):
    service = start(rdma=ADDRESSES)
    device = service.volume().attach().map()
    kept, removed = device.paths()
    try:
        with kernel.verified_load(device):
            await_writes(removed)
            kernel.run("rdma", "link", "delete", "rxe1")
            await_writes(kept)
    finally:
        kernel.run("rdma", "link", "add", "rxe1", "type", "rxe", "netdev", "roce1")
    assert "its RDMA device was removed" in service.blockd.log()
