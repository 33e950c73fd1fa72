"""A disk pool's memory, and its start after a crash, for each TiB of mapped data."""

import statistics
import subprocess
import sys
import tempfile

from harness.daemons import program

MIB, GIB, TIB = 1 << 20, 1 << 30, 1 << 40
TARGET_SECONDS, TARGET_MIB = 5, 384
SIZES_TIB = (1, 2, 4)
ROUNDS = 3


def run(*arguments: str) -> str:
    return subprocess.check_output([program("../tests/disk-scale"), *arguments], text=True)


def measure(tib: int) -> tuple[float, float]:
    """Returns the seconds and the MiB for each TiB."""
    with tempfile.NamedTemporaryFile() as pool:
        pool.truncate(tib * (TIB + 2 * GIB))
        run("fill", pool.name)
        rounds = [run("start", pool.name).split() for _ in range(ROUNDS)]
    assert all(int(mapped) == tib * TIB for _, _, mapped in rounds)
    return (statistics.median(float(seconds) for seconds, _, _ in rounds) / tib,
            max(int(memory) for _, memory, _ in rounds) / MIB / tib)


def main() -> int:
    met = True
    for tib in SIZES_TIB:
        seconds, mib = measure(tib)
        met &= seconds <= TARGET_SECONDS and mib <= TARGET_MIB
        print(f"{tib} TiB: {seconds:.2f} s and {mib:.0f} MiB for each TiB", flush=True)
    print(f"The target of {TARGET_SECONDS} s and {TARGET_MIB} MiB is {'met' if met else 'MISSED'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
