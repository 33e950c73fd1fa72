"""Durable 4 KiB writes at depth 32 to a thin volume, as it is filled and snapshotted.

In the lab it runs over RNBD beside dm-thin, and elsewhere over NBD beside qcow2. Needs root.
"""

import functools
import os
import statistics
import sys

from bench import rounds, storage, thin_servers
from bench.thin_servers import SIZE, Target
from harness.service import MIB

IN_LAB = bool(os.environ.get("IN_LAB"))
# Two for every 64 KiB of the volume, so 43% of them are the first in their cluster.
IOS = 2 * SIZE // (64 * 1024)
NIGHTS = 6
LOADS = ["first write", "overwrite", "after 1 snapshot", f"worst of {NIGHTS}"]
ON_XFS = "Berth on XFS"
SHIPPED, KEEPING = "kernel RNBD as shipped, dm-thin", "kernel RNBD, always_invalidate=N, dm-thin"
QCOW2, SUBCLUSTERS = "qemu-nbd, qcow2", "qemu-nbd, qcow2 with subclusters"
OF_OVERWRITES = 0.85
# A round in the lab takes minutes, and its counted clock repeats closely.
LAB_ROUNDS = int(os.environ.get("BERTH_ROUNDS") or 1)


def write(target: Target, seed: int) -> float:
    """Each seed chooses other blocks, and none of them twice."""
    return rounds.fio_iops([*target.fio, "--rw=randwrite", "--bs=4k", "--iodepth=32",
                            f"--number_ios={IOS}", "--randrepeat=0", f"--randseed={seed}",
                            "--clocksource=clock_gettime"])


def measure(target: Target) -> list[float]:
    first = write(target, 1)
    rounds.fio_iops([*target.fio, "--rw=write", "--bs=128k", "--iodepth=8"])
    overwrite, nights = write(target, 2), []
    for night in range(NIGHTS):
        target.snapshot()
        nights.append(write(target, 3 + night))
    return [first, overwrite, nights[0], min(nights)]


def berths(node: str) -> dict[str, rounds.Server]:
    return {rounds.BERTH: functools.partial(thin_servers.berth_on_disk, node),
            ON_XFS: functools.partial(thin_servers.berth_on_xfs, node)}


def over_rnbd() -> tuple[rounds.Results, list[rounds.Goal]]:
    with storage.ram_disk((NIGHTS + 2) * SIZE, 16 * MIB) as (node, metadata):
        results = rounds.take_turns(berths(node) | {
            SHIPPED: functools.partial(thin_servers.dm_thin, node, metadata, True),
            KEEPING: functools.partial(thin_servers.dm_thin, node, metadata, False),
        }, measure, LAB_ROUNDS)
    return results, [rounds.Goal("Berth / the best on dm-thin", rounds.BERTH, [SHIPPED, KEEPING],
                                 [1.2, 0, 1.2, 1.2])]


def over_nbd() -> tuple[rounds.Results, list[rounds.Goal]]:
    with storage.loop_disk((NIGHTS + 3) * SIZE) as node:
        results = rounds.take_turns(berths(node) | {
            QCOW2: functools.partial(thin_servers.qcow2, node, "extended_l2=off"),
            SUBCLUSTERS: functools.partial(thin_servers.qcow2, node, "extended_l2=on")}, measure)
    return results, [rounds.Goal("Berth / qcow2", rounds.BERTH, [QCOW2], [3, 0, 3, 3]),
                     rounds.Goal("Berth / subclusters", rounds.BERTH, [SUBCLUSTERS], [0] * 4)]


def main() -> int:
    results, goals = over_rnbd() if IN_LAB else over_nbd()
    overwrites = "Berth's overwrites"
    results[overwrites] = [[turn[1]] * len(LOADS) for turn in results[rounds.BERTH]]
    target = OF_OVERWRITES if IN_LAB else 0
    goals.append(rounds.Goal("Berth / its overwrites", rounds.BERTH, [overwrites],
                             [target, 0, target, target]))
    return 0 if rounds.report(results, LOADS, goals, statistics.median) else 1


if __name__ == "__main__":
    sys.exit(main())
