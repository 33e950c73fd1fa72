"""Many sessions and volumes on one node, mapped by the kernel's client, on the lab's counted clock.

The queues have their usual depth, but small chunks, so that all fits into the guest.
"""

import concurrent.futures
import os
import pathlib
import statistics
import sys
import time
from typing import NamedTuple

from bench import rounds, storage
from harness import kernel
from harness.daemons import wait_until
from harness.service import MIB, Service

MOST_GROWTH = 1.1
MOST_KIB_PER_SESSION, MOST_KIB_PER_VOLUME = 256, 16
ARGUMENTS = ["--max-io-size", "16KiB"]
CHUNKS_KIB = 128 * (16 + 4)
IOS = 8192


class Size(NamedTuple):
    sessions: int
    tenants: int
    volumes: int


SIZES = [Size(1, 1, 1), Size(26, 10, 200), Size(256, 100, 2000)]


def is_closed(device: kernel.Device) -> bool:
    return bool(device.attribute("rnbd/state") == "closed")


def reopen(device: kernel.Device) -> None:
    """The client's own attempt, after 31 s, may come first."""
    [path] = device.paths()
    wait_until(lambda: path.is_connected() or path.try_to_reconnect(), "an attempt to reconnect")
    wait_until(lambda: not is_closed(device), "the device to reopen")


class Fleet:
    """Each session has a host to itself."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.tenants: list[str] = []  # of each session
        self.sessions: list[list[kernel.Device]] = []
        self.map_seconds = 0.0

    def add_volume(self, session: int) -> None:
        route = f"/v1/tenants/{self.tenants[session]}/volumes"
        name = f"disk{session}-{len(self.sessions[session])}"
        self.service.operator.create(route, name=name, size_bytes=MIB)
        started = time.monotonic()
        attachment = self.service.operator.create(
            f"{route}/{name}/attachments", host=f"host{session}", fused_reads=True)
        kernel.write_once("/sys/class/rnbd-client/ctl/map_device", attachment["rnbd"]["map_device"])
        self.map_seconds += time.monotonic() - started
        # The kernel counts them up, and listing thousands for each map would take longer than it.
        number = sum(map(len, self.sessions))
        self.sessions[session].append(kernel.Device(f"rnbd{number}"))
        if number % 100 == 99:
            print(f"    {number + 1} mapped in {self.map_seconds:.1f} s", flush=True)

    def grow_sessions(self, size: Size) -> None:
        for session in range(len(self.sessions), size.sessions):
            fresh = len(set(self.tenants))
            self.tenants.append(f"tenant{fresh if fresh < size.tenants else session % fresh}")
            if fresh < size.tenants:
                self.service.operator.create("/v1/tenants", name=self.tenants[-1],
                                             qos=rounds.GENEROUS_QOS, quota=rounds.GENEROUS_QUOTA)
            self.sessions.append([])
            self.add_volume(session)

    def grow_volumes(self, size: Size) -> None:
        for _ in range(sum(map(len, self.sessions)), size.volumes):
            self.add_volume(min(range(size.sessions), key=lambda each: len(self.sessions[each])))

    def unpinned_kib(self) -> int:
        """What is resident but for the chunks, with the queues that the device shares with it."""
        return int(self.service.blockd.memory_kib("VmRSS")) - CHUNKS_KIB * len(self.sessions)

    def worker_ns(self) -> int:
        assert self.service.blockd.process
        tasks = pathlib.Path(f"/proc/{self.service.blockd.process.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks
                   if (task / "comm").read_text().startswith("berth-worker"))

    def cost_per_io(self) -> float:
        """The worker's time, with each session's first volume in turn under reads at depth 32."""
        nodes = ":".join(devices[0].node for devices in self.sessions)
        before = self.worker_ns()
        # For its disk statistics, fio would search all of /sys/block once for each device.
        [job] = rounds.fio_jobs(kernel.fio_command(
            nodes, "--rw=randread", "--bs=4k", "--iodepth=32", "--file_service_type=roundrobin:32",
            f"--io_size={4 * IOS}k", f"--number_ios={IOS}", "--norandommap", "--disk_util=0"))
        return float((self.worker_ns() - before) / job["read"]["total_ios"])

    def restart(self) -> tuple[float, float]:
        """Returns the seconds until the node is ready, and until all devices are open again."""
        self.service.blockd.stop()
        last_devices = [devices[-1] for devices in self.sessions]
        wait_until(lambda: all(map(is_closed, last_devices)), "the devices to close")
        started = time.monotonic()
        self.service.blockd.start()
        ready = time.monotonic() - started
        with concurrent.futures.ThreadPoolExecutor(32) as threads:
            list(threads.map(reopen, last_devices))
        return ready, time.monotonic() - started


def main() -> int:
    folder = pathlib.Path(os.environ["TMPDIR"])
    with (storage.xfs_in_ram(folder / "pool"),
          Service(folder, folder / "pool", arguments=ARGUMENTS) as service):
        fleet, costs, memory = Fleet(service), [], []
        for size in SIZES:
            sessions, volumes = len(fleet.sessions), sum(map(len, fleet.sessions))
            before, shared_before = fleet.unpinned_kib(), service.blockd.memory_kib("RssFile")
            fleet.grow_sessions(size)
            between = fleet.unpinned_kib()
            shared = service.blockd.memory_kib("RssFile") - shared_before
            fleet.grow_volumes(size)
            added = size.sessions - sessions
            memory = [(between - before) / added,
                      (fleet.unpinned_kib() - between) / max(size.volumes - volumes - added, 1)]
            costs.append(statistics.median(fleet.cost_per_io() for _ in range(3)))
            print(f"{size}: {costs[-1]:,.0f} ns per IO ({costs[-1] / costs[0]:.2f}); "
                  f"{memory[0]:.0f} KiB per session with its first volume "
                  f"({shared / added:.0f} in the device's queues), {memory[1]:.1f} per further "
                  f"volume; {fleet.map_seconds:.1f} s to attach and map", flush=True)
            print("    after a restart, ready in %.2f s and all open in %.1f s" % fleet.restart(),
                  flush=True)
    return 0 if rounds.conclude(
        costs[-1] <= MOST_GROWTH * costs[0] and memory[0] < MOST_KIB_PER_SESSION
        and memory[1] < MOST_KIB_PER_VOLUME) else 1


if __name__ == "__main__":
    sys.exit(main())
