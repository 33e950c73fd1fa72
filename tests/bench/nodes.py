"""What a change costs berth-api on PostgreSQL with 200 simulated nodes, in turns with 2."""

import contextlib
import os
import pathlib
import statistics
import sys
import tempfile
import time
from typing import Any

from bench.rounds import print_row
from cluster.simulated import SimulatedNodes
from harness.fleet import Fleet
from harness.postgres import Postgres
from harness.service import MIB

COUNTS, ROUNDS, CYCLES, IDLE_SECONDS, TARGET_RATIO = (2, 200), 5, 40, 20, 1.25
VOLUMES = "/v1/tenants/acme/volumes"
CHANGES_PER_CYCLE = 4


def cpu_ms(pid: int) -> float:
    """With its children that are still running, as PostgreSQL's are."""
    fields = pathlib.Path(f"/proc/{pid}/stat").read_text().split()
    own = (int(fields[13]) + int(fields[14])) * 1000 / os.sysconf("SC_CLK_TCK")
    children = pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return own + sum(cpu_ms(int(child)) for child in children)


class Rig:
    def __init__(self, stack: contextlib.ExitStack, count: int) -> None:
        folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.database: Any = stack.enter_context(Postgres())
        self.fleet: Any = stack.enter_context(Fleet(folder, catalog=self.database.new_catalog()))
        self.nodes = stack.enter_context(SimulatedNodes(self.fleet))
        self.client = self.fleet.operator
        self.client.create("/v1/tenants", name="acme", quota={"sessions": 100},
                           qos={"iops": {"limit": 1000}})
        for _ in range(count):
            self.nodes.add()
        for i in range(400):
            self.client.create(VOLUMES, name=f"v{i}", size_bytes=1024 * MIB)

    def counters(self) -> list[float]:
        return [time.monotonic() * 1000, cpu_ms(self.fleet.api.process.pid),
                cpu_ms(self.database.process.pid), self.nodes.messages()]

    def since(self, before: list[float]) -> list[float]:
        return [now - then for now, then in zip(self.counters(), before)]

    def cost(self, idle: list[float]) -> list[float]:
        """Of one change, less what the time would have cost without it."""
        before = self.counters()
        for _ in range(CYCLES):
            self.client.create(VOLUMES, name="new", size_bytes=MIB)
            self.client.create(f"{VOLUMES}/new/attachments", protocol="nbd")
            self.client.delete(f"{VOLUMES}/new/attachments")
            self.client.delete(f"{VOLUMES}/new")
        ms, *spent = self.since(before)
        extra = [each - at_rest * ms / idle[0] for each, at_rest in zip(spent, idle[1:])]
        return [each / CYCLES / CHANGES_PER_CYCLE for each in (ms, *extra)]


def main() -> int:
    with contextlib.ExitStack() as stack:
        rigs = [Rig(stack, count) for count in COUNTS]
        before = [rig.counters() for rig in rigs]
        time.sleep(IDLE_SECONDS)
        idle = [rig.since(then) for rig, then in zip(rigs, before)]
        rounds = [[rig.cost(at_rest) for rig, at_rest in zip(rigs, idle)] for _ in range(ROUNDS)]
        mib = [rig.fleet.api.memory_kib("VmHWM") / 1024 for rig in rigs]

    medians = [[statistics.median(each) for each in zip(*rows)] for rows in zip(*rounds)]
    ratios = [many / few for few, many in zip(*medians)]
    print_row("for each change", ["ms", "API CPU ms", "DB CPU ms", "messages"])
    for count, row in zip(COUNTS, medians):
        print_row(f"{count} nodes", (f"{each:.2f}" for each in row))
    print_row(f"ratio (target {TARGET_RATIO})", (f"{each:.2f}" for each in ratios))
    for count, (ms, api, database, _), peak in zip(COUNTS, idle, mib):
        print(f"At rest with {count} nodes: berth-api {api / ms:.1%} of a CPU and {peak:.0f} MiB, "
              f"PostgreSQL {database / ms:.1%}.")
    return int(max(ratios[1:]) > TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
