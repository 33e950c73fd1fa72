"""Two berth-api instances on one PostgreSQL."""

import collections
import contextlib
import http.client
import shutil
import signal
import subprocess
import time

import psycopg2
import pytest

from api import contract
from api.cloud import TENANT, VOLUMES, Cloud, attachments_of
from api.fake_node import FakeNode
from harness.daemons import Api, free_port, freeze, wait_until
from harness.faults import WallClock
from harness.load import VerifiedLoad
from harness.postgres import Postgres, shared_server
from harness.service import MIB, Service
from harness.threads import at_once, in_background


def twin_of(api, folder, node_socket):
    twin = Api(folder / "twin", node_socket, catalog=api.catalog)
    twin.state_dir.mkdir(parents=True)
    shutil.copy(api.token_file, twin.token_file)
    return twin


@contextlib.contextmanager
def two_instances(folder, server):
    with Service(folder, folder / "pool", (), ["--nbd", f"127.0.0.1:{free_port()}"],
                 observer=contract.check, catalog=server.new_catalog()) as service:
        with twin_of(service.api, folder, service.blockd.socket) as service.twin:
            service.clients = [service.operator, service.twin.operator(contract.check)]
            service.tenant("acme")
            yield service


@pytest.fixture
def pair(folder):
    with two_instances(folder, shared_server()) as service:
        yield service


def race(pair, count, request_of):
    """Returns how often each status or code came."""
    responses = at_once(lambda i: pair.clients[i % 2].request(*request_of(i)), range(count))
    return collections.Counter(each.body.get("code", each.status) for each in responses)


@pytest.mark.parametrize("quota", [{"volumes": 7}, {"capacity_bytes": 7 * MIB}])
def test_racing_creates_pass_no_quota(pair, quota):
    pair.operator.expect(200, "PATCH", TENANT, {"quota": quota})
    assert race(pair, 40, lambda i: ("POST", VOLUMES, {"name": f"v{i}", "size_bytes": MIB})) == {
        201: 7, "quota_exceeded": 33}
    assert len(list(pair.blockd.pool.glob("vol_*"))) == 7
    assert pair.clients[1].expect(200, "POST", "/v1/checks")["findings"] == []


def test_racing_creates_of_one_name_make_one_volume(pair):
    assert race(pair, 20, lambda i: ("POST", VOLUMES, {"name": "v", "size_bytes": MIB})) == {
        201: 1, 200: 19}


def test_racing_creates_of_a_tenant_agree_while_its_defaults_change(pair):
    def request(number):
        if number % 3:
            return "POST", "/v1/tenants", {"name": "new"}
        return "PATCH", "/v1/tenant-defaults", {"quota": {"volumes": number}}

    assert race(pair, 30, request) == {201: 1, 200: 29}
    pair.clients[0].expect(200, "PATCH", "/v1/tenant-defaults", {"quota": {"volumes": 77}})
    assert pair.clients[1].create("/v1/tenants", name="last")["quota"]["volumes"] == 77


def test_racing_attaches_give_no_volume_two_writers(pair):
    for name in "abcde":
        pair.volume(name, MIB)
    assert race(pair, 40, lambda i: (
        "POST", attachments_of("abcde"[i % 5]), {"protocol": "nbd", "name": f"n{i}"})) == {
        201: 5, "writer_conflict": 35}
    assert [len(each["attachments"]) for each in pair.operator.items(VOLUMES)] == [1] * 5


def keep_creating(client, prefix, made, until):
    """Notes the volumes whose creation has been answered."""
    while not until():
        name = f"{prefix}{len(made)}"
        with contextlib.suppress(OSError, http.client.HTTPException):
            response = client.request("POST", VOLUMES, {"name": name, "size_bytes": MIB})
            assert response.status in (200, 201, 503), response
            made += [response.body["id"]] if response.status < 300 else []


@contextlib.contextmanager
def creating(pair):
    """Gives a function that waits for more volumes from the given instances."""
    made, is_over = ([], []), []
    futures = [in_background(keep_creating, pair.clients[i], "ab"[i], made[i], lambda: is_over)
               for i in (0, 1)]

    def await_more(*instances):
        for i in instances:
            target = len(made[i]) + 5
            wait_until(lambda: len(made[i]) >= target or futures[i].done(), "more volumes")

    try:
        yield await_more
    finally:
        is_over.append(True)
    for future in futures:
        future.result()
    pair.await_reconciler()
    listed = {each["id"] for each in pair.clients[1].items(VOLUMES) if each["state"] == "available"}
    assert {*made[0], *made[1]} <= listed == {path.name for path in pair.blockd.pool.glob("vol_*")}
    assert pair.clients[1].expect(200, "POST", "/v1/checks")["findings"] == []


def test_killing_an_instance_loses_nothing_and_disturbs_no_io(pair):
    with VerifiedLoad(pair.volume().export()), creating(pair) as await_more:
        for _ in range(3):
            await_more(0, 1)
            pair.api.kill()
            await_more(1)
            pair.api.start()
        await_more(0)
        pair.api.kill()


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGQUIT], ids=["stop", "crash"])
def test_restarting_the_database_loses_nothing_and_disturbs_no_io(folder, stop_signal):
    with Postgres() as server, two_instances(folder, server) as pair:
        with VerifiedLoad(pair.volume().export()) as load, creating(pair) as await_more:
            await_more(0, 1)
            server.stop(stop_signal)
            for client in pair.clients:
                client.refused(503, "catalog_unavailable", "GET", VOLUMES)
                client.refused(503, "catalog_unavailable", "GET", "/readyz")
            load.await_progress()
            server.start()
            await_more(0, 1)


def test_an_instance_that_freezes_in_a_transaction_is_dropped(pair):
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND database = (SELECT oid FROM" \
              " pg_database WHERE datname = current_database()) AND locktype = 'relation'"
    with contextlib.closing(psycopg2.connect(pair.api.catalog.uri)) as db:
        db.cursor().execute("LOCK TABLE hosts")
        answer = in_background(pair.operator.request, "POST", "/v1/hosts", {"name": "late"})
        wait_until(lambda: pair.sql(waiting), "the request to wait")
        freeze(pair.api.process)
    try:
        pair.clients[1].create("/v1/hosts", name="late")
    finally:
        pair.api.process.send_signal(signal.SIGCONT)
    assert answer.result().body["code"] == "catalog_unavailable"
    pair.operator.get("/v1/hosts/late")


def test_a_database_that_goes_back_in_time_under_running_instances_is_noticed(pair):
    old = pair.api.catalog.save()
    volume = pair.volume()
    pair.api.catalog.put_back(old)
    for client in pair.clients:
        wait_until(lambda: client.request("DELETE", volume.route).body["code"]
                   != "catalog_unavailable", "the database")
        client.refused(503, "catalog_mismatch", "DELETE", volume.route)
    assert pair.clients[1].expect(200, "POST", "/v1/adoptions")["added"] == 1
    assert pair.operator.get(volume.route)["id"] == volume.id


def test_an_instance_with_another_token_does_not_revoke_the_operators(pair):
    stranger = Api(pair.folder / "third", pair.blockd.socket, catalog=pair.api.catalog)
    result = subprocess.run(stranger.command, capture_output=True, text=True)
    assert result.returncode == 1 and "copy its file" in result.stderr
    pair.operator.get(TENANT)


def test_an_older_instance_stops_once_the_tables_have_been_upgraded(pair):
    pair.sql("UPDATE berth_version SET version = version + 1")
    pair.operator.refused(503, "catalog_unavailable", "POST", "/v1/hosts", {"name": "new"})
    assert "run a newer Berth" in pair.api.log()


@pytest.fixture
def rig(folder):
    """With a fake node."""
    catalog = shared_server().new_catalog()
    with FakeNode(folder) as node, Api(folder, node.socket, catalog=catalog) as api:
        with twin_of(api, folder, node.socket) as twin:
            cloud = Cloud(api, node)
            cloud.twin = twin.operator(contract.check)
            yield cloud
            node.clear_faults()


def test_a_change_is_left_to_its_instance_until_that_is_gone(rig):
    rig.add_volume()
    rig.add_volume("marker")
    held = rig.node.fail("credential", "hold")
    in_background(rig.attach)
    held.wait()
    # The twin's reconciler takes the oldest change first, so by then it has passed the attachment.
    lost = rig.node.fail("delete volumes", "lose")
    rig.twin.expect(503, "DELETE", f"{VOLUMES}/marker")
    lost.clear()
    wait_until(lambda: len(rig.node.volumes) == 1, "the twin's reconciler")
    assert rig.node.attachments == {}

    rig.api.kill()
    wait_until(lambda: [each["state"] for each in rig.twin.items(attachments_of("disk"))]
               == ["attached"], "the twin to take over")


def test_maintenance_runs_on_one_instance_at_a_time(rig):
    held = rig.node.fail("backup", "hold")
    first = in_background(rig.operator.request, "POST", "/v1/backups")
    held.wait()
    rig.twin.refused(409, "operation_in_progress", "POST", "/v1/backups")
    held.clear()
    assert first.result().status == 200
    rig.twin.expect(200, "POST", "/v1/backups")


@pytest.mark.parametrize("seconds", [200, 3 * 86400])
def test_a_clock_that_is_ahead_of_a_running_instance_shows_no_downtime(folder, seconds):
    began = time.monotonic()
    with Service(folder, folder / "pool", (), [], catalog=shared_server().new_catalog()) as service:
        service.tenant("acme")
        service.operator.expect(201, "POST", VOLUMES, {"name": "billed", "size_bytes": MIB})
        service.api.await_log("is the leader")
        twin = twin_of(service.api, folder, service.blockd.socket)
        WallClock(twin).shift(seconds)
        with twin:
            assert service.sql("SELECT downtime_us FROM catalog") == [(None,)]
            byte_hours = twin.operator().get(f"{TENANT}/metering")["volume_byte_hours"]
            assert byte_hours * 3600 / MIB < time.monotonic() - began
