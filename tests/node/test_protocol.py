"""berth-blockd keeps its own rules, whatever the catalog sends and in whatever order."""

import fcntl

import pytest

from harness.daemons import Blockd, wait_until
from harness.rest import Client


def make_id(kind, number=0):
    return f"{kind}_{number:024x}"


VOLUME, SESSION = f"/v1/volumes/{make_id('vol')}", f"/v1/sessions/{make_id('ses')}"
VOLUME_FIELDS = {"pool": "default", "size_bytes": 1 << 20}


class Node:
    def __init__(self, daemon):
        self.daemon, self.client = daemon, Client(daemon.address)
        self.file = daemon.pool / make_id("vol")

    def put(self, route, generation, **fields):
        """Returns the problem's code, or None. It sees a copy through, as the catalog does."""
        body = {"epoch": make_id("epo"), "generation": generation, "horizon": 1, **fields}
        answer = wait_until(lambda: (got := self.client.request("PUT", route, body)).status != 202
                            and got, "the copy")
        return answer.body.get("code")

    def attach(self, number, mode, **fields):
        fields = {"session": make_id("ses"), "volume": make_id("vol"), "device_id": number} | fields
        return self.put(f"/v1/attachments/{make_id('att', number)}", 10, mode=mode, **fields)

    def detach(self, number):
        return self.put(f"/v1/attachments/{make_id('att', number)}", 11, deleted=True)


@pytest.fixture
def node(folder):
    with Blockd(folder) as daemon:
        node = Node(daemon)
        assert node.put(VOLUME, 1, **VOLUME_FIELDS) is None
        assert node.put(SESSION, 2, tenant=make_id("ten")) is None
        yield node


def test_a_repeat_keeps_the_data_and_a_difference_is_refused(node):
    assert (node.file.stat().st_size, node.file.stat().st_blocks) == (1 << 20, 0)
    with node.file.open("r+b") as file:
        file.write(b"data")
    assert node.put(VOLUME, 1, **VOLUME_FIELDS) is None
    assert node.put(VOLUME, 3, pool="default", size_bytes=4096) is None
    assert node.put(VOLUME, 3, **VOLUME_FIELDS, thick=True) == "conflict"
    assert node.put(SESSION, 3, tenant=make_id("ten", 1)) == "conflict"
    assert node.file.read_bytes() == b"data".ljust(1 << 20, b"\0")


def test_a_late_message_brings_nothing_back_even_after_its_tombstone_is_dropped(node):
    assert node.put(VOLUME, 5, deleted=True) is None
    assert node.put(VOLUME, 1, **VOLUME_FIELDS) == "stale_generation"
    assert node.put(SESSION, 9, horizon=9, deleted=True) is None
    node.daemon.restart()
    assert node.put(VOLUME, 1, **VOLUME_FIELDS) == "stale_generation"
    assert node.put(VOLUME, 5, deleted=True) is None
    assert not node.file.exists()


def test_another_catalog_can_delete_nothing(node):
    assert node.put(VOLUME, 99, epoch=make_id("epo", 1), deleted=True) == "epoch_mismatch"
    assert node.file.exists()


def test_writers_are_counted_across_a_restart(node):
    assert node.attach(1, "rw") is None
    node.daemon.restart()
    assert node.attach(2, "rw") == "conflict"
    assert node.attach(2, "migration") is None
    assert node.attach(3, "migration") == "conflict"
    assert node.attach(3, "ro") is None
    assert node.attach(4, "ro", device_id=1) == "conflict"
    assert node.detach(1) is node.detach(2) is None
    assert node.attach(1, "rw") == "stale_generation"
    assert node.attach(5, "rw") is None


def test_two_writers_may_arrive_in_either_order(node):
    assert node.attach(2, "migration") is None
    assert node.attach(1, "rw") is None
    assert node.attach(3, "migration") == node.attach(3, "rw") == "conflict"
    assert node.detach(2) is None
    assert node.attach(4, "rw") == "conflict"


def test_what_has_attachments_cannot_be_deleted(node):
    assert node.attach(1, "ro") is None
    assert node.put(VOLUME, 20, deleted=True) == node.put(SESSION, 21, deleted=True) == "in_use"
    assert node.file.exists()


def test_unknown_objects_and_bad_ids_are_refused(node):
    assert node.attach(1, "rw", volume=make_id("vol", 1)) == "not_found"
    assert node.attach(1, "rw", session=make_id("ses", 1)) == "not_found"
    assert node.put(f"/v1/volumes/{make_id('vol', 1)}", 5, pool="x", size_bytes=4096) == "not_found"
    assert node.put("/v1/volumes/berth-pool", 5, deleted=True) == "invalid_request"
    assert node.attach(1, "rw") is None


def test_a_credential_is_the_same_after_a_restart_and_is_stored_nowhere(node):
    route = f"{SESSION}/credential"
    first = node.client.expect(200, "POST", route, {})
    node.daemon.restart()
    assert node.client.expect(200, "POST", route, {}) == first
    proof = first["name"].rsplit("-")[-1].encode()
    for path in (*node.daemon.state_dir.iterdir(), node.daemon.log_path):
        assert proof not in path.read_bytes()


def test_the_status_tells_how_far_the_catalog_had_got(node):
    status = node.client.get("/v1/node")
    assert (status["epoch"], status["generation"]) == (make_id("epo"), 2)


def test_no_fence_is_confirmed_while_a_killed_server_may_still_write(node):
    assert node.attach(1, "rw") is None
    with node.file.open() as leftover:
        with pytest.raises(BlockingIOError):
            fcntl.flock(leftover, fcntl.LOCK_EX | fcntl.LOCK_NB)
        node.daemon.kill()
        # IO in the kernel keeps its file, and so the lock, in the same way.
        fcntl.flock(leftover, fcntl.LOCK_EX)
        node.daemon.start()
        assert node.detach(1) == "busy"
        assert node.attach(2, "rw") == "conflict"
    assert node.detach(1) is None
    assert node.attach(2, "rw") is None


def test_a_rollback_happens_once_and_never_under_an_attachment(node):
    source = make_id("snp")
    assert node.put(f"/v1/snapshots/{source}", 3, **VOLUME_FIELDS, source=make_id("vol")) is None
    for generation, left in [(4, bytes(4)), (5, b"data")]:
        with node.file.open("r+b") as file:
            file.write(b"data")
        assert node.put(VOLUME, generation, **VOLUME_FIELDS, source=source, revision=1) is None
        assert node.file.read_bytes()[:4] == left
    assert node.attach(1, "ro") is None
    assert node.put(VOLUME, 12, **VOLUME_FIELDS, source=source, revision=2) == "in_use"
    assert node.attach(2, "ro", volume=source) == "invalid_request"


def test_a_catalog_from_before_an_adoption_is_shut_out(node):
    node.client.expect(200, "POST", "/v1/restores", {"epoch": make_id("epo"), "restores": 1})
    assert node.put(VOLUME, 99, deleted=True) == "not_adopted" and node.file.exists()
    assert node.put(VOLUME, 5, restores=1, deleted=True) is None


def test_an_attachment_that_a_client_may_be_using_passes_the_tenants_share(node):
    node.daemon.command[:0] = ["prlimit", "--nofile=128"]
    node.daemon.restart()

    def attach(number, **fields):
        volume = make_id("vol", number)
        assert node.put(f"/v1/volumes/{volume}", 3, **VOLUME_FIELDS) is None
        return node.attach(number, "rw", volume=volume, **fields)

    assert [attach(number) for number in range(1, 26)] == [None] * 24 + ["limit_reached"]
    assert attach(25, term=3) == "limit_reached"
    assert attach(25, confirmed=True) is None
