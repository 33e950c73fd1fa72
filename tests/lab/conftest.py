"""These tests run as root inside the lab guest, where they may format /dev/vda."""

import contextlib
import os
import pathlib
import shutil
import tempfile

import pytest

from harness import kernel
from harness.cluster import Cluster
from harness.peer import Peer
from harness.service import MIB, NVME, RNBD, Service


@pytest.fixture(scope="session", autouse=True)
def disk():
    if not os.environ.get("IN_LAB"):
        pytest.skip("needs the lab: use tests/run lab")
    kernel.run("modprobe", "-a", "xfs", "loop", "dm-mod")
    kernel.run("mkfs.xfs", "-qf", "/dev/vda")
    with kernel.mounted("/dev/vda", pathlib.Path("/run/disk")) as folder:
        yield folder


@pytest.fixture
def scratch(disk):
    """A folder on XFS."""
    folder = pathlib.Path(tempfile.mkdtemp(dir=disk))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def cleanup(folder, scratch):
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def protocol():
    """A test that is for both of RDMA's has it as a parameter."""
    return RNBD


@pytest.fixture
def start(folder, scratch, cleanup, protocol):
    """Starts a service. It has to stop cleanly, so a sanitizer's report fails the test."""
    def start_service(pool=scratch / "pool", **options):
        return cleanup.enter_context(Service(
            folder, pool, protocol=NVME if protocol == NVME else RNBD, **options))
    return start_service


@pytest.fixture
def service(start):
    return start()


@pytest.fixture
def cluster(start, cleanup):
    return cleanup.enter_context(Cluster(start(arguments=["--nbd", "127.0.0.1"])))


@pytest.fixture
def loop_disk(scratch, cleanup):
    """Makes a 512 MiB block device, with options for losetup."""
    def make(*options):
        image = scratch / "image"
        image.touch()
        os.truncate(image, 512 * MIB)
        return cleanup.enter_context(kernel.loop_device(image, *options))
    return make


@pytest.fixture
def make_pool(scratch, cleanup):
    """Puts XFS on a block device, and returns the folder where it is mounted."""
    def make(node):
        kernel.run("mkfs.xfs", "-q", node)
        return cleanup.enter_context(kernel.mounted(node, scratch / "mounted"))
    return make


@pytest.fixture
def stallable_pool(loop_disk, make_pool, cleanup):
    """A folder on the device-mapper device "slow", for kernel.stalled()."""
    table = f"0 {512 * 2048} linear {loop_disk()} 0"
    kernel.run("dmsetup", "create", "--noudevsync", "slow", "--table", table)
    cleanup.callback(kernel.run, "dmsetup", "remove", "--noudevsync", "slow")
    return make_pool(kernel.dm_node("slow"))


@pytest.fixture(scope="session")
def peer(disk):
    """The guest at the far end of the cables, which tests/lab/suite starts."""
    kernel.run(pathlib.Path(__file__).parent / "guest/cables", 2)
    return Peer()


@pytest.fixture(autouse=True)
def kernel_log(disk):
    """The client's side of the story, which pytest shows for a test that fails."""
    yield
    print(kernel.run("dmesg", "--read-clear", "--level=err,warn"))


def pytest_runtest_logreport(report):
    """At once, since a guest that hangs later never gets to the summary."""
    if report.failed:
        print(f"\n{report.nodeid}: {report.longreprtext[-2000:]}", flush=True)
