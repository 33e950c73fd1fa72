"""These tests drive the real daemons with outside NBD clients, over loopback and Unix sockets.
With BERTH_POOL, the default pool is a disk pool of that kind."""

import contextlib

import pytest

from harness.daemons import free_port
from harness.disk_pools import CHOSEN_KIND, new_disk_pool
from harness.service import Service


@pytest.fixture
def start(folder):
    """Starts a service. It has to stop cleanly, so a sanitizer's report fails the test."""
    with contextlib.ExitStack() as stack:
        def start_service(transport="tcp", arguments=(), **options):
            tcp, unix = f"127.0.0.1:{free_port()}", f"unix:{folder}/nbd.sock"
            listener = {"tcp": tcp, "unix": unix, "tls": f"{tcp},tls=required",
                        "unix-tls": f"{unix},tls=required"}[transport]
            pool = folder / "pool"
            if CHOSEN_KIND:
                pool = stack.enter_context(new_disk_pool(folder / "pool.image", CHOSEN_KIND))
            service = Service(folder, pool, (), ["--nbd", listener, *arguments], **options)
            if CHOSEN_KIND == "loop4096":
                service.volume_defaults = {"block_bytes": 512}
            return stack.enter_context(service)
        yield start_service


@pytest.fixture
def service(start):
    return start()


@pytest.fixture
def export(service):
    return service.volume().export()
