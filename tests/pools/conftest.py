"""These tests make filesystems on loop devices, so they run as root, here or in the lab."""

import contextlib
import os

import pytest

from api import contract
from harness import kernel
from harness.disk_pools import KINDS, new_disk_pool
from harness.service import MIB, Service


@pytest.fixture
def cleanup(folder):
    if os.geteuid() != 0:
        pytest.skip("needs root and loop devices: use tests/run pools")
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def make_pool(folder, cleanup):
    def make(filesystem, size=400 * MIB, options=()):
        """Also takes a kind of disk pool."""
        image = folder / f"{filesystem}.image"
        if filesystem in KINDS:
            return cleanup.enter_context(new_disk_pool(image, filesystem, size))
        image.touch()
        os.truncate(image, size)
        kernel.run(f"mkfs.{filesystem}", "-q", *options, image)
        return cleanup.enter_context(kernel.mounted(image, folder / filesystem, "-o", "loop"))
    return make


@pytest.fixture
def start(folder, cleanup, make_pool):
    def start_service(filesystem="xfs", arguments=()):
        return cleanup.enter_context(Service(
            folder, make_pool(filesystem), (), ["--nbd", f"unix:{folder}/nbd.sock", *arguments],
            observer=contract.check))
    return start_service


@pytest.fixture
def service(start):
    return start()
