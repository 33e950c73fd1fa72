"""The workers of a single server's node."""

import contextlib
import os
import pathlib


def node_of(service):
    [node] = service.operator.get("/v1/nodes")["items"]
    return node["id"]


def workers_of(service):
    return service.operator.get(f"/v1/nodes/{node_of(service)}/workers")["workers"]


def threads_of(service):
    """Yields the ID, name and CPUs of each of the node's threads, as the kernel has them."""
    for task in pathlib.Path(f"/proc/{service.blockd.process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            name = (task / "comm").read_text().strip()
            yield int(task.name), name, os.sched_getaffinity(int(task.name))


def cpus_of_threads(service, start_of_name):
    return [cpus for _, name, cpus in threads_of(service) if name.startswith(start_of_name)]


def cpus_of_workers_helpers(service):
    """io_uring names each helper after its owner. A disk pool's own threads have helpers too."""
    threads = list(threads_of(service))
    names = {f"iou-wrk-{owner}" for owner, name, _ in threads if name == "berth-worker"}
    return [cpus for _, name, cpus in threads if name in names]
