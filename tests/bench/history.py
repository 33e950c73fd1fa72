"""Reads of a volume with 1,000 snapshots behind it, in turns with a fresh one. Needs root."""

import contextlib
import functools
import random
import statistics
import sys

from bench import rounds, storage
from bench.nbd_servers import LOADS as ALL_LOADS
from harness import contents
from harness.service import MIB, Service, Volume

SIZE = 256 * MIB
SNAPSHOTS, WRITES_BETWEEN = 1000, 32
LOADS = [load for load in ALL_LOADS if "read" in load.pattern]
OLD, FRESH = f"after {SNAPSHOTS:,} snapshots", "fresh"


def age(volume: Volume) -> None:
    dice = random.Random(1)
    with contents.opened(volume) as handle:
        for number in range(SNAPSHOTS):
            contents.snapshot(volume, f"s{number}")
            for _ in range(WRITES_BETWEEN):
                handle.pwrite(dice.randbytes(4096), dice.randrange(0, SIZE, 4096))


def measure(uri: str) -> list[float]:
    return [rounds.fio_iops([
        *rounds.fio_over_nbd(uri), f"--rw={load.pattern}", f"--bs={load.size}",
        f"--iodepth={load.depth}", "--time_based", "--runtime=1"]) for load in LOADS]


def main() -> int:
    with (storage.new_folder() as folder, storage.loop_disk(12 * SIZE) as node,
          Service(folder, storage.disk_pool(node), (), ["--nbd", f"unix:{folder}/nbd"]) as service):
        volumes = {OLD: service.volume("old", SIZE), FRESH: service.volume("fresh", SIZE)}
        for volume in volumes.values():
            contents.write(volume, b"d" * SIZE)
        age(volumes[OLD])
        results = rounds.take_turns({
            name: functools.partial(contextlib.nullcontext, volume.export().uri)
            for name, volume in volumes.items()}, measure, 3 * rounds.ROUNDS)
    goal = rounds.Goal("with snapshots / fresh", OLD, [FRESH], [0.9] * len(LOADS))
    met = rounds.report(results, [load.name for load in LOADS], [goal], statistics.median)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
