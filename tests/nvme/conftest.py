"""These tests drive the real daemons with our own NVMe host, over TCP on loopback. With BERTH_POOL,
the default pool is a disk pool of that kind."""

import contextlib

import pytest

from harness.daemons import free_port
from harness.disk_pools import CHOSEN_KIND, new_disk_pool
from harness.nvme_tcp import Controller
from harness.service import MIB, NVME_TCP, Service


@pytest.fixture
def cleanup(folder):
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start(folder, cleanup):
    """Starts a service, with a path for each listener's suffix. It has to stop cleanly, so a
    sanitizer's report fails the test."""
    def start_service(listeners=("",), arguments=()):
        pool, port = folder / "pool", free_port()
        if CHOSEN_KIND:
            pool = cleanup.enter_context(new_disk_pool(folder / "pool.image", CHOSEN_KIND))
        paths = [f"--nvme-tcp=127.0.0.{number}:{port}{suffix}"
                 for number, suffix in enumerate(listeners, 1)]
        return cleanup.enter_context(
            Service(folder, pool, (), [*paths, *arguments], protocol=NVME_TCP))
    return start_service


@pytest.fixture
def service(start):
    return start()


@pytest.fixture
def attachment(service):
    return service.volume(size=MIB).attach()


@pytest.fixture
def connect(cleanup):
    """Opens a Controller, which lasts until the test ends."""
    return lambda nvme, *more, **options: cleanup.enter_context(Controller(nvme, *more, **options))
