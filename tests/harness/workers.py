"""The workers of a single server's node."""

import contextlib
import os

from harness.faults import threads_of


def node_of(service):
    [node] = service.operator.get("/v1/nodes")["items"]
    return node["id"]


def workers_of(service):
    return service.operator.get(f"/v1/nodes/{node_of(service)}/workers")["workers"]


def cpus_of_threads(service, name):
    """As the kernel has them, for the node's threads whose name begins like that."""
    found = []
    for task in threads_of(service.blockd, name):
        with contextlib.suppress(ProcessLookupError):
            found.append(os.sched_getaffinity(int(task.name)))
    return found
