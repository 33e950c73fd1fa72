"""The kernel's RNBD client and server, and the tools that load a block device. Lab only."""

import contextlib
import errno
import mmap
import os
import pathlib
import re
import subprocess
import tempfile

from harness.daemons import PATIENCE_SECONDS, wait_until

SYS_BLOCK = pathlib.Path("/sys/block")
SYS_SESSIONS = pathlib.Path("/sys/class/rtrs-client")
# Root may pin any amount unless it loses this capability.
UNPRIVILEGED = ["setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock"]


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


def write_once(path, text):
    """A buffered file would repeat a failed write when it is closed."""
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())


def setting(line, key):
    return re.search(rf"\b{key}=(\S+)", line)[1]


def with_setting(line, key, value):
    return re.sub(rf"\b{key}=\S+", f"{key}={value}", line)


class Path:
    # For each path's folder, its count of reconnects when a test last dealt with it.
    _known_reconnects = {}

    def __init__(self, folder):
        self.folder = folder

    def is_connected(self):
        return (self.folder / "state").read_text().strip() == "connected"

    def counters(self):
        names = "reads read_bytes writes write_bytes inflight failovers".split()
        return dict(zip(names, map(int, (self.folder / "stats/rdma").read_text().split())))

    def order(self, action):
        """Takes "disconnect", "reconnect" or "remove_path", and returns when it is done."""
        write_once(self.folder / action, "1")
        if action == "reconnect":
            self._note_reconnects()

    def writes_begun(self):
        return self.counters()["writes"]

    def drop(self):
        self.order("disconnect")

    def restore(self):
        """The client goes on counting IO that failed over as in flight here, and would avoid the
        path for that. So this clears its counters."""
        self.order("stats/reset_all")
        self.order("reconnect")

    def _reconnects(self):
        """Those that succeeded, and those that failed."""
        return [int(count) for count in (self.folder / "stats/reconnects").read_text().split()]

    def _note_reconnects(self):
        self._known_reconnects[self.folder] = self._reconnects()[0]

    def has_come_back_by_itself(self):
        return self._reconnects()[0] > self._known_reconnects.get(self.folder, 0)

    def has_stayed_connected(self):
        return self.is_connected() and self._reconnects() == [0, 0]

    def failed_reconnects(self):
        return self._reconnects()[1]

    def try_to_reconnect(self):
        """False if the client is still taking the old connections down, and so made no attempt."""
        if self.has_come_back_by_itself() and self.is_connected():
            self._note_reconnects()
            return True
        failures = self.failed_reconnects()
        try:
            self.order("reconnect")
        except OSError as error:
            if error.errno != errno.ENOTCONN or self.failed_reconnects() != failures:
                raise
            return False
        return True


class Device:
    def __init__(self, name):
        self.name, self.node, self.sysfs = name, f"/dev/{name}", SYS_BLOCK / name

    def attribute(self, name):
        return (self.sysfs / name).read_text().strip()

    def paths(self):
        """In the order of their addresses."""
        folder = SYS_SESSIONS / self.attribute("rnbd/session") / "paths"
        return [Path(path) for path in sorted(folder.iterdir(), key=lambda p: (len(p.name), p))]

    def reads_done(self):
        return int(self.attribute("stat").split()[0])

    def session_name(self):
        return self.attribute("rnbd/session")

    def add_path(self, address):
        write_once(SYS_SESSIONS / self.attribute("rnbd/session") / "add_path", f"ip:{address}")

    def reconnect(self):
        """Spares what is left of the client's 31 s pause, and waits for the device to reopen."""
        paths = self.paths()
        wait_until(lambda: self.attribute("rnbd/state") == "closed"
                   or any(path.has_come_back_by_itself() for path in paths), "the device to close")
        for path in paths:
            wait_until(path.try_to_reconnect, "an attempt to reconnect")
        wait_until(lambda: self.attribute("rnbd/state") == "open", "the device to reopen")

    def unmap(self):
        write_once(self.sysfs / "rnbd/unmap_device", "force")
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
    write_once("/sys/class/rnbd-client/ctl/map_device", line)
    [device] = [device for device in devices() if device.name not in before]
    return device


def unmap_all():
    for device in devices():
        device.unmap()


def fio_command(node, *options):
    """Without allow_file_create=0, a failed map would leave fio a plain file to be happy with."""
    return ["fio", "--name=job", "--thread", f"--filename={node}", "--allow_file_create=0",
            "--direct=1", "--ioengine=libaio", *options]


def verify_command(node, *options):
    return fio_command(node, "--rw=randwrite", "--iodepth=16", "--verify=crc32c",
                       "--verify_fatal=1", "--verify_state_save=0", "--randrepeat=0", *options)


def verify(node, *options):
    run(*verify_command(node, *options))


@contextlib.contextmanager
def verified_load(device, file=None, iops=0, backlog=64):
    """Writes and verifies from before the block until after it, on the device or on a file in its
    filesystem. It reads back after each `backlog` writes, and `iops` limits both. Yields a function
    that waits for it to go on."""
    with tempfile.TemporaryDirectory() as folder:
        stop = pathlib.Path(folder) / "stop"
        process = subprocess.Popen(
            verify_command(file or device.node, "--bs=16k", "--size=4M", "--time_based",
                           "--runtime=1h", f"--verify_backlog={backlog}", f"--rate_iops={iops}",
                           "--serialize_overlap=1", f"--aux-path={folder}",
                           f"--trigger-file={stop}"),
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

        def await_verification():
            target = device.reads_done() + 2 * backlog
            wait_until(lambda: process.poll() is not None or device.reads_done() > target, "reads")

        try:
            await_verification()
            yield await_verification
            await_verification()
            ran_throughout = process.poll() is None
        finally:
            stop.touch()
            output = process.communicate(timeout=PATIENCE_SECONDS)[0]
            print(output)
        assert ran_throughout and process.returncode == 0 and "err= 0" in output


def light_load(device):
    """For tests that need no IO to be under way at one certain moment. A full load would take most
    of the emulated CPUs from them."""
    return verified_load(device, iops=100)


@contextlib.contextmanager
def loop_device(file, *options):
    node = run("losetup", "--find", "--show", *options, file).strip()
    try:
        yield node
    finally:
        run("losetup", "--detach", node)


def _is_mounted_anywhere(folder):
    for mounts in pathlib.Path("/proc").glob("[0-9]*/mountinfo"):
        with contextlib.suppress(OSError):
            if f" {folder} " in mounts.read_text():
                return True
    return False


def await_unmounted(folder):
    """The mount namespace of another test may have a copy, which keeps the filesystem alive."""
    wait_until(lambda: not _is_mounted_anywhere(folder), "the last mount to go")


@contextlib.contextmanager
def mounted(node, folder, *options):
    run("mount", "--mkdir", *options, node, folder)
    try:
        yield folder
    finally:
        run("umount", folder)


@contextlib.contextmanager
def stalled(name):
    """Holds all IO to a device-mapper device."""
    run("dmsetup", "suspend", "--nolockfs", "--noflush", "--noudevsync", name)
    try:
        yield
    finally:
        run("dmsetup", "resume", "--noudevsync", name)


def dm_node(name):
    return "/dev/dm-" + run("dmsetup", "info", "-c", "--noheadings", "-o", "minor", name).strip()


def load_table(name, table):
    run("dmsetup", "load", name, input=table)
    run("dmsetup", "resume", "--nolockfs", "--noudevsync", name)


@contextlib.contextmanager
def broken_under(name, file):
    """Fails all IO to the first 4 KiB of a file, whose XFS is on that linear device."""
    table = run("dmsetup", "table", name)
    _, sectors, _, disk, _ = table.split()
    start = int(re.search(r"\]: (\d+)\.\.", run("xfs_bmap", file))[1])
    load_table(name, f"0 {start} linear {disk} 0\n{start} 8 error\n"
                     f"{start + 8} {int(sectors) - start - 8} linear {disk} {start + 8}\n")
    try:
        yield
    finally:
        load_table(name, table)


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
