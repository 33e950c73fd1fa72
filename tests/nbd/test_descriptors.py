"""A tenant stops attaching volumes before the node runs out of file descriptors."""

import itertools

import pytest

from harness.contents import read, write
from harness.export import Export
from harness.service import MIB

pytestmark = [pytest.mark.invariant(9), pytest.mark.own_pools]
LIMIT = 256
# Volumes get half of so low a limit, one tenant three quarters of that, and each volume takes two.
FIRST_TENANTS_VOLUMES = LIMIT // 2 * 3 // 4 // 2


def restart_with_limit(service, limit):
    command = service.blockd.command
    command[:] = ["prlimit", f"--nofile={limit}", *command[2 if command[0] == "prlimit" else 0:]]
    service.restart()


@pytest.fixture
def service(start):
    service = start("unix", ["--workers", 2])
    restart_with_limit(service, LIMIT)
    return service


def attach_all_it_can(service, tenant):
    """Returns the exports, and the volume that was refused."""
    exports = []
    for number in itertools.count():
        volume = service.volume(f"disk{number}", MIB, tenant)
        answer = volume.client.request("POST", f"{volume.route}/attachments", {"protocol": "nbd"})
        if answer.status != 201:
            assert (answer.status, answer.body["code"]) == (409, "limit_reached")
            assert "file descriptors" in answer.body["detail"]
            return exports, volume
        exports.append(Export(volume, answer.body, service.folder))


def test_greedy_tenants_leave_descriptors_for_the_next_and_for_the_node(service):
    counts = [len(attach_all_it_can(service, f"greedy{number}")[0]) for number in range(4)]
    assert counts[0] == FIRST_TENANTS_VOLUMES and all(counts)
    late = service.volume(size=MIB, tenant="late")
    write(late, b"x" * MIB)
    assert read(late) == b"x" * MIB
    assert "Too many open files" not in service.blockd.log()
    assert f"a limit of {LIMIT} file descriptors" in service.blockd.log()


def test_only_a_volume_that_is_not_open_needs_room_and_a_detach_makes_some(service):
    exports, refused = attach_all_it_can(service, "acme")
    assert refused.client.get(refused.route)["attachments"] == []
    reader = exports[0].volume.export(mode="ro")
    exports[0].detach()
    refused.client.refused(409, "limit_reached", "POST", f"{refused.route}/attachments",
                           {"protocol": "nbd"})
    reader.detach()
    assert refused.export().connect().pread(512, 0) == bytes(512)


def test_what_was_attached_opens_after_a_restart_with_a_lower_limit_and_counts(service):
    exports, refused = attach_all_it_can(service, "acme")
    restart_with_limit(service, LIMIT * 3 // 4)
    for export in exports:
        assert export.connect().pread(512, 0) == bytes(512)
    exports[0].detach()
    refused.client.refused(409, "limit_reached", "POST", f"{refused.route}/attachments",
                           {"protocol": "nbd"})
