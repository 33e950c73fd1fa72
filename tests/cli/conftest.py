"""A real service for each file of tests, and a server that answers from a script."""

import itertools
import pathlib
import socketserver
import tempfile

import pytest

from cli.runner import Dev, address_of
from cli.stranger import Handler, serve

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def service():
    with tempfile.TemporaryDirectory(prefix="berth-") as name:
        with Dev(pathlib.Path(name, "state"), pathlib.Path(name)) as dev:
            yield dev.wait_until_ready().ctl


@pytest.fixture
def name():
    return f"name{next(NUMBERS)}"


@pytest.fixture
def ctl(service, name):
    """The operator, acting for a new tenant."""
    service("tenant", "create", name)
    return service.using(BERTH_TENANT=name)


@pytest.fixture
def stranger():
    server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
    yield from serve(server, f"http://{address_of(server.socket)}/")
