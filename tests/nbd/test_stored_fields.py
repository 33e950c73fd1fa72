"""Every stored field survives a backup, a restore and an adoption.

The columns come from the catalog's database. So a new column fails these tests until `populate` or
`begin_work` gives it a value, and until an adoption brings it back or NOT_ADOPTED says why not."""

import shutil

import pytest

from api.cloud import TENANT, VOLUMES
from api.fake_node import NVME_LISTENER, Relay
from harness.backups import adopt, back_up, restore, restore_catalog
from harness.catalog import SqliteCatalog
from harness.contents import await_available, clone, snapshot, write
from harness.daemons import free_port, wait_until
from harness.faults import WallClock
from harness.service import MIB, NVME, Service, Volume

pytestmark = [pytest.mark.any_catalog, pytest.mark.own_pools]

TABLES = ("tenants", "volumes", "qos_policies", "pool_capacities", "sessions", "attachments",
          "hosts", "host_tenants")

NOT_ADOPTED = {
    "tenants.unbalanced": "work under way: asks for new shares, which an adoption makes anyway",
    "volumes.fill_from": "work under way: an adoption drops unfinished copies",
    "volumes.percent": "work under way: an adoption drops unfinished copies and moves",
    "volumes.purge_run_us": "the retention time of a deleted volume starts again",
    "pool_capacities.is_abandoning": "work under way: set until the node has confirmed it",
    "sessions.ended_by": "work under way: set until the last detach is complete",
    "sessions.last_device_id": "a counter, which an adoption raises above all IDs ever used",
    "sessions.secret_generation": "starts again at 1; agents only look for a change in it",
    "hosts.cpus": "the node is not told; the agent records it again when it starts",
    "hosts.abilities": "the node is not told; the agent reports them again",
    "hosts.reported_from": "comes with the next report of abilities",
    "hosts.created_at": "the node is not told, so a host gets the time of one of its sessions",
}

# A column needs two different values, or a constant could pass for it. These cannot have two.
ONE_VALUE = {
    "volumes.node_id": "there is one node",
    "pool_capacities.node_id": "there is one node",
    "sessions.node_id": "there is one node",
    "hosts.registered": "false only within the request that first attaches to a host",
}
ONE_VALUE_AT_REST = ONE_VALUE | {
    "sessions.state": "its other states are work under way",
    "attachments.state": "its other states are work under way",
}


class SteadyRelay(Relay):
    """Claims RDMA listeners, a shared pool, and free space that other programs do not change.
    It loses each change whose path `loses` accepts."""

    def __init__(self, folder, blockd):
        super().__init__(folder, blockd)
        self.loses = lambda path: False
        self.nvme = [NVME_LISTENER]

    def serve(self, method, path, text):
        if method == "PUT" and self.loses(path):
            raise ConnectionError
        answer = super().serve(method, path, text)
        for pool in answer["pools"] if path == "/v1/node" else ():
            pool["free_bytes"] = pool["total_bytes"] // 2
            if pool["name"] == "shared":
                pool["shared_id"] = "somewhere"
        return answer


@pytest.fixture
def service(folder):
    pools = [f"--pool={name}={folder}/{name}" for name in ("shared", "dead", "missing")]
    service = Service(folder, folder / "pool", (), ["--nbd", f"127.0.0.1:{free_port()}", *pools])
    service.relay = SteadyRelay(folder, service.blockd)
    service.clock = WallClock(service.api)
    with service.relay, service:
        yield service


def columns_of(service):
    """Returns {table: {column: its default, in SQL}}, for all tables."""
    if isinstance(service.api.catalog, SqliteCatalog):
        query = ("SELECT t.name, c.name, c.dflt_value"
                 " FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'")
    else:
        query = ("SELECT table_name, column_name, column_default FROM information_schema.columns"
                 " WHERE table_schema = current_schema() ORDER BY ordinal_position")
    tables = {}
    for table, column, default in service.sql(query):
        tables.setdefault(table, {})[column] = default or "NULL"
    return tables


def read_tables(service):
    """Returns {table: its rows}. Each row is a dict, and their order is that of their values."""
    return {
        table: [dict(zip(columns, row)) for row in sorted(
            service.sql(f"SELECT {', '.join(columns)} FROM {table}"), key=repr)]
        for table, columns in columns_of(service).items()}


def read_columns(service):
    """Returns {"table.column": its values} for TABLES, in the order of the rows' first columns."""
    tables, columns = read_tables(service), columns_of(service)
    return {f"{table}.{column}": [row[column] for row in tables[table]]
            for table in TABLES for column in columns[table]}


def unexercised(service, one_value):
    """The columns whose values would not show that they had been lost."""
    columns, found = columns_of(service), set()
    for name, values in read_columns(service).items():
        table, column = name.split(".")
        [(default,)] = service.sql(f"SELECT {columns[table][column]}")
        if not set(values) - {default} or len(set(values)) < 2 and name not in one_value:
            found.add(name)
    return found


def create_plain_objects(service):
    operator = service.operator
    operator.create("/v1/qos-policies", name="gold")
    operator.create("/v1/tenants", name="acme")
    operator.create("/v1/hosts", name="h1")
    operator.expect(204, "PUT", "/v1/hosts/h1/tenants/acme")
    operator.expect(200, "PATCH", "/v1/pools/default", {"capacity": {"iops": 1000}})
    Volume(service, operator, "acme", "first-name", MIB).export(name="early")


def populate(service):
    """Changes the plain objects and adds others, so that every column has a value at rest. Each
    tenant has a volume and each host an attachment, or the node would not know of them."""
    operator = service.operator
    service.clock.shift(60)

    def volume(name, tenant="acme", **fields):
        return Volume(service, operator, tenant, name, MIB, **fields)

    def change(route, **fields):
        operator.expect(200, "PATCH", route, fields)

    change("/v1/pools/default", capacity={"iops": 90000}, overcommit_ratio=3)
    change("/v1/pools/shared", capacity={"bytes_per_second": 900 * MIB})
    change("/v1/qos-policies/gold", qos={"iops": {"limit": 5000}})
    operator.create("/v1/qos-policies", name="silver", qos={"iops": {"limit": 4000}})
    change(TENANT, qos={"iops": {"limit": 8000}}, qos_policy="gold", labels={"plan": "é\"'"},
           requests_per_second=77, keep_deleted_seconds=3600,
           quota={"capacity_bytes": 99 * MIB, "volumes": 31, "snapshots": 32, "sessions": 33,
                  "queue_pairs": 3400, "memory_regions": 350, "pinned_bytes": 3600 * MIB})
    change("/v1/tenant-defaults", quota={"volumes": 41}, qos={"weight": 3}, qos_policy="silver")
    operator.create("/v1/tenants", name="other")
    others = volume("disk", "other")

    change(f"{VOLUMES}/first-name", name="renamed", size_bytes=2 * MIB, labels={"app": "shop"},
           qos={"iops": {"limit": 3000}}, qos_policy="silver")
    thick = volume("thick", thick=True, block_bytes=4096)
    write(thick, b"t" * 4096)
    snapshot(thick)
    operator.expect(200, "POST", f"{thick.route}/rollback", {"snapshot": "snap"})
    await_available(operator, thick.route)
    copy = clone(thick, "clone", source={"snapshot": "snap"})
    snapshot(volume("idle"), "of-idle")
    operator.delete(volume("kept").route)
    moved = volume("moved")
    operator.expect(202, "POST", f"{moved.route}/move", {"pool": "shared"})
    await_available(operator, moved.route)

    lost = volume("lost", pool="dead")
    volume("unreadable", pool="missing")
    service.blockd.stop()
    for pool in ("dead", "missing"):
        shutil.rmtree(service.folder / pool)
    service.blockd.start()
    operator.expect(200, "POST", "/v1/pools/dead/abandon", {"force": True})
    wait_until(lambda: operator.get(lost.route)["last_failure"], "housekeeping")

    # A relay cannot pass on the chunks of a move or the progress of a copy, so it comes in now.
    command = service.api.command
    command[command.index("--node") + 1] = str(service.relay.socket)
    service.api.restart()
    operator.create("/v1/hosts", name="h2", cpus=8)
    operator.expect(204, "PUT", "/v1/hosts/h2/abilities", {"protocols": [NVME]})
    # The tests reach the API through a Unix socket, which has no address.
    service.sql("UPDATE hosts SET reported_from = '192.0.2.7' WHERE name = 'h2'")
    operator.expect(204, "PUT", "/v1/hosts/h2/tenants/acme",
                    {"nvme_access": {"addresses": ["192.0.2.7"]}})
    rotated = copy.attach("h1", protocol=NVME, mode="ro")
    operator.expect(200, "POST", rotated.credentials, {"replaces": 1})
    thick.attach("h1", protocol=NVME)
    copy.attach("h2", protocol=NVME, mode="ro")
    moved.attach("h1", mode="migration")
    operator.expect(204, "PUT", "/v1/hosts/h1/tenants/other")
    others.attach("h1")
    change("/v1/tenants/other", suspended=True)
    operator.get(f"{TENANT}/metering")
    service.await_reconciler()


def begin_work(service):
    """Leaves a change of each kind under way."""
    operator = service.operator
    grown, moving = (Volume(service, operator, "acme", name, MIB) for name in ("grown", "moving"))
    held, last = grown.export(name="held"), grown.export(name="last", mode="ro")
    # One detach is confirmed, so that the end of its session is what waits.
    service.relay.loses = lambda path: last.id not in path
    for request in [("PATCH", grown.route, {"size_bytes": 2 * MIB}),
                    ("POST", f"{VOLUMES}/idle/rollback", {"snapshot": "of-idle"}),
                    ("POST", "/v1/pools/missing/abandon", {"force": True}),
                    ("DELETE", held.route), ("DELETE", last.route)]:
        operator.refused(503, "node_unavailable", *request)
    wait_until(lambda: operator.get(f"{VOLUMES}/unreadable")["last_failure"], "housekeeping")
    operator.expect(202, "POST", f"{moving.route}/move", {"pool": "shared"})
    # Only a cluster sets this, and clears it within a moment.
    service.sql("UPDATE tenants SET unbalanced = TRUE WHERE name = 'acme'")


def test_a_restore_brings_back_every_row_of_every_table(service):
    create_plain_objects(service)
    populate(service)
    begin_work(service)
    assert unexercised(service, ONE_VALUE) == set()

    sums = ["audit_series", "audit_groups"]

    def back_up_between_changes():
        before, file, after = read_tables(service), back_up(service), read_tables(service)
        unaudited = dict.fromkeys(["audit", *sums])
        return before | unaudited == after | unaudited and (before, file)

    expected, file = wait_until(back_up_between_changes, "a backup with no change beside it")
    service.api.stop()
    service.api.catalog.make_way_for_restore()
    assert restore(service.api, file, *service.api.catalog.arguments).returncode == 0

    # The backup has its own audit event, and a restore marks the catalog for an adoption.
    restored = read_tables(service)
    for table in sums:
        assert sum(row["bytes"] for row in restored.pop(table)) == sum(
            row["bytes"] for row in restored["audit"])
        del expected[table]
    assert restored["audit"].pop()["action"] == "POST /v1/backups"
    expected["catalog"][0]["outdated"] = expected["nodes"][0]["unadopted"] = True
    assert restored == expected


def test_an_adoption_brings_back_every_column(service):
    # With the first backup, an adoption has to add each object. With the second, it updates some.
    backups = [back_up(service).rename(service.folder / "empty")]
    create_plain_objects(service)
    backups.append(back_up(service))
    populate(service)
    expected = read_columns(service)
    assert NOT_ADOPTED.keys() | ONE_VALUE_AT_REST.keys() <= expected.keys()
    assert unexercised(service, ONE_VALUE_AT_REST) <= NOT_ADOPTED.keys()

    service.clock.shift(120)
    for file in backups:
        restore_catalog(service, file)
        assert adopt(service)["adopted"]
        service.await_reconciler()
        adopted = read_columns(service)
        lost = {name: (expected[name], adopted[name]) for name in expected
                if adopted[name] != expected[name] and name not in NOT_ADOPTED}
        assert lost == {}, file.name
        assert min(adopted["sessions.last_device_id"]) >= max(expected["sessions.last_device_id"])
