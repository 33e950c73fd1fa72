"""What a flood leaves of a pool for its neighbour, with nothing set. Needs root.

In the lab it runs over RNBD, and elsewhere over NBD.
"""

import contextlib
import os
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from bench import qos_rig, rounds, storage
from bench.qos_rig import IN_LAB, Load, Outcome
from harness.daemons import free_port
from harness.service import ADDRESSES, MIB, Service

SECONDS = 3
ROUNDS = int(os.environ.get("BERTH_ROUNDS") or (1 if IN_LAB else 3))
FLOOD_VOLUMES = 8
FLOODS = {"a deep queue": [Load("randwrite", "4k", 128)],
          "many volumes": [Load("randwrite", "4k", 128)] * FLOOD_VOLUMES,
          "large writes": [Load("write", "1m", 8)]}
DEEP, BUSY, LIGHT = 128, 8, 1
# About what the two tenants have in flight together.
SHALLOW = 20


class Row(NamedTuple):
    """A neighbour beside a flood."""
    share: float  # of the pool's time, at depth 8
    together: float  # the pool's time that both use then, over what the flood uses alone
    p99: float  # at depth 1, over its p99 alone
    flood_beside_light: float  # the flood's rate then, over its rate alone


class Rig:
    def __init__(self, service: Any) -> None:
        self.operator = service.operator
        self.neighbour = qos_rig.target_of(service.volume(tenant="neighbour"))
        self.floods = [qos_rig.target_of(service.volume(f"v{number}", tenant="flood"))
                       for number in range(FLOOD_VOLUMES)]
        for target in self.neighbour, *self.floods:
            rounds.fio_jobs(["fio", "--name=fill", *target, "--rw=write", "--bs=1m"])

    def await_solitude(self) -> None:
        """A tenant counts as a neighbour for 10 s after its last IO."""
        time.sleep(11)

    def flood_alone(self, flood: list[Load]) -> float:
        return total(qos_rig.run_loads(self.floods, flood, SECONDS))

    def beside(self, depth: int, flood: list[Load]) -> tuple[Outcome, float]:
        ours, *theirs = qos_rig.run_loads([self.neighbour, *self.floods],
                                          [Load("randwrite", "4k", depth), *flood], SECONDS)
        return ours, total(theirs)

    def share_by_weight(self, weight: int) -> float:
        self.operator.expect(200, "PATCH", "/v1/tenants/neighbour", {"qos": {"weight": weight}})
        ours, theirs = self.beside(DEEP, FLOODS["a deep queue"])
        return ours.iops / theirs


def total(outcomes: list[Outcome]) -> float:
    return sum(outcome.iops for outcome in outcomes)


@contextlib.contextmanager
def berth(is_disk_pool: bool) -> Iterator[Rig]:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(storage.new_folder())
        node = (stack.enter_context(storage.ram_disk(1024 * MIB))[0] if IN_LAB
                else stack.enter_context(storage.loop_disk(1024 * MIB)))
        pool = (storage.disk_pool(node) if is_disk_pool
                else stack.enter_context(storage.xfs(node, folder / "pool")))
        listeners = (ADDRESSES[:1], []) if IN_LAB else ((), ["--nbd", f"127.0.0.1:{free_port()}"])
        yield Rig(stack.enter_context(Service(folder, pool, *listeners)))


def measure_row(rig: Rig, flood: list[Load], flood_iops: float,
                alone: dict[int, Outcome]) -> Row:
    """A tenant's part of the pool's time is its rate over the rate of a deep queue of its IO."""
    (busy, beside_busy), (light, beside_light) = rig.beside(BUSY, flood), rig.beside(LIGHT, flood)
    ours, theirs = busy.iops / alone[DEEP].iops, beside_busy / flood_iops
    return Row(ours / (ours + theirs), ours + theirs, light.p99_us / alone[LIGHT].p99_us,
               beside_light / flood_iops)


def measure_round(rig: Rig) -> list[Row]:
    rig.await_solitude()
    alone = {depth: rig.beside(depth, [])[0] for depth in (DEEP, SHALLOW, BUSY, LIGHT)}
    print("alone:", {depth: f"{each.iops:,.0f} IOPS, p99 {each.p99_us:,.0f} us"
                     for depth, each in alone.items()}, flush=True)
    rig.await_solitude()
    rates = [rig.flood_alone(flood) for flood in FLOODS.values()]
    return [measure_row(rig, flood, rate, alone) for flood, rate in zip(FLOODS.values(), rates)]


def report(pool: str, turns: list[list[Row]]) -> bool:
    rows = [Row(*(float(statistics.median(each)) for each in zip(*runs))) for runs in zip(*turns)]
    rounds.print_row(f"{pool}, median of {len(turns)}, beside", FLOODS)
    for title, figures in zip(
            ("share at depth 8 (target 0.40)", "both together (target 0.85)",
             "p99 at depth 1 (target 3)", "the flood's rate beside depth 1"), zip(*rows)):
        rounds.print_row(title, (f"{figure:.2f}" for figure in figures))
    return all(row.share >= 0.4 and row.together >= 0.85 and row.p99 <= 3 for row in rows)


def main() -> int:
    met = True
    for pool, is_disk_pool in ("disk pool", True), ("pool of files", False):
        with berth(is_disk_pool) as rig:
            met &= report(pool, [measure_round(rig) for _ in range(ROUNDS)])
            print(f"With weights of 3 and 1, the rates are {rig.share_by_weight(3):.2f} to 1.")
    return 0 if rounds.conclude(met) else 1


if __name__ == "__main__":
    sys.exit(main())
