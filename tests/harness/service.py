"""A whole Berth service as the tests of its data path and the benchmarks use it."""

import contextlib
import json
import os
import pathlib
import sqlite3

from harness import daemons, kernel
from harness.export import Export

ADDRESSES = ("192.0.2.1", "192.0.2.129")
MIB = 1 << 20


class Volume:
    def __init__(self, service, client, tenant, name, size, **fields):
        self.service, self.client, self.tenant, self.name = service, client, tenant, name
        self.id = client.create(
            f"/v1/tenants/{tenant}/volumes", name=name, size_bytes=size, **fields)["id"]
        self.route = f"/v1/tenants/{tenant}/volumes/{name}"
        self.file = service.blockd.pool / self.id

    def stored(self, size, offset=0):
        """Reads the pool's file, past the server."""
        with self.file.open("rb") as file:
            return os.pread(file.fileno(), size, offset)

    def allocated(self):
        return self.file.stat().st_blocks * 512

    def set_qos(self, qos):
        return self.client.expect(200, "PATCH", self.route, {"qos": qos})

    def io(self):
        return self.client.get(f"{self.route}/usage")["io"]

    def attach(self, host="h1", **fields):
        body = self.client.create(f"{self.route}/attachments", host=host, **fields)
        return Attachment(self, body)

    def export(self, **fields):
        body = self.client.create(f"{self.route}/attachments", protocol="nbd", **fields)
        return Export(self, body, self.service.folder)


class Attachment:
    def __init__(self, volume, body):
        self.volume, self.id, self.session_id = volume, body["id"], body["session_id"]
        self.route = f"{volume.route}/attachments/{self.id}"
        self.credentials = f"/v1/tenants/{volume.tenant}/sessions/{self.session_id}/credentials"
        self.line = body["rnbd"]["map_device"]

    def refresh(self):
        """Fetches the current credential."""
        body = self.volume.client.get(self.route)
        self.line = body["rnbd"]["map_device"]
        return body["credential"]

    def replace_credential(self):
        body = {"replaces": self.refresh()["generation"], "force": True}
        self.volume.client.expect(200, "POST", self.credentials, body)
        self.refresh()

    def map(self):
        return kernel.map_device(self.line)

    def detach(self):
        self.volume.client.delete(self.route)


class Service(contextlib.ExitStack):
    """Runs for the length of a `with` block. Every tenant may use the hosts h1, h2 and h3."""

    def __init__(self, folder, pool, rdma=ADDRESSES[:1], arguments=(), pool_settings="",
                 observer=None):
        super().__init__()
        self.folder, self.observer = folder, observer
        self.blockd = daemons.Blockd(folder, rdma, pool, arguments, pool_settings)
        self.api = daemons.Api(folder, self.blockd.socket)
        self.tenants = {}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.blockd)
            stack.enter_context(self.api)
            if os.environ.get("IN_LAB"):
                stack.callback(kernel.unmap_all)
            self._await_ready()
            self.push(stack.pop_all())
        return self

    def _await_ready(self):
        self.operator = self.api.operator(self.observer)
        daemons.wait_until(lambda: self.operator.request("GET", "/readyz").status == 200, "ready")

    def restart(self):
        self.api.stop()
        self.blockd.restart()
        self.api.start()
        self._await_ready()

    def catalog(self):
        return sqlite3.connect(self.api.state_dir / "catalog.db", 60)

    def tenant(self, name):
        """Returns a client with the tenant's own token."""
        if name not in self.tenants:
            self.operator.create("/v1/tenants", name=name)
            for host in ("h1", "h2", "h3"):
                self.operator.request("POST", "/v1/hosts", {"name": host})
                self.operator.expect(204, "PUT", f"/v1/hosts/{host}/tenants/{name}")
            token = self.operator.create(f"/v1/tenants/{name}/tokens", role="admin")["token"]
            self.tenants[name] = self.operator.with_token(token)
        return self.tenants[name]

    def volume(self, name="disk", size=64 * MIB, tenant="acme", **fields):
        return Volume(self, self.tenant(tenant), tenant, name, size, **fields)

    def berthctl(self, *words, tenant="acme"):
        """Returns the command line, for the host h1 and with the operator's token."""
        return ["env", "BERTH_HOST=h1", daemons.program("berthctl"), "--api", self.api.address,
                "--token-file", self.api.token_file, "--tenant", tenant, *words]

    def map_with_berthctl(self, name, *options):
        node = kernel.run(*self.berthctl("volume", "map", name, *options)).strip()
        return kernel.Device(pathlib.Path(node).name)

    def await_log(self, text, count=1):
        daemons.wait_until(lambda: self.blockd.log().count(text) >= count, f"'{text}' in the log")

    def resources(self):
        """What berth-blockd holds, as the kernel counts it."""
        pid = self.blockd.process.pid
        threads = [int(task.name) for task in pathlib.Path(f"/proc/{pid}/task").iterdir()]
        counts = {}
        for kind in ("qp", "mr", "pd", "cq", "srq", "cm_id"):
            listed = json.loads(kernel.run("rdma", "-j", "resource", "show", kind))
            counts[kind] = len([item for item in listed if item.get("pid") in threads])
        counts["pinned_kib"] = self.blockd.memory_kib("VmPin")
        links = [os.path.realpath(path) for path in pathlib.Path(f"/proc/{pid}/fd").iterdir()]
        # The API's connections come and go.
        counts["descriptors"] = len([link for link in links if "socket:" not in link])
        return counts

    def await_resources(self, expected):
        with contextlib.suppress(AssertionError):
            daemons.wait_until(lambda: self.resources() == expected, "resources to return")
        assert self.resources() == expected
