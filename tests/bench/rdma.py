"""IOPS over RDMA: Berth beside the kernel's servers, in turns, on one file of an XFS RAM disk.

Runs in the lab with a counted clock, where IOPS means IOs per 10^9 instructions of client, fabric
and server together.
"""

import contextlib
import functools
import os
import pathlib
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from bench import rounds
from harness import kernel
from harness.daemons import wait_until
from harness.service import ADDRESSES, Service

SHIPPED = "kernel RNBD as shipped"
ADDRESS = ADDRESSES[0]


class Load(NamedTuple):
    name: str
    pattern: str
    size: str
    depth: int
    ios: int


LOADS = [
    Load("read 4k q1", "randread", "4k", 1, 1500),
    Load("read 4k q32", "randread", "4k", 32, 4000),
    Load("write 4k q32", "randwrite", "4k", 32, 4000),
    Load("read 64k q8", "read", "64k", 8, 500),
    Load("write 64k q8", "write", "64k", 8, 500),
]


@contextlib.contextmanager
def berth(folder: pathlib.Path, keys: str) -> Iterator[str]:
    with Service(folder, folder / "pool", [f"{ADDRESS},keys={keys}"]) as service:
        yield service.map_with_berthctl("disk").node
        kernel.run(*service.berthctl("volume", "unmap", "disk"))


@contextlib.contextmanager
def kernel_rnbd(file: pathlib.Path, new_keys: bool) -> Iterator[str]:
    with kernel.loop_device(file, "--direct-io=on") as loop, kernel.rnbd_server(new_keys):
        device = kernel.map_device(f"sessname=peer path=ip:{ADDRESS} device_path={loop}")
        yield device.node
        device.unmap()


def export_over_nvme(file: pathlib.Path) -> None:
    kernel.run("modprobe", "-a", "nvmet-rdma", "nvme-rdma")
    kernel.run("mount", "-t", "configfs", "none", "/sys/kernel/config")
    root = pathlib.Path("/sys/kernel/config/nvmet")
    for name, value in {
        "subsystems/peer/attr_allow_any_host": "1",
        "subsystems/peer/namespaces/1/device_path": str(file),
        "subsystems/peer/namespaces/1/enable": "1",
        "ports/1/addr_trtype": "rdma",
        "ports/1/addr_adrfam": "ipv4",
        "ports/1/addr_traddr": ADDRESS,
        "ports/1/addr_trsvcid": "4420",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(value)
    (root / "ports/1/subsystems/peer").symlink_to(root / "subsystems/peer")


@contextlib.contextmanager
def kernel_nvme() -> Iterator[str]:
    kernel.run("nvme", "connect", "-t", "rdma", "-a", ADDRESS, "-s", "4420", "-n", "peer")
    yield str(wait_until(lambda: next(pathlib.Path("/dev").glob("nvme*n1"), None), "the device"))
    kernel.run("nvme", "disconnect", "-n", "peer")


def create_volume(folder: pathlib.Path) -> pathlib.Path:
    """Returns its file, fully written, so that no server pays for allocation."""
    rounds.mount_ram_disk(folder / "pool")
    with Service(folder, folder / "pool") as service:
        file = pathlib.Path(service.volume().file)
    kernel.run("dd", "if=/dev/zero", f"of={file}", "bs=1M", "count=64", "oflag=direct",
               "conv=notrunc")
    return file


def iops(node: str, load: Load) -> float:
    return rounds.fio_iops(kernel.fio_command(
        node, f"--rw={load.pattern}", f"--bs={load.size}", f"--iodepth={load.depth}",
        f"--number_ios={load.ios}", "--size=60M", "--clocksource=clock_gettime"))


def measure(node: str) -> list[float]:
    # Lets the partition scan and other work that follows a connect finish first.
    kernel.run("dd", f"if={node}", "of=/dev/null", "bs=4k", "count=1000", "iflag=direct")
    time.sleep(3)
    return [iops(node, load) for load in LOADS]


def main() -> int:
    folder = pathlib.Path(os.environ["TMPDIR"])
    file = create_volume(folder)
    export_over_nvme(file)
    servers: dict[str, rounds.Server] = {
        rounds.BERTH: functools.partial(berth, folder, "plain"),
        "Berth, keys=per-io": functools.partial(berth, folder, "per-io"),
        SHIPPED: functools.partial(kernel_rnbd, file, True),
        "kernel RNBD, always_invalidate=N": functools.partial(kernel_rnbd, file, False),
        "kernel NVMe-oF target": kernel_nvme,
    }
    results = rounds.take_turns(servers, measure)
    return 0 if rounds.report(results, [load.name for load in LOADS], [SHIPPED], max) else 1


if __name__ == "__main__":
    sys.exit(main())
