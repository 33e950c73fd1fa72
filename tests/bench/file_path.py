"""A worker with the file store (store_path.c) beside fio's io_uring engine, on XFS. Needs root."""

import contextlib
import functools
import itertools
import pathlib
import statistics
import sys
from collections.abc import Callable, Iterator

from bench import rounds, storage
from bench.disk_path import io_uring_iops, store_iops
from harness import kernel
from harness.service import MIB, Service

SIZE = 256 * MIB
IOS = 30_000
LOADS = ["first write", "overwrite", "read"]
FIO, PLAIN_FILE = "fio", "fio, a sparse file without Berth's extent hint"
NUMBERS = itertools.count()

Runner = Callable[[pathlib.Path, str], float]


def berth(file: pathlib.Path, kind: str) -> float:
    return store_iops("file", kind, file, IOS)


def fio(file: pathlib.Path, kind: str) -> float:
    return io_uring_iops(kind, file, IOS)


@contextlib.contextmanager
def on_new_volume(service: Service, runner: Runner,
                  has_hint: bool = True) -> Iterator[tuple[pathlib.Path, Runner]]:
    volume = service.volume(f"disk{next(NUMBERS)}", SIZE)
    if not has_hint:
        kernel.run("xfs_io", "-c", "extsize 0", volume.file)
    yield volume.file, runner
    volume.client.delete(volume.route)


def measure(target: tuple[pathlib.Path, Runner]) -> list[float]:
    file, runner = target
    kernel.run("sync")
    first = runner(file, "write")
    storage.write_zeros(file, SIZE)
    return [first, runner(file, "write"), runner(file, "read")]


def main() -> int:
    with (storage.new_folder() as folder, storage.loop_disk(4 * SIZE, is_written=False) as node,
          storage.xfs(node, folder / "pool") as pool, Service(folder, pool, ()) as service):
        results = rounds.take_turns({
            rounds.BERTH: functools.partial(on_new_volume, service, berth),
            FIO: functools.partial(on_new_volume, service, fio),
            PLAIN_FILE: functools.partial(on_new_volume, service, fio, False)}, measure)
    goal = rounds.Goal("Berth / fio", rounds.BERTH, [FIO], [0.9] * len(LOADS))
    return 0 if rounds.report(results, LOADS, [goal], statistics.median) else 1


if __name__ == "__main__":
    sys.exit(main())
