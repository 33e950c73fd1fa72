"""A disk that takes no more requests holds up its own pool, and never the worker."""

import contextlib
import pathlib
import subprocess
import time

import nbd
import pytest

from harness import kernel
from harness.contents import write
from harness.daemons import wait_until
from harness.disk_pools import DiskPool, new_disk_pool
from harness.service import MIB
from lab.cases import in_gate
from lab.device_mapper import dm_device

SECTORS, BLOCK, STRIDE = 512 * 2048, 4096, 16384
BACKLOG = 96
DATA = b"old " * (BACKLOG * STRIDE // 4)
NULL_BLK = pathlib.Path("/sys/kernel/config/nullb/slow")


def queue_of(node):
    return kernel.SYS_BLOCK / pathlib.Path(node).name / "queue"


@pytest.fixture
def serve(start, scratch, cleanup, folder):
    """Takes a device that `format_for` has prepared. Returns a client of a volume on it, and one of
    a volume in another pool. They share the only worker."""
    def serve_pool(node, layout):
        if layout == "device":
            pool = DiskPool(node)
        else:
            pool = cleanup.enter_context(kernel.mounted(node, scratch / "mounted"))
        if layout == "file":
            pool = cleanup.enter_context(new_disk_pool(pool / "disk", size=256 * MIB))
        setting = ",io=buffered" if layout == "buffered" else ""
        service = start(arguments=["--workers", 1, "--nbd", f"unix:{folder}/nbd.sock",
                                   "--pool", f"slow={pool}{setting}"])
        slow, neighbour = service.volume(pool="slow"), service.volume(tenant="neighbour")
        write(slow, DATA)
        for file in (scratch / "mounted").glob(slow.id):
            kernel.run("dd", f"if={file}", "iflag=nocache", "count=0")
        return slow.export().connect(), neighbour.export().connect()
    return serve_pool


def format_for(layout, node):
    if layout == "device":
        DiskPool(node).format()
    else:
        kernel.run("mkfs.ext4" if layout == "ext4" else "mkfs.xfs", "-q", node)


def in_flight(client):
    while client.aio_in_flight() and client.poll(0):
        pass
    return client.aio_in_flight()


def finish(client, cookies):
    wait_until(lambda: not in_flight(client), "answers")
    assert all(client.aio_command_completed(cookie) for cookie in cookies)


def write_and_read(client):
    buffer = nbd.Buffer(BLOCK)
    finish(client, [client.aio_pwrite(b"n" * BLOCK, 0)])
    finish(client, [client.aio_pread(buffer, 0)])
    assert buffer.to_bytearray() == b"n" * BLOCK


# Each of these begins IO, with gaps so that Linux cannot merge it, and returns the cookies.

def reads(client):
    return [client.aio_pread(nbd.Buffer(BLOCK), at) for at in range(0, len(DATA), STRIDE)]


def overwrites(client):
    return [client.aio_pwrite(b"new " * 1024, at) for at in range(0, len(DATA), STRIDE)]


def one_of_each_kind(client):
    return [client.aio_pread(nbd.Buffer(MIB), 0), client.aio_pwrite(b"1" * MIB, 8 * MIB),
            client.aio_pwrite(b"2" * 512, 10 * MIB), client.aio_flush(),
            client.aio_trim(BLOCK, BLOCK),
            client.aio_zero(MIB, 12 * MIB, flags=nbd.CMD_FLAG_NO_HOLE)]


@contextlib.contextmanager
def null_blk():
    """A disk in memory with two tags. Yields a function that restarts it with another latency."""
    def restart(latency_ms):
        kernel.write_once(NULL_BLK / "power", "0")
        kernel.write_once(NULL_BLK / "completion_nsec", str(latency_ms * 10**6))
        kernel.write_once(NULL_BLK / "power", "1")
        # Which name it gets depends on the kernel's version.
        [disk] = [*kernel.SYS_BLOCK.glob(NULL_BLK.name), *kernel.SYS_BLOCK.glob("nullb*")]
        kernel.write_once(disk / "queue/scheduler", "none")
        return f"/dev/{disk.name}"

    kernel.run("modprobe", "null_blk", "nr_devices=0")
    with kernel.mounted("configfs", NULL_BLK.parents[1], "-t", "configfs"):
        NULL_BLK.mkdir()
        try:
            for name, value in dict(size=512, memory_backed=1, irqmode=2, hw_queue_depth=2).items():
                kernel.write_once(NULL_BLK / name, str(value))
            yield restart
        finally:
            NULL_BLK.rmdir()


@pytest.mark.parametrize("layout", ["xfs", "file"])
def test_another_pool_overtakes_the_backlog_of_a_disk_with_two_tags(serve, cleanup, layout):
    """A worker that waited for tags would answer only once nearly all of the backlog was done."""
    restart = cleanup.enter_context(null_blk())
    format_for(layout, restart(0))
    slow, neighbour = serve(restart(60), layout)
    for begin in (reads, overwrites):
        cookies = begin(slow)
        wait_until(lambda: in_flight(slow) < BACKLOG, "the disk to begin")
        write_and_read(neighbour)
        assert in_flight(slow) > BACKLOG // 8
        finish(slow, cookies)


@contextlib.contextmanager
def alone(node):
    yield node


def linear(node):
    return dm_device("stacked", f"0 {SECTORS} linear {node} 0")


@contextlib.contextmanager
def mirror(node):
    """An md array that lacks its second disk."""
    kernel.run("modprobe", "raid1")
    kernel.write_once("/sys/module/md_mod/parameters/new_array", "md7")
    array, name = kernel.SYS_BLOCK / "md7/md", pathlib.Path(node).name
    number = (kernel.SYS_BLOCK / name / "dev").read_text()
    try:
        for setting, value in [("metadata_version", "none"), ("level", "raid1"), ("raid_disks", 2),
                               ("new_dev", number), (f"dev-{name}/slot", 0),
                               ("component_size", SECTORS // 2), ("array_state", "active")]:
            kernel.write_once(array / setting, str(value))
        yield "/dev/md7"
    finally:
        kernel.write_once(array / "array_state", "clear")


@contextlib.contextmanager
def out_of_tags(node):
    """The backlog will take them."""
    with kernel.stalled("slow"):
        yield


@contextlib.contextmanager
def frozen(node):
    """Linux freezes a queue to resize it, and waits for the read that is stuck in it."""
    queue = queue_of(node)
    with contextlib.ExitStack() as processes, kernel.stalled("slow"):
        processes.enter_context(subprocess.Popen(
            ["dd", f"if={node}", "of=/dev/null", "iflag=direct", "count=1", "status=none"]))
        wait_until(lambda: int((queue.parent / "inflight").read_text().split()[0]), "a stuck read")
        resize = processes.enter_context(
            subprocess.Popen(f"echo 17 >{queue}/nr_requests", shell=True))
        waits_in = pathlib.Path(f"/proc/{resize.pid}/wchan")
        wait_until(lambda: "freeze" in waits_in.read_text(), "the queue to freeze")
        # The node goes on trusting a disk for 20 ms after its last answer.
        trusted_until = time.monotonic() + 0.05
        wait_until(lambda: time.monotonic() > trusted_until, "the node's trust to end")
        yield


@pytest.mark.invariant(6)
@pytest.mark.parametrize("layout, stacked, stopped", [
    in_gate("xfs", alone, out_of_tags), ("xfs", linear, frozen), ("ext4", alone, out_of_tags),
    ("buffered", alone, frozen), ("file", linear, out_of_tags), ("file", alone, frozen),
    ("device", alone, out_of_tags), ("device", linear, frozen), ("device", mirror, out_of_tags)])
def test_another_pool_is_served_while_a_disk_takes_nothing(
        serve, cleanup, loop_disk, layout, stacked, stopped):
    """null_blk cannot be stopped and started at will. A loop device has tags too, and can."""
    below = cleanup.enter_context(dm_device("slow", f"0 {SECTORS} linear {loop_disk()} 0"))
    disk = cleanup.enter_context(kernel.loop_device(below, "--direct-io=on"))
    cleanup.callback(kernel.write_once, queue_of(disk) / "nr_requests", "128")
    kernel.write_once(queue_of(disk) / "nr_requests", "16")
    node = cleanup.enter_context(stacked(disk))
    format_for(layout, node)
    slow, neighbour = serve(node, layout)
    with stopped(disk):
        cookies = []
        for begin in (reads, one_of_each_kind, overwrites):
            cookies += begin(slow)
            in_flight(slow)
            write_and_read(neighbour)
        assert in_flight(slow) >= BACKLOG
    finish(slow, cookies)
    assert slow.pread(STRIDE, STRIDE) == b"new " * 1024 + DATA[BLOCK:STRIDE]
    assert slow.pread(MIB, 8 * MIB) == b"1" * MIB
