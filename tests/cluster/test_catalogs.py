"""Opening a catalog in PostgreSQL, and carrying one between the two kinds of database."""

import subprocess

import pytest

from api.cloud import TENANT, VOLUMES
from harness.backups import adopt, back_up, restore
from harness.catalog import SqliteCatalog
from harness.contents import snapshot
from harness.daemons import Api, free_port
from harness.load import VerifiedLoad
from harness.postgres import shared_server
from harness.service import MIB, Service

DEFAULTS = "/v1/tenant-defaults"


def run(api, *arguments):
    return subprocess.run([*api.command, *arguments], capture_output=True, text=True)


@pytest.fixture
def catalog():
    return shared_server().new_catalog()


@pytest.fixture
def service(folder):
    with Service(folder, folder / "pool", (), ["--nbd", f"127.0.0.1:{free_port()}"],
                 catalog=SqliteCatalog(folder / "api")) as started:
        yield started


def switch(service, catalog):
    service.api.command += catalog.arguments or ["--catalog", str(catalog.path)]
    service.api.catalog = catalog


def tables_of(catalog, names):
    return {name: sorted(catalog.sql(f"SELECT * FROM {name}"), key=lambda row: str(row[:2]))
            for name in names}


def test_a_catalog_moves_whole_while_io_goes_on(service, catalog):
    service.operator.create("/v1/qos-policies", name="slow", qos={"iops": {"limit": 100000}})
    volume = service.volume(thick=True, qos_policy="slow", labels={"k": "é'\"\\"})
    snapshot(service.volume("Other", MIB))
    service.operator.expect(200, "PATCH", DEFAULTS, {"qos_policy": "slow"})
    old = service.api.catalog
    names = [name for name, in old.sql("SELECT name FROM sqlite_master WHERE type = 'table'")]
    with VerifiedLoad(export := volume.export()):
        listed = volume.client.items(VOLUMES)
        assert "another berth-api" in run(
            service.api, *catalog.arguments, "--move-catalog", old.path).stderr
        assert "stop its berth-api" in run(
            Api(service.folder / "other", "none", catalog=catalog),
            "--move-catalog", old.path).stderr
        service.api.stop()
        before = tables_of(old, names)
        switch(service, catalog)
        assert run(service.api, "--move-catalog", old.path).returncode == 0
        assert tables_of(catalog, names) == before

        # As after a crash between the commit and the rename.
        old.path.with_suffix(".db.moved").rename(old.path)
        assert run(service.api, "--move-catalog", old.path).returncode == 0
        assert [path.name for path in old.path.parent.glob("catalog*")] == ["catalog.db.moved"]
        service.api.start()
        assert volume.client.items(VOLUMES) == listed
    export.detach()
    volume.client.delete(volume.route)


def test_neither_a_move_nor_a_restore_touches_another_catalog(service, catalog, folder):
    with Api(folder / "other", "none", catalog=catalog) as other:
        other.operator().create("/v1/tenants", name="precious")
    file = back_up(service)
    service.api.stop()
    path = service.api.catalog.path
    for arguments in (["--move-catalog", path], ["--restore", file]):
        result = run(service.api, *catalog.arguments, *arguments)
        assert result.returncode == 1 and "name an empty one" in result.stderr
    assert "No such file" in run(other, "--move-catalog", folder / "typo.db").stderr
    assert catalog.sql("SELECT name FROM tenants") == [("precious",)] and path.exists()


def test_a_backup_of_either_kind_restores_into_the_other(service, catalog):
    for name, target in [("a", catalog), ("b", service.api.catalog)]:
        service.volume(name, MIB)
        service.operator.create("/v1/qos-policies", name=name)
        defaults = service.operator.expect(200, "PATCH", DEFAULTS, {
            "quota": {"volumes": 5}, "qos": {"weight": 2}, "qos_policy": name})
        listed = service.operator.items(VOLUMES)
        file = back_up(service)
        service.api.stop()
        assert restore(service.api, file, *target.arguments).returncode == 0
        switch(service, target)
        service.api.start()
        assert adopt(service)["added"] == 0
        assert service.operator.items(VOLUMES) == listed
        assert service.operator.get(DEFAULTS) == defaults


def test_a_newer_or_foreign_database_is_left_alone(folder, catalog):
    api = Api(folder, "none", catalog=catalog)
    api.start().stop()
    catalog.sql("UPDATE berth_version SET version = 1000")
    assert "run a newer Berth" in run(api).stderr
    catalog.erase()
    catalog.sql("CREATE TABLE recipes (name TEXT)")
    assert "holds something else" in run(api).stderr
    assert catalog.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [
        ("recipes",)]


def test_a_database_that_cannot_hold_all_text_is_refused(folder, catalog):
    catalog.server.sql("postgres", f"CREATE DATABASE {catalog.name}_latin ENCODING LATIN1"
                                   " LOCALE_PROVIDER libc LOCALE 'C' TEMPLATE template0")
    result = run(Api(folder, "none"), "--catalog", catalog.server.uri(f"{catalog.name}_latin"))
    assert result.returncode == 1 and "UTF8" in result.stderr


@pytest.mark.parametrize("uri", [
    "postgresql://berth:hunter2@127.0.0.1:{port}/berth",
    "postgresql://berth:x@hunter2@127.0.0.1:{port}/berth",
    "postgresql://berth:hunter2/x@127.0.0.1:{port}/berth",
    "postgresql://berth:hunter2%zz@127.0.0.1:{port}/berth",
    "postgresql://127.0.0.1:{port}/berth?password=hunter2&colour=red",
    "host=127.0.0.1 port={port} password=hunter2",
])
def test_no_password_reaches_the_log(folder, uri):
    result = run(Api(folder, "none"), "--catalog", uri.format(port=free_port()))
    assert result.returncode != 0 and result.stderr and "hunter2" not in result.stderr


def test_names_sort_by_their_bytes_and_a_path_may_hold_any(folder, catalog):
    with Api(folder, "none", catalog=catalog) as api:
        names = ["B", "a", "a-c", "a.b", "ab", "Z"]
        for name in names:
            api.operator().create("/v1/tenants", name=name)
        assert [each["name"] for each in api.operator().items("/v1/tenants", 2)] == sorted(names)
        api.operator().refused(404, "not_found", "GET", f"{TENANT}%ff")
