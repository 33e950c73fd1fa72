"""These tests run as root inside the lab guest, where they may format /dev/vda."""

import contextlib
import os
import pathlib
import shutil
import tempfile

import pytest

from harness import kernel, nvme
from harness.cluster import Cluster
from harness.disk_pools import DiskPool, new_disk_pool
from harness.peer import Peer
from harness.service import ANY_NVME, MIB, RNBD, TCP_TLS, OverTcp, Service
from lab.cases import DISK, FILES
from lab.device_mapper import dm_device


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
    """A test that is for several has it as a parameter."""
    return RNBD


@pytest.fixture
def pool_kind():
    """A test that is about storage, or that needs a volume's file, has it as a parameter."""
    return DISK


@pytest.fixture
def new_pool(scratch, cleanup, pool_kind):
    """Makes a pool in the scratch folder, or in another."""
    def make(name, parent=scratch):
        if pool_kind == FILES:
            return parent / name
        return cleanup.enter_context(new_disk_pool(parent / name, pool_kind))
    return make


@pytest.fixture
def start(folder, new_pool, cleanup, protocol):
    """Starts a service. It has to stop cleanly, so a sanitizer's report fails the test."""
    if protocol is TCP_TLS:
        cleanup.enter_context(nvme.tlshd())

    def start_service(pool=None, **options):
        return cleanup.enter_context(Service(folder, pool or new_pool("pool"),
                                             protocol=protocol if protocol in ANY_NVME else RNBD,
                                             **options))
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
def make_pool(scratch, cleanup, pool_kind):
    """Puts a pool on a block device. A pool of files is the folder where its XFS is mounted."""
    def make(node):
        if pool_kind != FILES:
            return DiskPool(node).format()
        kernel.run("mkfs.xfs", "-q", node)
        return cleanup.enter_context(kernel.mounted(node, scratch / "mounted"))
    return make


@pytest.fixture
def stallable_pool(loop_disk, make_pool, cleanup):
    """A pool on the device-mapper device "slow", for kernel.stalled()."""
    table = f"0 {512 * 2048} linear {loop_disk()} 0"
    return make_pool(cleanup.enter_context(dm_device("slow", table)))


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


def pytest_make_parametrize_id(val):
    return val.label if isinstance(val, OverTcp) else None


def pytest_itemcollected(item):
    if hasattr(item, "callspec") and item.callspec.params.get("protocol") is TCP_TLS:
        item.add_marker(pytest.mark.nvme_secrets)


def pytest_runtest_logreport(report):
    """At once, since a guest that hangs later never gets to the summary."""
    if report.failed:
        print(f"\n{report.nodeid}: {report.longreprtext[-2000:]}", flush=True)
