"""How long a write waits when its Ceph volume changes its node, with all settings as shipped."""

import contextlib
import os
import pathlib
import statistics
import sys
import time
from typing import Any

from bench.rounds import print_row
from harness import kernel
from harness.agent import Agent
from harness.ceph import Ceph
from harness.daemons import wait_until
from harness.fleet import Fleet
from harness.service import ADDRESSES, MIB

ROUNDS = 3
TARGET_SECONDS = 15


def longest_write(fleet: Fleet, volume: Any, device: Any, mishap: str) -> float:
    node, longest = fleet.node_of(volume), 0.0
    with contextlib.ExitStack() as afterwards:
        if mishap == "killed":
            node.kill()
            afterwards.callback(node.start)
        elif mishap == "frozen":
            afterwards.enter_context(node.frozen())
        else:
            node.set_state("draining")
            afterwards.callback(node.set_state, "active")
        while True:
            has_moved, started = fleet.node_of(volume) is not node, time.monotonic()
            device.write(bytes(4096))
            longest = max(longest, time.monotonic() - started)
            if has_moved and not fleet.sql("SELECT 1 FROM changes WHERE leftover = 0"):
                break
    node.await_health("ok")
    fleet.await_reconciler()
    wait_until(lambda: len(kernel.devices()) == 1, "the old device to go")
    return longest


def main() -> int:
    with Ceph(has_manager=False, is_hurried=False) as ceph, \
            Fleet(pathlib.Path(os.environ["TMPDIR"]), timeout="5s") as fleet:
        pool = ceph.new_pool()
        for port in (1234, 1235):
            fleet.add_node(rdma=[f"{ADDRESSES[0]}:{port}"], pool=pool)
        with Agent(fleet, poll="2s") as agent:
            volume = fleet.volume(size=16 * MIB)
            device = agent.attach(volume)[1]
            results = {mishap: [longest_write(fleet, volume, device, mishap) for _ in range(ROUNDS)]
                       for mishap in ("killed", "drained", "frozen")}

    print_row(f"seconds of pause, of {ROUNDS}", ["median", "worst"])
    for mishap, times in results.items():
        print_row(mishap, [f"{each:.1f}" for each in (statistics.median(times), max(times))])
    met = max(max(times) for times in results.values()) < TARGET_SECONDS
    print(f"The target of {TARGET_SECONDS} s is {'met' if met else 'MISSED'}.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
