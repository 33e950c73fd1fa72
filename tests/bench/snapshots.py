"""How long a snapshot holds up the writes of its volume, and of a neighbour. Needs root."""

import concurrent.futures
import contextlib
import pathlib
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any

from bench.rounds import ROUNDS, print_row, xfs_on_loop
from harness import kernel
from harness.service import MIB, Service, Volume

SIZE = 10 * 1024 * MIB
TARGET_MS = 100
LOADS = {
    "written sequentially": ["--rw=write", "--bs=1M"],
    "10,000 random 4 KiB writes": ["--rw=randwrite", "--bs=4k", "--number_ios=10000"],
    "100,000 random 4 KiB writes": ["--rw=randwrite", "--bs=4k", "--number_ios=100000"],
}


def longest_writes(handles: list[Any], action: Callable[[], Any]) -> list[float]:
    """Each handle writes 4 KiB at depth 1 while the action runs. Returns the longest of each."""
    stop = threading.Event()

    def write(handle: Any) -> float:
        longest = 0.0
        while not stop.is_set():
            started = time.perf_counter()
            handle.pwrite(bytes(4096), 0)
            longest = max(longest, time.perf_counter() - started)
        return longest * 1000

    with concurrent.futures.ThreadPoolExecutor(len(handles)) as threads:
        writers = [threads.submit(write, handle) for handle in handles]
        try:
            time.sleep(0.1)
            action()
            time.sleep(0.1)
        finally:
            stop.set()
        return [writer.result() for writer in writers]


def count_extents(volume: Volume) -> int:
    stat = kernel.run("xfs_io", "-rc", "stat", volume.file)
    return int(stat.split("fsxattr.nextents = ")[1].split()[0])


def measure(service: Service, neighbour: Any, load: list[str]) -> list[float]:
    volume = service.volume("disk", SIZE)
    export = volume.export()
    kernel.run("fio", "--name=fill", "--ioengine=nbd", f"--uri={export.uri}", "--iodepth=16", *load)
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
    with contextlib.ExitStack() as stack:
        folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        pool = stack.enter_context(xfs_on_loop(folder, 4 * SIZE))
        service = stack.enter_context(
            Service(folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock", "--workers", 1]))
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
