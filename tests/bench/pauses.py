"""The longest write during a snapshot, a clone and a delete of a worn volume in a disk pool.

Needs root, and 12 GiB in /var/tmp.
"""

import concurrent.futures
import functools
import random
import statistics
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from bench import rounds, storage
from harness import contents, kernel
from harness.daemons import wait_until
from harness.service import MIB, Service, Volume

SIZE, SCATTERED_WRITES = 10 * 1024 * MIB, 1_000_000
TARGET_MS = 10
MARGIN_SECONDS = 0.1
# The writers stay within this much of each volume, so that their copies fit into the pool.
BUSY_BYTES = 64 * MIB

Action = Callable[[], Any]


def longest_writes(handles: list[Any], action: Action, span: int = 4096) -> list[float]:
    """Each handle writes 4 KiB at depth 1, anywhere in its first `span` bytes, while the action
    runs. Returns the longest write of each in milliseconds."""
    stop = threading.Event()

    def write(handle: Any) -> float:
        longest = 0.0
        while not stop.is_set():
            offset = random.randrange(0, span, 4096)
            started = time.perf_counter()
            handle.pwrite(bytes(4096), offset)
            longest = max(longest, time.perf_counter() - started)
        return longest * 1000

    with concurrent.futures.ThreadPoolExecutor(len(handles)) as threads:
        writers = [threads.submit(write, handle) for handle in handles]
        try:
            time.sleep(MARGIN_SECONDS)
            action()
            time.sleep(MARGIN_SECONDS)
        finally:
            stop.set()
        return [writer.result() for writer in writers]


def with_and_without(handles: list[Any], action: Action) -> list[float]:
    """Returns the action's time, and each handle's longest write during it and in as long after."""
    started = time.perf_counter()
    during = longest_writes(handles, action, BUSY_BYTES)
    seconds = time.perf_counter() - started - 2 * MARGIN_SECONDS
    without = longest_writes(handles, lambda: time.sleep(seconds), BUSY_BYTES)
    return [seconds * 1000, during[0], without[0], during[1], without[1]]


def delete_the_only_copy(volume: Volume, handles: list[Any]) -> list[float]:
    """Deletes a snapshot that alone holds the scattered writes, and waits until they are free."""
    def free_bytes() -> int:
        return int(volume.service.operator.get("/v1/pools/default")["free_bytes"])

    def delete() -> None:
        volume.client.delete(route)
        wait_until(lambda: free_bytes() > before + 0.95 * SIZE, "the space")

    route = contents.snapshot(volume, "last")
    for offset in range(0, SIZE, 1024 * MIB):
        handles[0].trim(1024 * MIB, offset)
    before = free_bytes()
    return with_and_without(handles, delete)


def measure(volume: Volume, neighbour: Volume) -> rounds.Results:
    export = volume.export()
    kernel.run(*rounds.fio_over_nbd(export.uri), "--rw=randwrite", "--bs=4k", "--iodepth=128",
               f"--number_ios={SCATTERED_WRITES}")
    handles = [export.connect(), neighbour.export().connect()]
    results: rounds.Results = {}
    for turn in range(rounds.ROUNDS):
        actions: dict[str, Action] = {
            "snapshot": functools.partial(contents.snapshot, volume, f"s{turn}"),
            "clone": functools.partial(contents.clone, volume, f"c{turn}"),
            "delete the clone": functools.partial(
                volume.client.delete, f"/v1/tenants/acme/volumes/c{turn}"),
            "delete the snapshot": functools.partial(
                volume.client.delete, f"/v1/tenants/acme/snapshots/s{turn}")}
        for name, action in actions.items():
            results.setdefault(name, []).append(with_and_without(handles, action))
    return results | {"delete the only copy, once": [delete_the_only_copy(volume, handles)]}


def main() -> int:
    with (storage.new_folder() as folder, storage.loop_disk(SIZE + 2048 * MIB) as node,
          Service(folder, storage.disk_pool(node), (),
                  ["--nbd", f"unix:{folder}/nbd", "--workers", 1]) as service):
        results = measure(service.volume(size=SIZE), service.volume(tenant="other"))

    rounds.print_row(f"ms, median of {rounds.ROUNDS} (worst)",
                     ["it takes", "longest write", "without", "neighbour's", "without"])
    added = []
    for name, turns in results.items():
        columns = list(zip(*turns))
        rounds.print_row(name, (f"{statistics.median(runs):.1f} ({max(runs):.1f})"
                                for runs in columns))
        own, own_without, other, other_without = (
            float(statistics.median(runs)) for runs in columns[1:])
        added += [own - own_without, other - other_without]
    print(f"The most that a median grows is {max(added):.1f} ms; the target is under {TARGET_MS}.")
    return 0 if rounds.conclude(max(added) < TARGET_MS) else 1


if __name__ == "__main__":
    sys.exit(main())
