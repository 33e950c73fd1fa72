"""IOPS over RDMA and TCP: Berth beside the kernel's servers, in turns, from the compute host.

On the lab's counted clock, IOPS means IOs per 10^9 instructions of client, fabric and
server together.
Usage: fabrics.py CONTEST FIGURES.json COMMAND...    (which runs fabric_servers.py somewhere)
"""

import contextlib
import functools
import json
import os
import pathlib
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from bench import rounds
from bench.fabric_servers import (
    CEILING, DIGESTS, FUSED, KEEPING, KERNEL_DIGESTS, KERNEL_TCP, KERNEL_TLS, KERNEL_TWO_PATHS,
    NVME, OVER_NVME, OWN_RECEIVES, PER_IO, PER_IO_FUSED, SETTINGS, SHIPPED, TCP, TLS, TWO_PATHS,
    UNFUSED, Paths)
from harness import kernel, nvme
from harness.daemons import wait_until

IN_LAB = bool(os.environ.get("IN_LAB"))


class Load(NamedTuple):
    name: str
    pattern: str
    size: str
    depth: int
    ios: int
    span: str = "60M"


class Contest(NamedTuple):
    servers: list[str]
    loads: list[Load]
    goals: list[rounds.Goal]


def five_loads(*ios: int) -> list[Load]:
    return [Load("read 4k q1", "randread", "4k", 1, ios[0]),
            Load("read 4k q32", "randread", "4k", 32, ios[1]),
            Load("write 4k q32", "randwrite", "4k", 32, ios[2]),
            Load("read 64k q8", "read", "64k", 8, ios[3]),
            Load("write 64k q8", "write", "64k", 8, ios[4])]


def ratios(*pairs: tuple[str, str]) -> list[rounds.Goal]:
    return [rounds.Goal(f"{ours} / {other}", ours, [other], [0] * 5) for ours, other in pairs]


# fio counts whole milliseconds, so each load lasts over 400.
RDMA_LOADS = five_loads(3000, 8000, 8000, 900, 900)
TCP_LOADS = five_loads(8000, 16000, 16000, 4000, 4000)
# The sooner a block is written again, the more often a write waits for its host's confirmation.
REWRITES = [TCP_LOADS[1], TCP_LOADS[2],
            Load("the same in 1M", "randwrite", "4k", 32, 16000, "1M"),
            Load("one block q1", "write", "4k", 1, 8000, "4k")]

CONTESTS = {
    "rdma": Contest(
        [FUSED, UNFUSED, PER_IO, PER_IO_FUSED, CEILING, SHIPPED, KEEPING, NVME], RDMA_LOADS,
        [rounds.Goal("fused / shipped RNBD's best", FUSED, [SHIPPED], [1.05, 1.3, 1.05, 1, 1]),
         rounds.Goal("fused / the best peer's best", FUSED, [SHIPPED, KEEPING, NVME],
                     [0.97, 1.2, 0.97, 0.97, 0.97]),
         rounds.Goal("keys=per-io / shipped RNBD's best", PER_IO, [SHIPPED],
                     [0, 0.95, 0.95, 0, 0])]),
    "receives": Contest(
        [OWN_RECEIVES, FUSED], RDMA_LOADS,
        [rounds.Goal("own receives / the best with shared ones", OWN_RECEIVES, [FUSED],
                     [0.95] * 5)]),
    "nvme": Contest(
        [OVER_NVME, NVME], RDMA_LOADS,
        [rounds.Goal("Berth / the kernel target's best", OVER_NVME, [NVME], [0.95] * 5)]),
    "nvme-tcp": Contest(
        [TCP, KERNEL_TCP], TCP_LOADS,
        [rounds.Goal("Berth / nvmet-tcp's best", TCP, [KERNEL_TCP], [1, 1.15, 1.15, 1, 1])]),
    "nvme-tcp-digests": Contest(
        [TCP, DIGESTS, KERNEL_DIGESTS], TCP_LOADS,
        ratios((DIGESTS, TCP), (DIGESTS, KERNEL_DIGESTS))),
    "nvme-tcp-tls": Contest(
        [TCP, TLS, KERNEL_TLS], TCP_LOADS, ratios((TLS, TCP), (TLS, KERNEL_TLS))),
    "nvme-tcp-paths": Contest(
        [TCP, TWO_PATHS, KERNEL_TWO_PATHS], REWRITES,
        ratios((TWO_PATHS, TCP), (TWO_PATHS, KERNEL_TWO_PATHS))),
}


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
            return node.name
    return None


@contextlib.contextmanager
def over_nvme(paths: Paths) -> Iterator[str]:
    [subsystem] = [word.removeprefix("--nqn=") for word in paths[0] if word.startswith("--nqn=")]
    with nvme.tlshd(subprocess.DEVNULL) if "--tls" in paths[0] else contextlib.nullcontext():
        for arguments in paths:
            kernel.run(nvme.program_for(arguments), "connect", *arguments)
    try:
        device = nvme.Device(wait_until(lambda: find_namespace(subsystem), "the device"))
        if len(paths) > 1:
            device.use_in_turns(len(paths))
        yield device.node
    finally:
        kernel.run("nvme", "disconnect", "-n", subsystem)


@contextlib.contextmanager
def connected(servers: "subprocess.Popen[str]", name: str) -> Iterator[str]:
    assert servers.stdin and servers.stdout
    print(name, file=servers.stdin, flush=True)
    answer = servers.stdout.readline()
    assert answer, f"{name} has not started"
    way_in = json.loads(answer)
    with over_rnbd(way_in) if isinstance(way_in, str) else over_nvme(way_in) as node:
        yield node
    print(file=servers.stdin, flush=True)


def iops(node: str, load: Load) -> float:
    length = ([f"--number_ios={load.ios}", "--io_size=1T"] if IN_LAB
              else ["--time_based", "--runtime=5"])
    return rounds.fio_iops(kernel.fio_command(
        node, f"--rw={load.pattern}", f"--bs={load.size}", f"--iodepth={load.depth}", *length,
        f"--size={load.span}", "--clocksource=clock_gettime"))


def measure(loads: list[Load], node: str) -> list[float]:
    # Lets the partition scan and other work that follows a connect finish first.
    kernel.run("dd", f"if={node}", "of=/dev/null", "bs=4k", "count=1000", "iflag=direct")
    time.sleep(3)
    return [iops(node, load) for load in loads]


def load_drivers(contest: str) -> None:
    if not contest.startswith("nvme-tcp"):
        kernel.run("modprobe", "-a", "rnbd-client", "nvme-rdma")
        return
    # A real host loads by itself the code that uses the CPU's instructions for CRC32C and AES.
    kernel.run("modprobe", "-a", "nvme-tcp", "crc32c-intel", "aesni-intel")


def main(contest: str, figures: str, *command: str) -> int:
    names, loads, goals = CONTESTS[contest]
    if tuple(map(int, os.uname().release.split("-")[0].split(".")[:2])) < (6, 12):
        sys.exit("Fused reads and NVMe's secrets need Linux 6.12 or later on the compute host.")
    load_drivers(contest)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as servers:
        results = rounds.take_turns(
            {name: functools.partial(connected, servers, name) for name in names},
            functools.partial(measure, loads))
    for name in names:
        print(f"{name}: {SETTINGS[name]}")
    titles = [load.name for load in loads]
    rounds.save_for_plot(figures, "IOs per 10⁹ instructions" if IN_LAB else "IOPS", titles, results)
    return 0 if rounds.report(results, titles, goals, max) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
