"""Losing one path of two costs no IO."""

import os

import pytest

from harness import kernel
from harness.daemons import wait_until
from harness.service import ADDRESSES


def await_writes(path, count=50):
    target = path.counters()["writes"] + count
    wait_until(lambda: path.counters()["writes"] >= target, "writes on the path")


@pytest.mark.parametrize("keys", ["plain", "per-io"])
def test_each_path_is_dropped_with_io_under_way_and_comes_back(start, stallable_pool, keys):
    service = start(pool=stallable_pool, rdma=[f"{address},keys={keys}" for address in ADDRESSES])
    device = service.volume().attach().map()
    paths = device.paths()

    def failovers():
        return sum(path.counters()["failovers"] for path in paths)

    with kernel.verified_load(device):
        for dropped, other in (paths, paths[::-1]) * 2:
            await_writes(dropped)
            before = failovers()
            with kernel.stalled("slow"):
                wait_until(lambda: dropped.counters()["inflight"], "IO on the path")
                dropped.order("disconnect")
            await_writes(other)
            assert failovers() > before
            dropped.order("reconnect")


def test_a_cable_to_another_machine_goes_silent_under_load(cleanup, peer):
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
