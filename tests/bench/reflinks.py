"""How long a snapshot in a pool of files holds up its volume, and a neighbour. Needs root."""

import statistics
import sys
import time
from typing import Any

from bench import storage
from bench.pauses import longest_writes
from bench.rounds import ROUNDS, fio_over_nbd, print_row
from harness import kernel
from harness.service import MIB, Service, Volume

SIZE = 10 * 1024 * MIB
TARGET_MS = 100
LOADS = {
    "written sequentially": ["--rw=write", "--bs=1M"],
    "10,000 random 4 KiB writes": ["--rw=randwrite", "--bs=4k", "--number_ios=10000"],
    "100,000 random 4 KiB writes": ["--rw=randwrite", "--bs=4k", "--number_ios=100000"],
}


def count_extents(volume: Volume) -> int:
    stat = kernel.run("xfs_io", "-rc", "stat", volume.file)
    return int(stat.split("fsxattr.nextents = ")[1].split()[0])


def measure(service: Service, neighbour: Any, load: list[str]) -> list[float]:
    volume = service.volume("disk", SIZE)
    export = volume.export()
    kernel.run(*fio_over_nbd(export.uri), "--iodepth=16", *load)
    handles, rounds, extents = [export.connect(), neighbour], [], count_extents(volume)
    for turn in range(ROUNDS):
        started = time.perf_counter()
        during = longest_writes(
            handles, lambda: volume.client.create(f"{volume.route}/snapshots", name=f"s{turn}"))
        seconds = time.perf_counter() - started - 0.2
        rounds.append(during + longest_writes(handles, lambda: time.sleep(seconds))[1:])
    export.detach()
    for turn in range(ROUNDS):
        volume.client.delete(f"/v1/tenants/acme/snapshots/s{turn}")
    volume.client.delete(volume.route)
    own, other, quiet = zip(*rounds)
    return [extents, statistics.median(own), max(own), statistics.median(other),
            statistics.median(quiet)]


def main() -> int:
    with (storage.new_folder() as folder, storage.loop_disk(4 * SIZE, is_written=False) as node,
          storage.xfs(node, folder / "pool") as pool,
          Service(folder, pool, (), ["--nbd", f"unix:{folder}/nbd", "--workers", 1]) as service):
        neighbour = service.volume("neighbour", tenant="other").export().connect()
        results = {name: measure(service, neighbour, load) for name, load in LOADS.items()}

    print_row(f"longest write in ms, of {ROUNDS} snapshots",
              ["extents", "own, median", "own, worst", "neighbour", "with none"])
    for name, (extents, *pauses) in results.items():
        print_row(name, [f"{extents:,.0f}", *(f"{each:.1f}" for each in pauses)])
    met = results["written sequentially"][2] < TARGET_MS
    print(f"The target of {TARGET_MS} ms after sequential writes is {'met' if met else 'MISSED'}.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
