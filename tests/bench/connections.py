"""The memory that berth-blockd keeps for an idle NVMe/TCP connection that has carried a load.

The guest has one CPU, so each session has a connection for its admin queue and one for IO.
"""

import contextlib
import subprocess
import sys
import time
from typing import Any

from bench import rounds, storage
from harness import kernel, nvme
from harness.service import MIB, NVME_TCP, TCP_TLS, OverTcp, Service

MOST_KIB = 256
SESSIONS, SIZE = 16, 16 * MIB
IDLE_SECONDS = 15


def load_and_rest(service: Service, attachments: list[Any]) -> tuple[int, int]:
    """Returns the resident memory at the end of the load, and after the rest."""
    for attachment in attachments:
        kernel.run(*kernel.fio_command(attachment.map().node, "--rw=randrw", "--bsrange=4k-128k",
                                       "--iodepth=128", "--iodepth_batch=128"))
    loaded = service.blockd.memory_kib("VmRSS")
    time.sleep(IDLE_SECONDS)
    return loaded, service.blockd.memory_kib("VmRSS")


def measure(way: OverTcp) -> float:
    with storage.new_folder() as folder, storage.ram_disk(2 * SESSIONS * SIZE) as [node], \
            nvme.tlshd(subprocess.DEVNULL) if way.tls else contextlib.nullcontext(), \
            Service(folder, storage.disk_pool(node), protocol=way) as service:
        first, *others = [service.volume(f"disk{n}", SIZE, f"tenant{n}").attach()
                          for n in range(1 + SESSIONS)]
        # The first pays for what all connections share.
        _, before = load_and_rest(service, [first])
        loaded, idle = load_and_rest(service, others)
        assert service.count_tcp_connections() == 2 * (1 + SESSIONS)
    rounds.print_row(way.label, (f"{(kib - before) / SESSIONS:.0f}" for kib in (loaded, idle)))
    return (idle - before) / SESSIONS


def main() -> int:
    rounds.print_row(f"KiB for both connections (target {MOST_KIB})", ["after the load", "idle"])
    return 0 if rounds.conclude(max(map(measure, (NVME_TCP, TCP_TLS))) < MOST_KIB) else 1


if __name__ == "__main__":
    sys.exit(main())
