"""Requests to a service with 100,000 volumes, in turns with one that has 1,000."""

import concurrent.futures
import contextlib
import pathlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from bench.rounds import print_row
from harness import kernel
from harness.service import MIB, Service

VOLUMES_PER_TENANT = 100
TENANTS = (10, 1000)
SAMPLES = 300
TARGET_RATIO, TARGET_MIB = 2, 100


def service_in(folder: pathlib.Path) -> Service:
    return Service(folder, folder / "pool", (), ["--nbd", f"unix:{folder}/nbd.sock"])


def fill(folder: pathlib.Path, tenants: int) -> None:
    with service_in(folder) as service, concurrent.futures.ThreadPoolExecutor(4) as threads:
        def add_tenant(tenant: int) -> None:
            service.operator.create("/v1/tenants", name=f"t{tenant}")
            for volume in range(VOLUMES_PER_TENANT):
                service.operator.create(f"/v1/tenants/t{tenant}/volumes", name=f"v{volume}",
                                        size_bytes=1024 * MIB, labels={"app": f"a{volume}"})
        list(threads.map(add_tenant, range(tenants)))


@contextlib.contextmanager
def filled(tenants: int) -> Iterator[Service]:
    """It is filled in memory, which spares 500,000 syncs, and then runs from the disk."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            fill(pathlib.Path(memory), tenants)
            kernel.run("cp", "-a", f"{memory}/.", folder)
        kernel.run("sync", "-f", folder)
        with service_in(pathlib.Path(folder)) as service:
            yield service


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = action()
    return (time.perf_counter() - started) * 1000, result


def sample(service: Service, tenant: int) -> list[float]:
    client, volumes = service.operator, f"/v1/tenants/t{tenant}/volumes"
    page, _ = timed(lambda: client.get(volumes))
    create, _ = timed(lambda: client.create(volumes, name="new", size_bytes=MIB))
    attach, _ = timed(lambda: client.create(f"{volumes}/new/attachments", protocol="nbd"))
    client.delete(f"{volumes}/new/attachments")
    client.delete(f"{volumes}/new")
    return [create, attach, page]


def peak_mib(service: Service) -> float:
    return float(service.api.memory_kib("VmHWM") / 1024)


def back_up_and_adopt(service: Service) -> float:
    """Returns the peak memory of the server that adopts."""
    backup, contents = timed(lambda: service.operator.expect(200, "POST", "/v1/backups"))
    (service.folder / "backup").write_bytes(contents)
    service.api.stop()
    kernel.run(*service.api.command, "--restore", service.folder / "backup")
    service.api.start()
    adoption, _ = timed(lambda: service.operator.expect(200, "POST", "/v1/adoptions"))
    print(f"A backup of {len(contents) / MIB:.0f} MiB took {backup / 1000:.1f} s, "
          f"and its adoption {adoption / 1000:.1f} s.")
    return peak_mib(service)


def main() -> int:
    with filled(TENANTS[0]) as small, filled(TENANTS[1]) as large:
        samples = [[sample(service, turn * 7 % tenants)
                    for service, tenants in zip((small, large), TENANTS)]
                   for turn in range(SAMPLES)]
        scrape, _ = timed(lambda: large.operator.get("/metrics"))
        print(f"A scrape took {scrape:.0f} ms.")
        mib = max(peak_mib(large), back_up_and_adopt(large))

    medians = [[statistics.median(times) for times in zip(*rows)] for rows in zip(*samples)]
    ratios = [many / few for few, many in zip(*medians)]
    print_row(f"median ms of {SAMPLES}", ["create", "attach", "page of 100"])
    for tenants, row in zip(TENANTS, medians):
        print_row(f"{tenants * VOLUMES_PER_TENANT:,} volumes", (f"{each:.2f}" for each in row))
    print_row(f"ratio (target {TARGET_RATIO})", (f"{each:.2f}" for each in ratios))
    print(f"berth-api peaked at {mib:.0f} MiB (target {TARGET_MIB}).")
    return int(max(ratios) > TARGET_RATIO or mib >= TARGET_MIB)


if __name__ == "__main__":
    sys.exit(main())
