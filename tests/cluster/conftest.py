import contextlib

import pytest

from api import contract
from harness.ceph import shared_ceph
from harness.fleet import Fleet
from harness.postgres import shared_server
from harness.service import Service


@pytest.fixture(params=[pytest.param("sqlite", marks=pytest.mark.second_catalog), "postgresql"])
def start_fleet(request, folder):
    with contextlib.ExitStack() as stack:
        def start(**options):
            catalog = shared_server().new_catalog() if request.param == "postgresql" else None
            return stack.enter_context(Fleet(folder, contract.check, catalog, **options))
        yield start


@pytest.fixture
def fleet(start_fleet):
    return start_fleet()


@pytest.fixture
def wary_fleet(start_fleet):
    """It soon gives up a silent node, but not one that a busy disk holds up for a moment."""
    return start_fleet(timeout="8s")


@pytest.fixture
def ceph_pool():
    return shared_ceph().new_pool()


@pytest.fixture
def start_service(folder):
    """One node, with a pool in Ceph as its default and a pool of files called local."""
    arguments = ["--nbd", f"unix:{folder}/nbd.sock", "--pool", f"local={folder}/local"]
    with contextlib.ExitStack() as stack:
        def start(pool):
            started = stack.enter_context(
                Service(folder, pool, (), arguments, observer=contract.check))
            started.await_pool()
            return started
        yield start


@pytest.fixture
def service(start_service, ceph_pool):
    return start_service(ceph_pool)
