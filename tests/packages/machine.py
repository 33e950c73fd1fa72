"""A lab guest with systemd as PID 1, driven from outside so that it can reboot."""

import os
import pathlib
import subprocess

from harness.daemons import PATIENCE_SECONDS, wait_until

HERE = pathlib.Path(__file__).parent
SHARED = "/run/job/out"
DISK = "/dev/disk/by-id/virtio-pool"


class Machine:
    """FOLDER is the guest's SHARED. Its /dev/vdb and DISK are blank disks."""

    def __init__(self, folder):
        self.folder = folder
        qemu = "-action reboot=reset"
        for slot, name in enumerate(["disk", "pool"], 16):
            (folder / name).touch()
            os.truncate(folder / name, 2 << 30)
            qemu += (f" -drive file={folder}/{name},format=raw,if=none,id={name},discard=unmap,"
                     f"cache=unsafe -device virtio-blk,drive={name},serial={name},addr={slot:x}")
        self.lab = subprocess.Popen(
            [HERE.parent / "lab/run", "exec", HERE / "guest/boot"], cwd="/", env=os.environ | {
                "LAB_OUT": str(folder), "LAB_TIMEOUT": "3600", "LAB_QEMU": qemu})

    def _send(self, script):
        (self.folder / "status").write_text("")
        (self.folder / "draft").write_text(script)
        (self.folder / "draft").rename(self.folder / "script")

    def attempt(self, script):
        """Returns the status and the output of a script for bash."""
        def status():
            assert self.lab.poll() is None, "the guest has gone"
            return (self.folder / "status").read_text()

        self._send(script)
        result = int(wait_until(status, script, 5 * PATIENCE_SECONDS))
        return result, (self.folder / "output").read_text(errors="replace").strip()

    def __call__(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script}: {status}\n{output}"
        return output

    def fails(self, script):
        status, output = self.attempt(script)
        assert status != 0, f"{script}: {output}"
        return output

    def wait_for(self, script):
        wait_until(lambda: self.attempt(script)[0] == 0, script, 2 * PATIENCE_SECONDS)

    def property(self, unit, name):
        return self(f"systemctl show --value --property {name} {unit}")

    def reboot(self):
        def boots():
            return (self.folder / "boots").read_text()

        before = boots()
        self._send("systemctl reboot")
        wait_until(lambda: boots() != before, "the next boot", 3 * PATIENCE_SECONDS)

    def power_off(self):
        """Fails if the kernel has reported a fault."""
        try:
            self._send("echo 0 >/run/job/status; busybox poweroff -f")
            assert self.lab.wait(PATIENCE_SECONDS) == 0
        finally:
            self.lab.terminate()
