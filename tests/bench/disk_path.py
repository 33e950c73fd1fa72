"""A worker with a disk pool (store_path.c) beside fio's io_uring engine on the bare device.

Needs root.
"""

import contextlib
import functools
import pathlib
import statistics
import sys
from collections.abc import Callable, Iterator

from bench import rounds, storage
from harness import kernel
from harness.daemons import program
from harness.service import MIB

SIZE = 256 * MIB
BLOCKS = SIZE // 4096
LOADS = ["overwrite", "read"]
FIO = "fio"
# A round is short, and on a shared disk two of them differ by far more than the target allows.
ROUNDS = 5 * rounds.ROUNDS

# Takes "read" or "write", visits every block once, and returns the IOPS.
Runner = Callable[[str], float]


def store_iops(store: str, kind: str, path: pathlib.Path | str, ios: int) -> float:
    return float(kernel.run(program("../tests/store-path"), store, kind, path, ios))


def io_uring_iops(kind: str, path: pathlib.Path | str, ios: int) -> float:
    return rounds.fio_iops([
        "fio", "--name=job", f"--filename={path}", "--ioengine=io_uring", "--direct=1",
        "--sync=dsync", "--fallocate=none", f"--rw=rand{kind}", "--bs=4k", "--iodepth=32",
        f"--size={SIZE}", f"--number_ios={ios}"])


@contextlib.contextmanager
def berth(node: str) -> Iterator[Runner]:
    storage.disk_pool(node)
    yield lambda kind: store_iops("disk", kind, node, BLOCKS)


@contextlib.contextmanager
def fio(node: str) -> Iterator[Runner]:
    yield lambda kind: io_uring_iops(kind, node, BLOCKS)


def overwrite(run: Runner) -> list[float]:
    run("write")
    return [run("write")]


def measure_overwrites(node: str) -> rounds.Results:
    return rounds.take_turns({rounds.BERTH: functools.partial(berth, node),
                              FIO: functools.partial(fio, node)}, overwrite, ROUNDS)


def measure_reads(node: str) -> rounds.Results:
    """Both read what was written once, since a disk's reads depend on the writes before them."""
    with berth(node) as ours:
        ours("write")
        return rounds.take_turns({rounds.BERTH: functools.partial(contextlib.nullcontext, ours),
                                  FIO: functools.partial(fio, node)},
                                 lambda run: [run("read")], ROUNDS)


def main() -> int:
    with storage.loop_disk(2 * SIZE) as node:
        overwrites, reads = measure_overwrites(node), measure_reads(node)
    results = {name: [first + second for first, second in zip(overwrites[name], reads[name])]
               for name in reads}
    goal = rounds.Goal("Berth / fio", rounds.BERTH, [FIO], [0.95] * len(LOADS))
    return 0 if rounds.report(results, LOADS, [goal], statistics.median) else 1


if __name__ == "__main__":
    sys.exit(main())
