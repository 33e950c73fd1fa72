"""berth-agent on this machine, as the host h1. Lab only."""

import pathlib
import shutil

from harness import kernel
from harness.daemons import Daemon, wait_until
from harness.service import unmap_all

RUN_STATE = pathlib.Path("/run/berth-host")
BY_ID = pathlib.Path("/dev/disk/by-id")


def stacks():
    """Asks device-mapper for the whole list, since a device may go while sysfs is walked."""
    return [word for word in kernel.run("dmsetup", "ls").split() if word.startswith("berth-")]


def forget_devices():
    """As a reboot would."""
    for name in stacks():
        if name.startswith(("berth-rw-", "berth-ro-", "berth-mkfs-", "berth-replay-")):
            kernel.run("dmsetup", "remove", "--noudevsync", "--retry", name)
    for name in stacks():
        # An agent that stops during a map can leave a device with no table in effect.
        if kernel.run("dmsetup", "table", name).strip():
            kernel.run("dmsetup", "message", name, 0, "fail_if_no_path")
        kernel.run("dmsetup", "remove", "--noudevsync", "--retry", name)
    unmap_all()
    for pid in kernel.SYS_BLOCK.glob("nbd*/pid"):
        kernel.run("nbd-client", "-d", f"/dev/{pid.parent.name}")
    for link in BY_ID.glob("berth-*"):
        link.unlink(missing_ok=True)
    shutil.rmtree(RUN_STATE, ignore_errors=True)


class Agent(Daemon):
    def __init__(self, service, *arguments, poll="1s", api=None):
        service.tenant("acme")
        token_file = service.folder / "h1.token"
        token_file.write_text(service.operator.create("/v1/hosts/h1/tokens")["token"])
        super().__init__("berth-agent", service.folder, None, [
            "--api", api or service.api.address, "--token-file", token_file, "--host", "h1",
            "--poll", poll, *arguments])

    def _listens(self):
        assert self.process.poll() is None, f"{self.name} has exited:\n{self.log()}"
        news = self.log()[self.old_log_length:]
        return "keeping the volumes" in news or "cannot list" in news

    def start(self):
        self.old_log_length = len(self.log()) if self.log_path.exists() else 0
        return super().start()

    def __exit__(self, *failure):
        try:
            super().__exit__(*failure)
        finally:
            forget_devices()

    @staticmethod
    def link_of(volume):
        return BY_ID / f"berth-{volume.id}"

    def attach(self, volume, **fields):
        """Returns the attachment's route and its device."""
        route = f"{volume.route}/attachments"
        attachment = volume.client.create(route, host="h1", **fields)
        return f"{route}/{attachment['id']}", self.await_device(volume)

    def await_device(self, volume):
        wait_until(self.link_of(volume).exists, "the agent to map it")
        return kernel.Device(self.link_of(volume).resolve().name)
