"""Each operation makes what it needs, and can tell whether it has happened. Telling fails if it has
happened in part."""

import http.client

from api.cloud import TENANT, VOLUMES
from harness.contents import read, write
from harness.export import Export, errno_of
from harness.service import MIB

DATA = b"data" * 1024
CONTENTS = DATA + bytes(MIB - len(DATA))


class Operation:
    def __init__(self, service, number):
        self.service, self.name = service, f"new{number}"
        self.volume = service.volume(f"old{number}", MIB)
        self.client = self.volume.client
        write(self.volume, DATA)
        self.request = self.prepare()

    def attempt(self):
        """Returns whether the API has said that it succeeded."""
        try:
            return self.client.request(*self.request).status < 300
        except (OSError, http.client.HTTPException):
            return False

    def has_made(self, route, contents):
        response = self.client.request("GET", route)
        if response.status != 404:
            assert response.body["state"] == "available"
            assert self.service.blockd.stored(response.body["id"], 2 * MIB) == contents
        return response.status != 404

    def attachments(self):
        return self.client.items(f"{self.volume.route}/attachments")


class Create(Operation):
    def prepare(self):
        return "POST", VOLUMES, {"name": self.name, "size_bytes": MIB}

    def has_happened(self):
        return self.has_made(f"{VOLUMES}/{self.name}", bytes(MIB))


class Snapshot(Operation):
    def prepare(self):
        return "POST", f"{self.volume.route}/snapshots", {"name": self.name}

    def has_happened(self):
        return self.has_made(f"{TENANT}/snapshots/{self.name}", CONTENTS)


class Clone(Operation):
    """A thick one, which in a pool of files takes both a reflink and a copy."""

    def prepare(self):
        return "POST", VOLUMES, {"name": self.name, "source": {"volume": self.volume.id},
                                 "thick": True}

    def has_happened(self):
        return self.has_made(f"{VOLUMES}/{self.name}", CONTENTS)


class Grow(Operation):
    def prepare(self):
        return "PATCH", self.volume.route, {"size_bytes": 2 * MIB}

    def has_happened(self):
        size = self.client.get(self.volume.route)["size_bytes"]
        assert read(self.volume) == CONTENTS + bytes(size - MIB)
        return size == 2 * MIB


class RollBack(Operation):
    def prepare(self):
        self.client.create(f"{self.volume.route}/snapshots", name=self.name)
        write(self.volume, bytes(len(DATA)))
        return "POST", f"{self.volume.route}/rollback", {"snapshot": self.name}

    def has_happened(self):
        contents = read(self.volume)
        assert contents in (CONTENTS, bytes(MIB))
        return contents == CONTENTS


class Attach(Operation):
    def prepare(self):
        return "POST", f"{self.volume.route}/attachments", {"protocol": "nbd"}

    def has_happened(self):
        for each in self.attachments():
            body = self.client.get(f"{self.volume.route}/attachments/{each['id']}")
            handle = Export(self.volume, body, self.service.folder).connect()
            assert handle.pread(len(DATA), 0) == DATA
            handle.shutdown()
        return bool(self.attachments())


class Detach(Operation):
    def prepare(self):
        self.export = self.volume.export()
        return "DELETE", self.export.route

    def has_happened(self):
        is_fenced = bool(errno_of(lambda: self.export.connect().shutdown()))
        assert is_fenced == (not self.attachments())
        return is_fenced


class Delete(Operation):
    def prepare(self):
        return "DELETE", self.volume.route

    def has_happened(self):
        return not self.has_made(self.volume.route, CONTENTS)


OPERATIONS = [Create, Snapshot, Clone, Grow, RollBack, Attach, Detach, Delete]


def settle(service):
    """Waits for the reconciler, and checks the quotas and that nothing is left over."""
    operator = service.operator
    service.await_reconciler()
    volumes, snapshots = operator.items(VOLUMES), operator.items(f"{TENANT}/snapshots")
    usage = operator.get(f"{TENANT}/usage")
    assert (usage["volumes"], usage["snapshots"], usage["capacity_bytes"]) == (
        len(volumes), len(snapshots), sum(each["size_bytes"] for each in volumes + snapshots))
    assert len(operator.items(f"{TENANT}/sessions")) == sum(
        len(each["attachments"]) for each in volumes)
    assert service.blockd.files() == {each["id"] for each in volumes + snapshots}
    assert operator.expect(200, "POST", "/v1/checks")["findings"] == []


def verify_whole_or_absent(operation, has_succeeded):
    settle(operation.service)
    assert operation.has_happened() or not has_succeeded
    assert operation.attempt()
    settle(operation.service)
    assert operation.has_happened()
