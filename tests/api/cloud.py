"""A running Berth with one tenant, and shorthands for what most tests do to it."""

import subprocess

from api import contract
from harness.daemons import program, wait_until

MIB = 1 << 20
TENANT = "/v1/tenants/acme"
VOLUMES = f"{TENANT}/volumes"
SESSIONS = f"{TENANT}/sessions"
# For each placeholder of a path, something that does not exist.
MISSING = {"tenant": "nobody", "volume": "nothing", "host": "nowhere",
           "attachment": "att_" + "0" * 24, "session": "ses_" + "0" * 24,
           "token": "tok_" + "0" * 24, "policy": "none", "pool": "dry",
           "snapshot": "never", "node": "far", "id": "vol_" + "0" * 24}


def attachments_of(volume):
    return f"{VOLUMES}/{volume}/attachments"


def path_of(attachment):
    return "/v1/tenants/{tenant_id}/volumes/{volume_id}/attachments/{id}".format(**attachment)


class Cloud:
    def __init__(self, api, node):
        self.api, self.node = api, node
        self.operator = api.operator(contract.check)
        self.admin = self.add_tenant("acme")

    def client_for(self, owner_path, **fields):
        issued = self.operator.create(f"{owner_path}/tokens", **fields)
        return self.operator.with_token(issued["token"])

    def add_tenant(self, name):
        """Returns a client with the tenant's token."""
        self.operator.create("/v1/tenants", name=name)
        return self.client_for(f"/v1/tenants/{name}")

    def set_quota(self, **quota):
        return self.operator.expect(200, "PATCH", TENANT, {"quota": quota})

    def add_volume(self, name="disk", size_bytes=MIB, tenant="acme"):
        return self.operator.create(
            f"/v1/tenants/{tenant}/volumes", name=name, size_bytes=size_bytes)

    def attach(self, volume="disk", host="one", tenant="acme", **fields):
        return self.operator.create(
            f"/v1/tenants/{tenant}/volumes/{volume}/attachments", host=host, **fields)

    def berthctl(self, *words):
        return subprocess.run(
            [program("berthctl"), "--api", self.api.address, "--token-file", self.api.token_file,
             "--tenant", "acme", *words], capture_output=True, text=True)

    def restart_with(self, *arguments):
        self.api.command += arguments
        self.api.restart()

    def usage(self):
        usage = self.operator.get(f"{TENANT}/usage")
        return usage["volumes"], usage["capacity_bytes"]

    def sql(self, statement, *values):
        return self.api.catalog.sql(statement, *values)

    def settle(self):
        """Waits for the reconciler, and checks that the catalog and the fake node then agree."""
        wait_until(lambda: not self.sql("SELECT 1 FROM changes"), "the reconciler")
        for table in ("volumes", "sessions", "attachments"):
            ids = {row[0] for row in self.sql(f"SELECT id FROM {table}")}
            assert ids == set(getattr(self.node, table))
