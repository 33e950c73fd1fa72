"""The server's own cost of an IO, which the emulated fabric hides: see request_path.c."""

import collections
import pathlib
import re
import statistics
import sys
import tempfile

from bench import rounds
from harness import kernel
from harness.daemons import program

MOST_INSTRUCTIONS = 600
MOST_GROWTH = 1.1
# Sessions, tenants and volumes.
ONE, MANY = (1, 1, 1), (256, 100, 2000)
COUNTED_IOS, TIMED_IOS = 163_840, 8_192_000
ALLOCATORS = {"malloc", "calloc", "realloc", "posix_memalign", "aligned_alloc", "mmap"}


def command(kind: str, shape: tuple[int, int, int], ios: int) -> list[object]:
    return [program("../tests/request-path"), kind, *shape, ios]


def profile(kind: str, shape: tuple[int, int, int]) -> tuple[dict[str, float], int]:
    """Returns the instructions per IO by function, without the stand-ins', and the system calls."""
    with tempfile.TemporaryDirectory() as folder:
        output = pathlib.Path(folder, "profile")
        kernel.run("valgrind", "--tool=callgrind", "--toggle-collect=serve*",
                   "--collect-systime=yes", "--compress-strings=no",
                   f"--callgrind-out-file={output}", *command(kind, shape, COUNTED_IOS))
        lines = output.read_text().splitlines()
    costs: dict[str, float] = collections.defaultdict(float)
    function, system_calls = "", 0
    for previous, line in zip(lines, lines[1:]):
        if line.startswith("fn="):
            function = re.split(r"[.@']", line[3:])[0]
        elif re.match(r"[\d+*-]\S* \d", line) and not previous.startswith("calls="):
            _, instructions, calls, *_ = *line.split(), "0"
            costs[function] += int(instructions) / COUNTED_IOS
            # Valgrind hides the vDSO, through which the clock is read without the kernel.
            system_calls += int(calls) * (function != "clock_gettime")
    return {name: cost for name, cost in costs.items()
            if cost and not name.startswith(("null_", "serve"))}, system_calls


def examine(kind: str) -> bool:
    times = [[float(kernel.run(*command(kind, shape, TIMED_IOS))) for shape in (ONE, MANY)]
             for _ in range(rounds.ROUNDS)]
    counts, is_clean = [], True
    for shape, runs in zip((ONE, MANY), zip(*times)):
        costs, system_calls = profile(kind, shape)
        counts.append(sum(costs.values()))
        is_clean &= not system_calls and not ALLOCATORS & set(costs)
        print(f"{kind}, {shape}: {counts[-1]:.0f} instructions, {system_calls} system calls, "
              f"allocators {sorted(ALLOCATORS & set(costs))}, {statistics.median(runs):.0f} ns "
              f"({min(runs):.0f} to {max(runs):.0f}), {1000 / statistics.median(runs):.1f} M IOPS")
        print("   ", ", ".join(f"{name} {cost:.0f}" for name, cost in costs.items() if cost >= 5))
    few, many = (float(statistics.median(runs)) for runs in zip(*times))
    print(f"    many / one: {counts[1] / counts[0]:.2f} in instructions, {many / few:.2f} in time")
    return is_clean and counts[0] <= MOST_INSTRUCTIONS and max(
        counts[1] / counts[0], many / few) <= MOST_GROWTH


if __name__ == "__main__":
    sys.exit(0 if rounds.conclude(all([examine("read"), examine("write")])) else 1)
