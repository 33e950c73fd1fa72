"""A compute host whose /sys, /dev and /run are plain folders, seen through a mount namespace.

It plays the kernel's RNBD client where all goes well. A lease on each control file holds up
berthctl's open() until the devices have changed. Errnos and real IO need the lab."""

import fcntl
import os
import shutil
import signal
import subprocess

from cli.runner import Berthctl, finish
from harness.daemons import program, wait_until

UNSHARE = ["unshare", "--map-root-user", "--mount"]
ENTER = 'for d in sys dev run; do mount -n --bind "$0/$d" /$d || exit; done; exec "$@"'


def can_make_namespaces():
    return subprocess.run([*UNSHARE, "true"], stderr=subprocess.DEVNULL).returncode == 0


class Machine:
    def __init__(self, root, api, node):
        self.root, self.node = root, node
        self.map_device = root / "sys/class/rnbd-client/ctl/map_device"
        self.sessions, self.disks = root / "sys/class/rtrs-client", root / "sys/block"
        for folder in (self.map_device.parent, self.sessions, self.disks, root / "dev",
                       root / "run"):
            folder.mkdir(parents=True)
        self.map_device.touch()
        (root / "empty.conf").touch()  # since there is no /dev/null
        # As an old kernel, so that this machine's does not decide about fused reads.
        self.enter = ["setarch", "--uname-2.6", *UNSHARE, "sh", "-c", ENTER, root]
        self.ctl = Berthctl(api.address, [*self.enter, program("berthctl")], BERTH_HOST="web1",
                            BERTH_TOKEN_FILE=api.token_file, BERTH_TENANT="acme",
                            BERTH_CONFIG=root / "empty.conf")
        self.attached_at_unmap = []

    def devices(self):
        return sorted(disk.name for disk in self.disks.iterdir())

    def attribute(self, device, name):
        return self.disks / device / "rnbd" / name

    def reboot(self):
        for folder in (self.sessions, self.disks, self.root / "dev", self.root / "run"):
            for entry in folder.iterdir():
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def disconnect(self):
        for state in self.sessions.glob("*/paths/*/state"):
            state.write_text("disconnected\n")

    def _connect(self, session_id):
        for state in self.sessions.glob(f"*{session_id}*/paths/*/state"):
            if state.read_text() == "connected\n":
                return state.parents[2].name
        credential = self.node.credentials[session_id]
        credential.update(spent=True, live_paths=1)
        path = self.sessions / credential["name"] / "paths/ip:192.0.2.2@ip:192.0.2.1"
        path.mkdir(parents=True, exist_ok=True)
        (path / "state").write_text("connected\n")
        return credential["name"]

    def _map(self):
        """The line is not written yet, so it maps the newest attachment, in a connected session
        if there is one."""
        device_path, attachment = list(self.node.attachments.items())[-1]
        session = self._connect(attachment["session"])
        device = f"rnbd{len(self.devices())}"
        (self.disks / device / "rnbd").mkdir(parents=True)
        (self.disks / device / "dev").write_text("0:0\n")
        sectors = self.node.volumes[attachment["volume"]]["size_bytes"] // 512
        (self.disks / device / "size").write_text(f"{sectors}\n")
        (self.root / "dev" / device).touch()
        for name, value in {"mapping_path": device_path, "session": session,
                            "state": "open", "unmap_device": "", "remap_device": "",
                            "resize": ""}.items():
            self.attribute(device, name).write_text(value and value + "\n")

    def _unmap(self, device):
        device_path = self.attribute(device, "mapping_path").read_text().strip()
        self.attached_at_unmap.append(device_path in self.node.attachments)
        self.attribute(device, "unmap_device").rename(self.root / "last_unmap")
        shutil.rmtree(self.disks / device)
        (self.root / "dev" / device).unlink()

    def _resize(self, device):
        device_path = self.attribute(device, "mapping_path").read_text().strip()
        attachment = self.node.attachments[device_path]
        sectors = self.node.volumes[attachment["volume"]]["size_bytes"] // 512
        (self.disks / device / "size").write_text(f"{sectors}\n")

    def _lease_controls(self):
        actions = {self.attribute(device, "unmap_device"): lambda device=device: self._unmap(device)
                   for device in self.devices()}
        actions |= {self.attribute(device, "resize"): lambda device=device: self._resize(device)
                    for device in self.devices()}
        if self.map_device.is_file():
            self.map_device.write_text("")
            actions[self.map_device] = self._map
        leases = {}
        for path, action in actions.items():
            fd = os.open(path, os.O_RDONLY)
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored, unlike SIGIO
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            leases[fd] = action
        return leases

    def volume(self, *arguments, status=0, on_first_note=None):
        """Runs `berthctl volume ...`. The function gets the first line of standard error."""
        leases = self._lease_controls()
        process = self.ctl.start("volume", *arguments)

        def serve():
            for fd in [fd for fd in leases if fcntl.fcntl(fd, fcntl.F_GETLEASE) != fcntl.F_RDLCK]:
                leases.pop(fd)()
                os.close(fd)
            return process.poll() is not None

        try:
            if on_first_note:
                on_first_note(process.stderr.readline())
            wait_until(serve, "berthctl to end")
        finally:
            process.kill()
            for fd in leases:
                os.close(fd)
        return finish(process, status)
