"""The kernel's NVMe host, through nvme-cli. Lab only."""

import contextlib
import functools
import json
import os
import pathlib
import re
import subprocess

from harness import kernel
from harness.daemons import PATIENCE_SECONDS, wait_until

CONTROLLERS = pathlib.Path("/sys/class/nvme")
NETLINK_GENERIC = "16"


def kernel_authenticates():
    """Debian's 6.1 is built without that."""
    return not os.uname().release.startswith("6.1.")


@functools.cache
def load_driver():
    kernel.run("modprobe", "-a", "nvme-rdma", "nvme-tcp", "hmac", "sha256")


def tls_tools():
    """The folder that tests/lab/prepare-tls has printed."""
    return os.environ["BERTH_TLS_TOOLS"]


def program_for(arguments):
    return f"{tls_tools()}/nvme" if "--tls" in arguments else "nvme"


def tlshd_command():
    return [str(pathlib.Path(__file__).parents[1] / "lab/guest/tlshd"), tls_tools()]


def await_tlshd(read_sockets):
    """Takes a function that reads /proc/net/netlink. Until tlshd has subscribed to the kernel's
    requests, a handshake fails at once. Nothing else in the lab subscribes to generic netlink."""
    wait_until(lambda: any(row[1] == NETLINK_GENERIC and int(row[3], 16)
                           for row in map(str.split, read_sockets().splitlines())), "tlshd")


@contextlib.contextmanager
def tlshd(log=None):
    """The daemon that does the kernel's TLS handshakes."""
    with subprocess.Popen(tlshd_command(), stderr=log) as process:
        try:
            await_tlshd(pathlib.Path("/proc/net/netlink").read_text)
            yield
        finally:
            process.terminate()


def cli(*words):
    return json.loads(kernel.run("nvme", *words, "--output-format=json"))


class Controller:
    """As a path of a device."""

    def __init__(self, name, device=None):
        self.folder, self.node, self.device = CONTROLLERS / name, f"/dev/{name}", device

    def attribute(self, name):
        return (self.folder / name).read_text().strip()

    def is_connected(self):
        return self.attribute("state") == "live"

    def _numbers(self, name):
        [file] = self.folder.glob(f"nvme*n{self.device.name.rpartition('n')[2]}/{name}")
        return list(map(int, file.read_text().split()))

    def counters(self):
        done = self._numbers("stat")
        return {"reads": done[0], "writes": done[4], "inflight": sum(self._numbers("inflight"))}

    def writes_begun(self):
        """One that ends between the looks at the two files would be in neither."""
        def steady_counts():
            done, waiting = self._numbers("stat")[4], self._numbers("inflight")[1]
            return done == self._numbers("stat")[4] and (done, waiting)

        return sum(wait_until(steady_counts, "the path's writes to stop ending"))

    def set_keep_alive(self, seconds):
        kernel.run("nvme", "set-feature", self.node, "--feature-id=15", f"--value={seconds * 1000}")
        assert self.attribute("kato") == str(seconds)

    def drop(self):
        """Its IO goes to another path, and it comes back by itself."""
        kernel.write_once(self.folder / "reset_controller", "1")

    def restore(self):
        wait_until(self.is_connected, "the controller to come back")


def controllers():
    return [Controller(path.name) for path in sorted(CONTROLLERS.glob("nvme*"))]


class Device(kernel.Device):
    def paths(self):
        found = [Controller(path.name, self) for path in self.sysfs.glob("device/nvme*")
                 if (path / "state").exists()]
        return sorted(found, key=lambda path: (len(path.attribute("address")),
                                               path.attribute("address")))

    def use_in_turns(self, count):
        """Waits until it has that many paths."""
        kernel.write_once(self.sysfs / "device/iopolicy", "round-robin")
        hidden = f"device/nvme*/nvme*c*n{self.name.rpartition('n')[2]}"
        wait_until(lambda: len(list(self.sysfs.glob(hidden))) == count, "its paths")

    def reads_done(self):
        """Linux 6.1 counts them only on the paths."""
        return sum(path.counters()["reads"] for path in self.paths())

    def session_name(self):
        return self.attribute("device/subsysnqn")

    def reconnect(self):
        """A read waits for that."""
        self.read(4096)
        for path in self.paths():
            path.restore()

    def unmap(self):
        """With all its session."""
        kernel.run("nvme", "disconnect", "--nqn", self.session_name())
        wait_until(lambda: not self.sysfs.exists(), "the device to go")


@contextlib.contextmanager
def staying_connected(device, service, attachment, keep_alive_seconds=PATIENCE_SECONDS):
    """Fails if a controller of the device connects anew. With its usual keep-alive timeout, the
    kernel would do that whenever a busy machine holds the guest up for 5 s."""
    def admissions():
        return len(re.findall(f"admitted a controller from .* {attachment.session_id}",
                              service.blockd.log()))

    paths = device.paths()
    for path in paths:
        path.set_keep_alive(keep_alive_seconds)
    before = admissions()
    yield
    assert admissions() == before >= len(paths) > 0
    assert all(path.is_connected() for path in paths)


def devices():
    return [Device(path.name) for path in kernel.SYS_BLOCK.glob("nvme*") if "c" not in path.name]


def find(uuid):
    for device in devices():
        try:
            if device.attribute("uuid") == uuid and os.path.exists(device.node):
                return device
        except OSError:  # another that is going
            continue
    return None


def try_to_connect(arguments):
    load_driver()
    return subprocess.run([program_for(arguments), "connect", *arguments], capture_output=True,
                          text=True, timeout=2 * PATIENCE_SECONDS)


def connect(nvme, *options):
    """Takes that object of an attachment, and raises an OSError if a path is refused."""
    if not any(each.attribute("subsysnqn") == nvme["subsystem_nqn"] for each in controllers()):
        for path in nvme["paths"]:
            result = try_to_connect([*path["connect_args"], *options])
            if result.returncode:
                raise OSError(result.returncode, result.stderr)
    device = wait_until(lambda: find(nvme["namespace_uuid"]), "the namespace")
    device.use_in_turns(len(nvme["paths"]))
    return device


def disconnect_all():
    for controller in controllers():
        kernel.errno_of(kernel.write_once, controller.folder / "delete_controller", "1")
    wait_until(lambda: not controllers(), "the controllers to go")
