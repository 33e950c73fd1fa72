"""Tenants whose volumes fio loads at once: over NBD, or in the lab over RNBD."""

import contextlib
import os
import pathlib
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from bench import rounds, storage
from harness import kernel
from harness.daemons import free_port
from harness.service import ADDRESSES, MIB, Service

IN_LAB = bool(os.environ.get("IN_LAB"))
TENANTS = ("a", "b", "c")


class Load(NamedTuple):
    pattern: str
    size: str
    depth: int
    rate: int = 0


class Outcome(NamedTuple):
    iops: float
    bytes_per_second: float
    p99_us: float


def run_loads(targets: list[list[str]], loads: list[Load], seconds: int) -> list[Outcome]:
    """Gives each load the next target, and runs them all at once."""
    command = ["fio", "--thread", "--time_based", "--ramp_time=1", f"--runtime={seconds}",
               "--clocksource=clock_gettime", "--size=60M", "--norandommap"]
    for target, load in zip(targets, loads):
        command += ["--name=job", *target, f"--rw={load.pattern}", f"--bs={load.size}",
                    f"--iodepth={load.depth}", f"--rate_iops={load.rate}"]
    outcomes = []
    for job, load in zip(rounds.fio_jobs(command), loads):
        side = job[load.pattern.removeprefix("rand")]
        p99_ns = side["clat_ns"].get("percentile", {}).get("99.000000", 0)
        outcomes.append(Outcome(side["iops"], side["bw_bytes"], p99_ns / 1000))
    return outcomes


def device_target(node: str) -> list[str]:
    return [f"--filename={node}", "--allow_file_create=0", "--direct=1", "--ioengine=libaio"]


def target_of(volume: Any) -> list[str]:
    return (device_target(volume.attach().map().node) if IN_LAB
            else ["--ioengine=nbd", f"--uri={volume.export().uri}"])


class Rig:
    def __init__(self, service: Any) -> None:
        self.operator = service.operator
        self.volumes = [service.volume(tenant=name) for name in TENANTS]
        self.targets = [target_of(volume) for volume in self.volumes]

    def configure(self, capacity: dict[str, int] | None, *qos: dict[str, Any]) -> None:
        """Replaces all settings, and fills what a discard has emptied."""
        for name, volume in zip(TENANTS, self.volumes):
            self.operator.expect(200, "PATCH", f"/v1/tenants/{name}", {"qos": None})
            if volume.allocated() < volume.file.stat().st_size:
                storage.write_zeros(volume.file, 64 * MIB)
        self.operator.expect(200, "PATCH", "/v1/pools/default", {"capacity": capacity})
        for name, settings in zip(TENANTS, qos):
            self.operator.expect(200, "PATCH", f"/v1/tenants/{name}", {"qos": settings})

    def run(self, loads: list[Load], seconds: int) -> list[Outcome]:
        return run_loads(self.targets, loads, seconds)


@contextlib.contextmanager
def berth() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="berth-") as name, contextlib.ExitStack() as stack:
        folder = pathlib.Path(name)
        if IN_LAB:
            stack.enter_context(storage.xfs_in_ram(folder / "pool"))
            service = Service(folder, folder / "pool")
        else:
            service = Service(folder, folder / "pool", (), ["--nbd", f"127.0.0.1:{free_port()}"],
                              ",cache=writeback")
        yield Rig(stack.enter_context(service))


@contextlib.contextmanager
def kernel_rnbd() -> Iterator[list[list[str]]]:
    """Two files of a like disk, each in a session of its own."""
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        stack.enter_context(storage.xfs_in_ram(pathlib.Path(name)))
        loops = []
        for tenant in TENANTS[:2]:
            storage.write_zeros(pathlib.Path(name, tenant), 64 * MIB)
            loop = kernel.loop_device(f"{name}/{tenant}", "--direct-io=on")
            loops.append(stack.enter_context(loop))
        stack.enter_context(kernel.rnbd_server(True))
        stack.callback(kernel.unmap_all)
        yield [device_target(kernel.map_device(
            f"sessname={tenant} path=ip:{ADDRESSES[0]} device_path={loop}").node)
            for tenant, loop in zip(TENANTS, loops)]


@contextlib.contextmanager
def short_time_slices() -> Iterator[None]:
    """Lets no thread of the guest keep the CPU for more than 100 us while another wants it."""
    assert IN_LAB, "this changes the kernel's scheduler"
    with tempfile.TemporaryDirectory() as name, kernel.mounted(
            "none", pathlib.Path(name), "-t", "debugfs") as folder:
        files = [folder / "sched" / each for each in ("features", "base_slice_ns", "preempt")]
        usual = ["NO_HRTICK", files[1].read_text(), "voluntary"]
        for file, value in zip(files, ["HRTICK", "100000", "full"]):
            file.write_text(value)
        try:
            yield
        finally:
            for file, value in zip(files, usual):
                file.write_text(value)
