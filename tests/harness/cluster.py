"""Drives berth-csi as an orchestrator does. Lab only."""

import contextlib
import pathlib
import subprocess

from harness import csi, kernel
from harness.agent import forget_devices
from harness.service import MIB


def mounts_under(folder):
    """In the order in which they were made."""
    lines = pathlib.Path("/proc/self/mounts").read_text().splitlines()
    return [line.split()[1] for line in lines if line.split()[1].startswith(f"{folder}/")]


def loop_devices():
    return [kernel.Device(path.parent.name) for path in kernel.SYS_BLOCK.glob("loop*/loop")]


def forget_mounts(folder):
    for path in reversed(mounts_under(folder)):
        subprocess.run(["umount", "--lazy", path], check=True)
    forget_devices()


class Cluster(contextlib.ExitStack):
    """A controller with the tenant's token, and nodes with their hosts'."""

    def __init__(self, service):
        super().__init__()
        self.service, self.root = service, service.folder / "pods"
        self.root.mkdir()
        self.callback(forget_mounts, self.root)
        self.controller = self.enter_context(csi.controller(service))

    def make_node(self, name="h1", *arguments):
        """It has yet to be started."""
        node = csi.Plugin(self.service, name, csi.host_token(self.service, name), "--node", name,
                          "--poll", "1s", *arguments)
        node.host = name
        return node

    def node(self, *arguments):
        return self.enter_context(self.make_node(*arguments))

    def claim(self, name, use, size=16 * MIB, **fields):
        return Claim(self, name, use, size, **fields)


class Claim:
    """A volume and its paths."""

    def __init__(self, cluster, name, use, size, secrets=(), **fields):
        self.controller, self.use = cluster.controller, use
        self.secrets = {"secrets": dict(secrets)}
        self.handle = self.controller.CreateVolume(
            name=name, volume_capabilities=[use], capacity_range={"required_bytes": size},
            **self.secrets, **fields).volume.volume_id
        self.id = self.handle.split("/")[1]
        self.file = cluster.service.blockd.pool / self.id
        self.staging, self.target = cluster.root / f"{name}-staging", cluster.root / name
        self.staging.mkdir()

    def attach(self, node, **fields):
        self.node = node
        self.context = csi.as_dict(self.controller.ControllerPublishVolume(
            volume_id=self.handle, node_id=node.host, volume_capability=self.use, **self.secrets,
            **fields).publish_context)
        return self

    def detach(self):
        self.controller.ControllerUnpublishVolume(
            volume_id=self.handle, node_id=self.node.host, **self.secrets)

    def grow(self, size):
        self.controller.ControllerExpandVolume(
            volume_id=self.handle, capacity_range={"required_bytes": size}, **self.secrets)

    def fields(self, method, **changes):
        """Those of a node's call."""
        staged = {"staging_target_path": str(self.staging)}
        used = {"publish_context": self.context, "volume_capability": self.use, **staged}
        target = {"target_path": str(self.target)}
        found = {"volume_path": str(self.target)}
        usual = {"Stage": used, "Unstage": staged, "Publish": used | target, "Unpublish": target,
                 "Expand": found, "Stats": found}[method]
        return {"volume_id": self.handle, **usual, **changes}

    @staticmethod
    def name_of(method):
        return "NodeGetVolumeStats" if method == "Stats" else f"Node{method}Volume"

    def do(self, *methods, **changes):
        for method in methods:
            call = self.node.once if method == "Stats" else self.node.twice
            answer = call(self.name_of(method), **self.fields(method, **changes))
        return answer

    def refuses(self, code, method, **changes):
        return self.node.refuses(code, self.name_of(method), **self.fields(method, **changes))

    def use_on(self, node, **fields):
        self.attach(node, **fields).do("Stage", "Publish")
        return self.target

    def leave(self):
        self.do("Unpublish", "Unstage")
        self.detach()

    def trouble(self):
        condition = self.do("Stats").volume_condition
        return condition.message if condition.abnormal else ""

    def stack(self):
        return kernel.Device(pathlib.Path(f"/dev/disk/by-id/berth-{self.id}").resolve().name)

    def device(self, path=None):
        """The block device at its target."""
        device = kernel.Device("")
        device.node = str(path or self.target)
        return device
