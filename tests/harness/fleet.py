"""A berth-api with storage nodes that have joined it."""

import contextlib
import json
import os
import sqlite3
import subprocess

from harness import daemons, rest
from harness.relay import Relay
from harness.service import Service, Volume, unmap_all


class Node(daemons.Blockd):
    def __init__(self, fleet, name, rdma, arguments, pool=None):
        self.fleet, self.label, self.port = fleet, name, daemons.free_port()
        super().__init__(fleet.folder / name, rdma, pool,
                         arguments=["--nbd", f"127.0.0.1:{daemons.free_port()}", *arguments])
        self.route = f"/v1/nodes/{name}"
        self.id = self.relay = None

    def join(self, *options, token=None):
        """As an operator does it."""
        token = token or self.fleet.operator.create("/v1/tokens", role="join")["token"]
        return subprocess.run(
            [daemons.program("berthctl"), "--api", self.fleet.api.address, "node", "join",
             self.label, "--address", f"127.0.0.1:{self.port}", "--control", self.socket, *options],
            env=os.environ | {"BERTH_TOKEN": token}, capture_output=True, text=True)

    def status(self):
        return rest.Client(self.address).get("/v1/node")

    def add_relay(self):
        """From now on, berth-api reaches it through a relay that can be cut."""
        self.relay = self.fleet.enter_context(Relay(self.port))
        self.fleet.operator.expect(200, "POST", "/v1/nodes", {
            "id": self.id, "pin": self.status()["pin"], "name": self.label,
            "address": self.relay.address})
        return self.relay

    def show(self):
        return self.fleet.operator.get(f"/v1/nodes/{self.id}")

    def await_health(self, health):
        daemons.wait_until(lambda: self.show()["health"] == health, f"{self.label} to be {health}")

    def set_state(self, state):
        self.fleet.operator.expect(200, "PATCH", self.route, {"state": state})

    def stored_share(self):
        """Of its only tenant."""
        with contextlib.closing(sqlite3.connect(self.state_dir / "node.db", timeout=60)) as db:
            return json.loads(db.execute("SELECT share FROM tenants").fetchone()[0] or "null")


class Fleet(Service):
    """By default no node is given up within a test, however slow the machine is."""

    def __init__(self, folder, observer=None, catalog=None, timeout="600s"):
        contextlib.ExitStack.__init__(self)
        self.folder, self.observer, self.tenants, self.nodes = folder, observer, {}, []
        self.api = daemons.Api(folder, None, catalog=catalog, arguments=["--node-timeout", timeout])

    def __enter__(self):
        self.enter_context(self.api)
        self.operator = self.api.operator(self.observer)
        return self

    def __exit__(self, *failure):
        if os.environ.get("IN_LAB"):
            self.callback(unmap_all)
        return super().__exit__(*failure)

    @property
    def blockd(self):
        return self.nodes[0]

    def add_node(self, *options, rdma=(), arguments=(), pool=None):
        node = self.enter_context(Node(self, f"n{len(self.nodes) + 1}", rdma, arguments, pool))
        joined = node.join(*options)
        assert joined.returncode == 0, joined.stderr
        node.id = node.status()["id"]
        self.nodes.append(node)
        if pool:
            self.await_pool(f"?node={node.id}")
        return node

    def add_nodes(self, count, **options):
        return [self.add_node(**options) for _ in range(count)]

    def volume_on(self, node, name="disk", size=64 << 20, tenant="acme", **fields):
        self.tenant(tenant)
        volume = Volume(self, self.operator, tenant, name, size, node=node.id, **fields)
        volume.node, volume.file = node, None if node.disk else node.pool / volume.id
        return volume

    def node_of(self, volume):
        node_id = self.operator.get(volume.route)["node_id"]
        return next(node for node in self.nodes if node.id == node_id)

    def check(self, **fields):
        report = self.operator.expect(200, "POST", "/v1/checks", fields)
        return sorted(finding["kind"] for finding in report["findings"])
