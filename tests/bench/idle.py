"""The CPU time of both daemons while a device is mapped over two paths and unused."""

import os
import pathlib
import sys
import time

from harness.service import ADDRESSES, Service

SECONDS = 30
TARGET = 0.01


def cpu_seconds(pid: int) -> float:
    """Reads the process's CPU clock, whose ID Linux derives from the PID."""
    return time.clock_gettime(~pid << 3 | 2)


def main() -> int:
    folder = pathlib.Path(os.environ["TMPDIR"])
    with Service(folder, folder / "pool", ADDRESSES) as service:
        service.volume().attach().map().write(bytes(4096))
        daemons = service.blockd, service.api
        before = [cpu_seconds(daemon.process.pid) for daemon in daemons]
        time.sleep(SECONDS)
        shares = [(cpu_seconds(daemon.process.pid) - start) / SECONDS
                  for daemon, start in zip(daemons, before)]
    for daemon, share in zip(daemons, shares):
        print(f"{daemon.name:<14}{share:.3%} of an emulated core over {SECONDS} s")
    met = sum(shares) < TARGET
    print(f"The target of under {TARGET:.0%} together is {'met' if met else 'MISSED'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
