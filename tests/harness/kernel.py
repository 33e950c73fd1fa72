"""The kernel's RNBD client and server, and the tools that load a block device. Lab only."""

import contextlib
import mmap
import os
import pathlib
import re
import subprocess
import threading

from harness.daemons import PATIENCE_SECONDS, wait_until

SYS_BLOCK = pathlib.Path("/sys/block")
SYS_SESSIONS = pathlib.Path("/sys/class/rtrs-client")


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            timeout=5 * PATIENCE_SECONDS, **options)
    assert result.returncode == 0, f"{command}: {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout


def errno_of(action, *arguments):
    """Returns 0 if the action succeeds."""
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return 0


def setting(line, key):
    return re.search(rf"\b{key}=(\S+)", line)[1]


def with_setting(line, key, value):
    return re.sub(rf"\b{key}=\S+", f"{key}={value}", line)


class Path:
    def __init__(self, folder):
        self.folder = folder

    def is_connected(self):
        return (self.folder / "state").read_text().strip() == "connected"

    def counters(self):
        names = "reads read_bytes writes write_bytes inflight failovers".split()
        return dict(zip(names, map(int, (self.folder / "stats/rdma").read_text().split())))

    def order(self, action):
        """"disconnect" or "reconnect"; both return when it is done."""
        (self.folder / action).write_text("1")


class Device:
    def __init__(self, name):
        self.name, self.node, self.sysfs = name, f"/dev/{name}", SYS_BLOCK / name

    def attribute(self, name):
        return (self.sysfs / name).read_text().strip()

    def paths(self):
        """In the order of their addresses."""
        folder = SYS_SESSIONS / self.attribute("rnbd/session") / "paths"
        return [Path(path) for path in sorted(folder.iterdir(), key=lambda p: (len(p.name), p))]

    def reconnect(self):
        """Spares the client's 31 s pause, and waits until the device is open again."""
        wait_until(lambda: self.attribute("rnbd/state") == "closed", "the device to close")
        for path in self.paths():
            path.order("reconnect")
        wait_until(lambda: self.attribute("rnbd/state") == "open", "the device to reopen")

    def unmap(self):
        (self.sysfs / "rnbd/unmap_device").write_text("force")
        wait_until(lambda: not self.sysfs.exists(), "the device to go")

    @contextlib.contextmanager
    def _direct(self, flags, size):
        descriptor = os.open(self.node, flags | os.O_DIRECT)
        try:
            with mmap.mmap(-1, size) as buffer:
                yield descriptor, buffer
        finally:
            os.close(descriptor)

    def write(self, data, offset=0, flags=0):
        with self._direct(os.O_WRONLY | flags, len(data)) as (descriptor, buffer):
            buffer[:] = data
            assert os.pwrite(descriptor, buffer, offset) == len(data)

    def read(self, size, offset=0):
        with self._direct(os.O_RDONLY, size) as (descriptor, buffer):
            assert os.preadv(descriptor, [buffer], offset) == size
            return bytes(buffer)

    def flush(self):
        with self._direct(os.O_WRONLY, 1) as (descriptor, _):
            os.fsync(descriptor)


def devices():
    return [Device(path.name) for path in SYS_BLOCK.glob("rnbd*")]


def map_device(line):
    """Raises the OSError that the kernel gives."""
    before = {device.name for device in devices()}
    pathlib.Path("/sys/class/rnbd-client/ctl/map_device").write_text(line)
    [device] = [device for device in devices() if device.name not in before]
    return device


def unmap_all():
    for device in devices():
        device.unmap()


def fio(node, *options):
    """Without allow_file_create=0, a failed map would leave fio a plain file to be happy with."""
    return run("fio", "--name=job", f"--filename={node}", "--allow_file_create=0", "--direct=1",
               "--ioengine=libaio", *options)


def verify(node, *options):
    fio(node, "--rw=randwrite", "--iodepth=16", "--verify=crc32c", "--verify_fatal=1",
        "--verify_state_save=0", "--randrepeat=0", *options)


@contextlib.contextmanager
def verified_load(device):
    """Writes and verifies from before the block begins until after it has ended."""
    stop, failures = threading.Event(), []

    def repeat():
        try:
            while not stop.is_set():
                verify(device.node, "--bsrange=4k-64k", "--size=8M", "--loops=2")
        except Exception as failure:
            failures.append(failure)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        wait_until(lambda: failures or device.attribute("inflight").split() != ["0", "0"], "IO")
        yield
    finally:
        stop.set()
        thread.join()
    assert not failures


@contextlib.contextmanager
def loop_device(file, *options):
    node = run("losetup", "--find", "--show", *options, file).strip()
    try:
        yield node
    finally:
        run("losetup", "--detach", node)


@contextlib.contextmanager
def mounted(node, folder, *options):
    run("mount", "--mkdir", *options, node, folder)
    try:
        yield folder
    finally:
        run("umount", folder)


@contextlib.contextmanager
def rnbd_server(new_keys):
    """The kernel's own server, on port 1234 of every address."""
    run("modprobe", "rtrs-server", f"always_invalidate={'Y' if new_keys else 'N'}")
    run("modprobe", "rnbd-server")
    try:
        yield
    finally:
        sessions = pathlib.Path("/sys/class/rtrs-server")
        wait_until(lambda: not any(sessions.iterdir()), "the kernel's server to be idle")
        run("rmmod", "rnbd-server", "rtrs-server")
