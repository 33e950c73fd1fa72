"""Whatever one tenant asks for, the API goes on serving the others, the hosts and the operator."""

import contextlib
import socket
import statistics
import subprocess

import pytest

from api.cloud import MIB, TENANT, VOLUMES, Cloud
from api.fake_node import FakeNode, SlowNode
from api.flood import HUNG_UP, Flood, encode, large_labels, relabel
from api.monitoring import Scrape
from harness import rest
from harness.daemons import PATIENCE_SECONDS, Api, Blockd, free_port, program, wait_until
from harness.sockets import allow_many_descriptors, is_readable
from harness.supervisor import Supervisor
from harness.threads import in_background

DISK = f"{VOLUMES}/disk"
THEIRS = "/v1/tenants/rival/volumes"
CONNECTIONS, OPEN, UNDER_WAY = 1024, 256, 32


@pytest.fixture
def plain(folder):
    """Both real daemons with their default settings, a neighbour, and a watchdog."""
    node = Blockd(folder, arguments=["--nbd", f"unix:{folder}/nbd.sock"])
    api = Api(folder, node.socket)
    supervisor = Supervisor(folder, api)
    with node, api:
        cloud = Cloud(api, node)
        cloud.supervisor, cloud.rival = supervisor, cloud.add_tenant("rival")
        cloud.add_volume()
        cloud.add_volume(tenant="rival")
        yield cloud


@pytest.fixture
def connect():
    allow_many_descriptors()
    with contextlib.ExitStack() as streams:
        def open_one(address, request=b""):
            stream = streams.enter_context(rest.connect(address))
            stream.sendall(request)
            return stream
        yield open_one


def await_requests(cloud, under_way, waiting):
    def counts():
        scrape = Scrape(cloud.operator)
        return [scrape.value(f"berth_api_{kind}_requests", callers="tenants")
                for kind in ("open", "waiting")]

    wait_until(lambda: counts() == [under_way + waiting, waiting], "the tenants' requests")


def read_answer(stream):
    answer = b""
    while not answer.endswith(b"}\n"):
        piece = stream.recv(4096)
        assert piece, "the server has hung up"
        answer += piece
    return answer


def creates(client, tenant, count):
    return [encode(client.token, "POST", f"/v1/tenants/{tenant}/volumes",
                   {"name": f"v{number}", "size_bytes": MIB}) for number in range(count)]


@pytest.mark.invariant(9)
def test_a_neighbour_goes_ahead_of_a_flood_of_large_pages_and_the_watchdog_is_fed(plain):
    relabel(plain.admin, DISK, 1000)
    page = encode(plain.admin.token, "GET", f"{TENANT}/audit?page_size=1000")
    with Flood(plain.api.address, [page], 64) as flood:
        def pages_during(*request):
            before = flood.statuses[200]
            plain.rival.expect(*request)
            return flood.statuses[200] - before

        flood.await_answers(200, 2)
        gets = [pages_during(200, "GET", f"{THEIRS}/disk") for _ in range(5)]
        attaches = [pages_during(201, "POST", f"{THEIRS}/disk/attachments",
                                 {"protocol": "nbd", "mode": "ro", "name": f"n{number}"})
                    for number in range(5)]
        plain.supervisor.await_feeding(2)
    # In the order of arrival, each would have come after a page for every connection.
    assert statistics.median(gets) < 16 and statistics.median(attaches) < 16
    assert "is stuck" not in plain.api.log()


@pytest.mark.invariant(9)
def test_polling_a_frozen_node_leaves_connections_to_everyone_else(plain):
    plain.operator.create("/v1/hosts", name="one")
    host = plain.client_for("/v1/hosts/one")
    poll = encode(plain.admin.token, "GET", DISK)
    with contextlib.ExitStack() as stack:
        with plain.node.frozen():
            flood = stack.enter_context(Flood(plain.api.address, [poll], CONNECTIONS + 50))
            flood.await_answers(HUNG_UP, 50)
            for _ in range(5):
                assert len(plain.rival.items(THEIRS)) == 1
                assert host.items("/v1/hosts/one/attachments") == []
                plain.client_for("/v1/tenants/rival")
            assert flood.statuses[429]
        flood.await_answers(200, 1)
        assert plain.rival.get(f"{THEIRS}/disk")["health"] == "ok"
    await_requests(plain, 0, 0)


def test_a_burst_waits_its_turn_and_only_the_excess_is_told_to_repeat(rig, connect):
    rival = rig.add_tenant("rival")
    rig.add_volume(tenant="rival")
    rig.attach(tenant="rival")
    fault = rig.node.fail("create volumes", "hold")
    burst = [connect(rig.api.address, each) for each in creates(rig.admin, "acme", OPEN)]
    await_requests(rig, UNDER_WAY, OPEN - UNDER_WAY)

    refusal = rig.admin.request("GET", VOLUMES)
    assert (refusal.body["code"], refusal.headers["Retry-After"]) == ("rate_limited", "1")
    assert "too many requests open" in refusal.body["detail"]
    rival.delete(f"{THEIRS}/disk/attachments")
    with subprocess.Popen([program("berthctl"), "--api", rig.api.address, "--tenant", "acme",
                           "volume", "list"], env={"BERTH_TOKEN": rig.admin.token}) as berthctl:
        wait_until(lambda: len(rig.operator.items(f"{TENANT}/audit?outcome=refused")) > 1,
                   "berthctl to be refused")
        assert rig.node.steps.count("create volumes") <= 1 + UNDER_WAY
        fault.clear()
        assert berthctl.wait(PATIENCE_SECONDS) == 0
    assert {stream.recv(12) for stream in burst} == {b"HTTP/1.1 201"}


def test_stalled_changes_of_many_tenants_leave_room_for_reads_and_for_others(rig, connect):
    louds = {f"loud{number}": rig.add_tenant(f"loud{number}") for number in range(6)}
    rig.add_volume()
    rig.attach()
    host = rig.client_for("/v1/hosts/one")
    rig.node.fail("create volumes", "hold")
    for name, client in list(louds.items())[1:]:
        for each in creates(client, name, OPEN + 1):
            connect(rig.api.address, each)
        wait_until(lambda: rig.operator.items(f"/v1/tenants/{name}/audit?outcome=refused"), name)
    for each in creates(louds["loud0"], "loud0", 2):
        connect(rig.api.address, each)

    assert louds["loud0"].get("/v1/tenants/loud0")["name"] == "loud0"
    assert len(host.items("/v1/hosts/one/attachments")) == 1
    rig.admin.delete(f"{DISK}/attachments")
    assert Scrape(rig.operator).value("berth_api_open_requests", callers="tenants") <= 576


def test_answers_that_are_not_read_hold_only_their_own_tenants_slots(plain, connect):
    relabel(plain.admin, DISK, 200)
    page = encode(plain.admin.token, "GET", f"{TENANT}/audit?page_size=1000")
    unread = [connect(plain.api.address, page) for _ in range(UNDER_WAY + 8)]
    wait_until(lambda: sum(map(is_readable, unread)) >= UNDER_WAY, "the answers to begin")
    await_requests(plain, UNDER_WAY, 8)
    assert len(plain.rival.items(THEIRS)) == 1
    for stream in unread:
        stream.close()
    await_requests(plain, 0, 0)


@pytest.mark.parametrize("is_anonymous", [False, True])
def test_whoever_has_most_idle_connections_makes_room(folder, connect, is_anonymous):
    """A tenant is known even at its neighbour's address. Of a silent client, only that is known."""
    def used_by(client, tenant):
        stream = connect(api.address, encode(client.token, "GET", f"/v1/tenants/{tenant}"))
        read_answer(stream)
        return stream

    def silent():
        return streams.enter_context(
            socket.create_connection(api.address.split(":"), source_address=("127.0.0.2", 0)))

    api = Api(folder, None, f"127.0.0.1:{free_port()}")
    with api, contextlib.ExitStack() as streams:
        cloud = Cloud(api, None)
        rival = cloud.add_tenant("rival")
        kept = [used_by(rival, "rival"), connect(api.address)]
        # Any connection ends after 10 s of idleness, so the hoard is built in few, cheap steps.
        hoard, cheap = [], encode(cloud.admin.token, "GET", "/v1/qos-policies")
        while len(hoard) < CONNECTIONS:
            batch = [silent() if is_anonymous else connect(api.address, cheap) for _ in range(32)]
            for stream in () if is_anonymous else batch:
                read_answer(stream)
            hoard += batch
        assert rival.items(THEIRS) == []
        assert any(map(is_readable, hoard[:32]))
        assert not any(map(is_readable, [*kept, hoard[-1]]))
        assert Scrape(cloud.operator).value("berth_api_evicted_connections_total") >= 3


def test_polls_share_calls_to_the_node_and_none_gets_an_answer_older_than_itself(folder, connect):
    with SlowNode(folder) as node, Api(folder, node.socket) as api:
        cloud = Cloud(api, node)
        volume = cloud.add_volume()
        node.answers.clear()
        node.asked = 0
        early = in_background(cloud.operator.get, DISK)
        wait_until(lambda: node.asked, "the call")
        node.ailing_volumes = {volume["id"]: "stalled"}
        late = [connect(api.address, encode(cloud.admin.token, "GET", DISK)) for _ in range(20)]
        assert cloud.admin.items(VOLUMES)
        assert node.asked == 1
        node.answers.set()
        early.result()
        assert all(b'"health": "stalled"' in read_answer(stream) for stream in late)


def test_a_page_of_large_items_ends_early_and_the_next_goes_on(rig):
    labels = large_labels(0, count=14)
    rig.operator.create(VOLUMES, name="v", size_bytes=MIB, **labels)
    columns = "kind, tenant_id, node_id, pool, size_bytes, thick, state, created_at, qos, labels"
    rig.sql("WITH RECURSIVE n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < 499)"
            f" INSERT INTO volumes (id, name, {columns})"
            f" SELECT 'vol_{0:021}' || i, 'v' || i, {columns} FROM volumes, n")
    rig.admin.observer = None
    page = rig.admin.request("GET", f"{VOLUMES}?page_size=1000")
    assert 0.9 * MIB < int(page.headers["Content-Length"]) < 1.1 * MIB
    assert [each["name"] for each in rig.admin.items(VOLUMES, 1000)] == [
        "v", *(f"v{number}" for number in range(100, 500))]


def test_a_page_of_volumes_with_many_attachments_ends_early(rig):
    names = [f"v{number}" for number in range(10)]
    for name in names:
        rig.add_volume(name)
        rig.attach(name, protocol="nbd", mode="ro")
    columns = "volume_id, session_id, protocol, mode, state, created_at"
    rig.sql("WITH RECURSIVE n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < 354)"
            f" INSERT INTO attachments (id, name, device_id, {columns})"
            f" SELECT 'att_' || i || substr(id, 5, 21), 'n' || i, 1000 + i, {columns}"
            " FROM attachments, n")
    rig.admin.observer = None
    assert len(rig.admin.get(VOLUMES)["items"]) == 5
    assert [(each["name"], len(each["attachments"])) for each in rig.admin.items(VOLUMES)] == [
        (name, 256) for name in names]


def test_a_flood_uses_up_only_its_own_lines_in_the_log(plain):
    plain.operator.expect(200, "PATCH", TENANT, {"requests_per_second": 100_000})
    missing = encode(plain.admin.token, "GET", f"{VOLUMES}/missing")
    with Flood(plain.api.address, [missing], 4) as flood:
        wait_until(lambda: flood.statuses[404] > plain.api.log().count("not_found") + 100,
                   "lines to be left out")
        refusal = plain.rival.request("DELETE", "/v1/tenants/rival")
    assert refusal.headers["X-Request-Id"] in plain.api.log()
    assert plain.api.log().count("not_found") >= 1000
    assert plain.sql("SELECT count(*) FROM audit WHERE status = 404")[0][0] >= flood.statuses[404]


def test_the_reconciler_lets_a_neighbours_change_overtake_a_backlog(rig):
    rig.add_tenant("rival")
    backlog = [rig.add_volume(f"v{number}")["id"] for number in range(70)]
    theirs = rig.add_volume(tenant="rival")["id"]
    rig.node.stop()
    for path in [*(f"{VOLUMES}/{each}" for each in backlog), f"{THEIRS}/disk"]:
        rig.operator.expect(503, "DELETE", path)
    rig.api.stop()
    rig.node.start()
    rig.api.start()
    rig.api.await_log("completed the deletion", 71)
    log = rig.api.log()
    assert log.index(f"deletion of {theirs}") < log.index(f"deletion of {backlog[40]}")


class EndlessCopies(FakeNode):
    """Each chunk of a move covers one more byte."""

    def __init__(self, folder):
        super().__init__(folder)
        self.pools, self.copied = ["default", "other"], set()

    def serve(self, method, path, text):
        if path.startswith("/v1/moves/"):
            return {}
        if not path.startswith("/v1/parcels/"):
            return super().serve(method, path, text)
        volume_id, offset = path.removeprefix("/v1/parcels/").split("?offset=")
        self.copied.add(volume_id)
        return (int(offset) + 1).to_bytes(8, "little")


def test_long_moves_that_have_all_slots_give_way_to_another_tenants(folder):
    def begin_move(tenant, name):
        volume = cloud.add_volume(name, 1024 * MIB, tenant)
        cloud.operator.expect(202, "POST", f"/v1/tenants/{tenant}/volumes/{name}/move",
                              {"pool": "other"})
        return volume["id"]

    with EndlessCopies(folder) as node, Api(folder, node.socket) as api:
        cloud = Cloud(api, node)
        for tenant in ("one", "two"):
            cloud.add_tenant(tenant)
            for number in range(4):
                begin_move(tenant, f"v{number}")
        wait_until(lambda: len(node.copied) == 8, "all slots to be taken")
        late = begin_move("acme", "disk")
        wait_until(lambda: late in node.copied, "the late move to get a slot")
