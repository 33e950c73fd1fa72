"""IOPS over RDMA: Berth beside the kernel's servers, in turns, from the compute host's side.

On the lab's counted clock, IOPS means IOs per 10^9 instructions of client, fabric and
server together.
Usage: rdma.py rdma|nvme|receives FIGURES.json COMMAND...    (which runs rdma_servers.py somewhere)
"""

import contextlib
import functools
import os
import pathlib
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from bench import rounds
from bench.rdma_servers import (FUSED, KEEPING, NVME, OVER_NVME, OWN_RECEIVES, PER_IO, SETTINGS,
                                SHIPPED)
from harness import kernel
from harness.daemons import wait_until

IN_LAB = bool(os.environ.get("IN_LAB"))
GOALS = [
    rounds.Goal("fused / shipped RNBD's best", FUSED, [SHIPPED], [1.05, 1.3, 1.05, 1, 1]),
    rounds.Goal("fused / the best peer's best", FUSED, [SHIPPED, KEEPING, NVME],
                [0.97, 1.2, 0.97, 0.97, 0.97]),
    rounds.Goal("keys=per-io / shipped RNBD's best", PER_IO, [SHIPPED], [0, 0.95, 0.95, 0, 0]),
]
# The servers and the goals of each benchmark.
CONTESTS = {
    "rdma": ([name for name in SETTINGS if name not in (OVER_NVME, OWN_RECEIVES)], GOALS),
    "receives": ([OWN_RECEIVES, FUSED],
                 [rounds.Goal("own receives / the best with shared ones", OWN_RECEIVES, [FUSED],
                              [0.95] * 5)]),
    "nvme": ([OVER_NVME, NVME],
             [rounds.Goal("Berth / the kernel target's best", OVER_NVME, [NVME], [0.95] * 5)]),
}


class Load(NamedTuple):
    name: str
    pattern: str
    size: str
    depth: int
    ios: int


# fio counts whole milliseconds, so each load lasts over 400.
LOADS = [
    Load("read 4k q1", "randread", "4k", 1, 3000),
    Load("read 4k q32", "randread", "4k", 32, 8000),
    Load("write 4k q32", "randwrite", "4k", 32, 8000),
    Load("read 64k q8", "read", "64k", 8, 900),
    Load("write 64k q8", "write", "64k", 8, 900),
]


@contextlib.contextmanager
def over_rnbd(line: str) -> Iterator[str]:
    device = kernel.map_device(line)
    try:
        yield device.node
    finally:
        device.unmap()


def find_namespace(subsystem: str) -> str | None:
    for name in pathlib.Path("/sys/block").glob("nvme*/device/subsysnqn"):
        node = pathlib.Path("/dev", name.parts[3])
        if name.read_text().strip() == subsystem and node.exists():
            return str(node)
    return None


@contextlib.contextmanager
def over_nvme(options: str) -> Iterator[str]:
    subsystem = options.split("--nqn=")[1].split()[0]
    kernel.run("nvme", "connect", *options.split())
    try:
        yield wait_until(lambda: find_namespace(subsystem), "the device")
    finally:
        kernel.run("nvme", "disconnect", "-n", subsystem)


@contextlib.contextmanager
def connected(servers: "subprocess.Popen[str]", name: str) -> Iterator[str]:
    assert servers.stdin and servers.stdout
    print(name, file=servers.stdin, flush=True)
    way_in = servers.stdout.readline().strip()
    assert way_in, f"{name} has not started"
    with (over_nvme if name in (NVME, OVER_NVME) else over_rnbd)(way_in) as node:
        yield node
    print(file=servers.stdin, flush=True)


def iops(node: str, load: Load) -> float:
    length = [f"--number_ios={load.ios}"] if IN_LAB else ["--time_based", "--runtime=5"]
    return rounds.fio_iops(kernel.fio_command(
        node, f"--rw={load.pattern}", f"--bs={load.size}", f"--iodepth={load.depth}", *length,
        "--size=60M", "--clocksource=clock_gettime"))


def measure(node: str) -> list[float]:
    # Lets the partition scan and other work that follows a connect finish first.
    kernel.run("dd", f"if={node}", "of=/dev/null", "bs=4k", "count=1000", "iflag=direct")
    time.sleep(3)
    return [iops(node, load) for load in LOADS]


def main(contest: str, figures: str, *command: str) -> int:
    names, goals = CONTESTS[contest]
    if tuple(map(int, os.uname().release.split("-")[0].split(".")[:2])) < (6, 12):
        sys.exit("Fused reads and NVMe's secrets need Linux 6.12 or later on the compute host.")
    kernel.run("modprobe", "-a", "rnbd-client", "nvme-rdma")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as servers:
        results = rounds.take_turns(
            {name: functools.partial(connected, servers, name) for name in names}, measure)
    for name in names:
        print(f"{name}: {SETTINGS[name]}")
    loads = [load.name for load in LOADS]
    rounds.save_for_plot(figures, "IOs per 10⁹ instructions" if IN_LAB else "IOPS", loads, results)
    return 0 if rounds.report(results, loads, goals, max) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
