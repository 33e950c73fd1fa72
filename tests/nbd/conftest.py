"""These tests drive the real daemons with outside NBD clients, over loopback and Unix sockets."""

import contextlib

import pytest

from harness.daemons import free_port
from harness.service import Service


@pytest.fixture
def start(folder):
    """Starts a service. It has to stop cleanly, so a sanitizer's report fails the test."""
    with contextlib.ExitStack() as stack:
        def start_service(transport="tcp", arguments=(), **options):
            tcp, unix = f"127.0.0.1:{free_port()}", f"unix:{folder}/nbd.sock"
            listener = {"tcp": tcp, "unix": unix, "tls": f"{tcp},tls=required",
                        "unix-tls": f"{unix},tls=required"}[transport]
            return stack.enter_context(Service(
                folder, folder / "pool", (), ["--nbd", listener, *arguments], **options))
        yield start_service


@pytest.fixture
def service(start):
    return start()


@pytest.fixture
def export(service):
    return service.volume().export()
